//! EC2 instances: their ids, their records, and EC2's rules for selecting them.

mod attachments;
mod attributes;
mod details;
mod filter;
mod id;
mod inventory;
mod listing;
mod packed_xml;
mod pattern;
mod records;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;

pub use self::attachments::Attachments;
pub use self::attributes::{Attributes, Field};
pub use self::details::{BlockDevice, Details, NetworkInterface, SecurityGroup, StateReason};
pub use self::filter::{FilterError, FilterSet, LocalFilters};
pub use self::id::InstanceId;
pub use self::inventory::Inventory;
pub use self::listing::Listing;
pub use self::packed_xml::{PackedXml, Packer};
pub use self::pattern::Pattern;
pub use self::records::Records;
use crate::fingerprint::Fingerprint;

/// One instance as it was read. Its content never changes, so caches, listings and replies all
/// share it.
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
    /// Another service manages it, and EC2 lists it only on request.
    pub hidden: bool,
    superseded: AtomicBool,
}

impl Instance {
    pub fn new(
        id: InstanceId,
        reservation_xml: Arc<str>,
        xml: PackedXml,
        details: &Details,
        hidden: bool,
    ) -> serde_json::Result<Self> {
        let json = Bytes::copy_from_slice(&serde_json::to_vec(details)?);
        let fingerprint = Fingerprint::of(&json);
        let attributes = Attributes::of(details);
        Ok(Self { id, reservation_xml, xml, json, fingerprint, attributes, hidden, superseded: AtomicBool::new(false) })
    }

    pub fn details(&self) -> serde_json::Result<Details> {
        serde_json::from_slice(&self.json)
    }

    pub fn zone(&self) -> Option<&str> {
        self.attributes.values(Field::Zone).next()
    }

    fn supersede(&self) {
        self.superseded.store(true, Ordering::Relaxed);
    }

    /// The memory that it takes if a later record has replaced it, and nothing while it is the
    /// latest.
    fn superseded_bytes(&self) -> usize {
        if !self.superseded.load(Ordering::Relaxed) {
            return 0;
        }
        size_of::<Self>() + self.reservation_xml.len() + self.xml.bytes() + self.json.len() + self.attributes.bytes()
    }
}
