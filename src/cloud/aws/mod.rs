//! AWS, through its official SDK.

pub mod autoscaling;
pub mod capacity;
mod credentials;
mod dry_run;
pub mod ec2;
mod error;
mod http;
mod identity;
pub mod images;
mod listing;
mod profiles;
mod sdk;
mod whole_reply;

pub use self::dry_run::dry_run;
pub use self::error::classify;
pub use self::identity::identity;
pub use self::sdk::Sdk;
