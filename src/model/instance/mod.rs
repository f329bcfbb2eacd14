//! EC2 instances: their ids, their records, EC2's rules for selecting them, and how they change.

mod attachments;
mod attributes;
mod carried_index;
pub mod change;
mod details;
mod filter;
mod id;
mod index;
mod inventory;
mod listing;
mod pattern;
mod positions;
mod record;
mod records;
#[cfg(test)]
pub mod tests;
pub mod xml;

pub use self::attachments::Attachments;
pub use self::attributes::{Attributes, Field, Vocabulary};
pub use self::carried_index::loading_threads;
pub use self::details::{BlockDevice, Details, NetworkInterface, SecurityGroup, StateReason};
pub use self::filter::{FilterError, FilterSet, LocalFilters};
pub use self::id::InstanceId;
pub use self::inventory::Inventory;
pub use self::listing::Listing;
pub use self::pattern::Pattern;
pub use self::positions::Positions;
pub use self::record::Instance;
pub use self::records::{ReadBy, Records};
