//! The product's rules, free of any protocol.

pub mod audit;
pub mod author;
mod cache_kind;
mod cloud;
mod clouds;
pub mod events;
mod fleet;
pub mod forwarder;
pub mod freezes;
pub mod history;
pub mod idempotency;
pub mod images;
pub mod instances;
pub mod node_classes;
pub mod node_groups;
pub mod operations;
pub mod proxy;
pub mod reservations;
pub mod search;
mod shared;
pub mod stored_clouds;

pub use self::cache_kind::CacheKind;
pub use self::cloud::{AwsServices, Cloud};
pub use self::clouds::{CloudInUse, CloudPlan};
pub use self::fleet::Fleet;
pub use self::shared::Shared;
