//! AWS, through its official SDK.

pub mod autoscaling;
pub mod capacity;
pub mod ec2;
mod error;
mod identity;
pub mod images;
mod pages;
mod sdk;
mod whole_reply;

pub use self::error::classify;
pub use self::identity::identity;
pub use self::sdk::Sdk;
