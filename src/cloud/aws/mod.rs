//! AWS's services, called through the clients that `aws_sdk` sets up.

mod autoscaling;
pub mod capacity;
pub mod ec2;
pub mod images;
mod listing;
mod permissions;
pub mod queue;

pub(super) use self::autoscaling::AutoScaling;
pub use self::permissions::{check_permissions, dry_run};
pub use super::aws_sdk::Sdk;
