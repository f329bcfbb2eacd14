//! AWS, through its official SDK.

pub mod autoscaling;
pub mod capacity;
mod error;
pub mod images;
mod sdk;

pub use self::error::classify;
pub use self::sdk::Sdk;
