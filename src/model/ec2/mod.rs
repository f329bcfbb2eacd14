//! What is known of EC2's actions: which reads may be shared, and what a write touches.

mod allowed_reads;
mod proxied_write;
mod request;

pub use self::allowed_reads::{AllowedReads, is_polled};
pub use self::proxied_write::{ProxiedWrite, ProxiedWriteState};
pub use self::request::{Attachment, Ec2Request};
