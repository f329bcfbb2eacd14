//! EC2 instances: their ids, their records, and EC2's rules for selecting them.

mod attributes;
mod details;
mod filter;
mod id;
mod inventory;
mod listing;
mod packed_xml;
mod pattern;

use std::sync::Arc;

use bytes::Bytes;

pub use self::attributes::{Attributes, Field};
pub use self::details::{BlockDevice, Details, NetworkInterface, SecurityGroup, StateReason};
pub use self::filter::{FilterError, FilterSet, LocalFilters};
pub use self::id::InstanceId;
pub use self::inventory::Inventory;
pub use self::listing::Listing;
pub use self::packed_xml::{PackedXml, Packer};
use crate::fingerprint::Fingerprint;

/// One instance as it was read. It never changes, so caches, listings and replies all share it.
#[derive(Debug)]
pub struct Instance {
    pub id: InstanceId,
    /// The children of its reservation's element, other than the instances, as EC2 sent them.
    pub reservation_xml: Arc<str>,
    /// Its own element as EC2 sent it, with the fields that nothing here knows.
    pub xml: PackedXml,
    /// Its [`Details`], ready to send.
    pub json: Bytes,
    pub fingerprint: Fingerprint,
    pub attributes: Attributes,
}

impl Instance {
    pub fn new(
        id: InstanceId,
        reservation_xml: Arc<str>,
        xml: PackedXml,
        details: &Details,
    ) -> serde_json::Result<Self> {
        let json = Bytes::copy_from_slice(&serde_json::to_vec(details)?);
        let fingerprint = Fingerprint::of(&json);
        Ok(Self { id, reservation_xml, xml, json, fingerprint, attributes: Attributes::of(details) })
    }

    pub fn details(&self) -> serde_json::Result<Details> {
        serde_json::from_slice(&self.json)
    }

    pub fn zone(&self) -> Option<&str> {
        self.attributes.values(Field::Zone).next()
    }
}
