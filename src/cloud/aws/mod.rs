//! AWS, through its official SDK.

pub mod autoscaling;
pub mod capacity;
pub mod ec2;
mod error;
pub mod images;
mod pages;
mod sdk;
mod whole_reply;

pub use self::error::classify;
pub use self::sdk::Sdk;
