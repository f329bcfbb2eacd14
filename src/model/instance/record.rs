//! One instance as it was read.

use std::borrow::Borrow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::xml::{Document, PackedXml, Tree, XmlError};
use super::{Attributes, Details, InstanceId};
use crate::fingerprint::Fingerprint;

const HOT_BYTES: u64 = 32 << 20;
const READ_BEFORE: &str = "it was unpacked and read when the record was made";

/// The JSON and the XML of the records that are read most. Each key is a digest of its content, so all clouds can
/// share it.
static HOT: LazyLock<Cache<Fingerprint, Bytes, ByLength>> =
    LazyLock::new(|| Cache::with_weighter(1024, HOT_BYTES, ByLength));

/// Its content never changes, so caches, listings and replies all share it. A fleet has a million, so each byte counts.
#[derive(Debug)]
pub struct Instance {
    pub id: InstanceId,
    /// Its [`Document`].
    pub xml: PackedXml,
    /// Of its [`Details`].
    pub fingerprint: Fingerprint,
    pub attributes: Attributes,
    /// Another service manages it, and EC2 lists it only on request.
    pub hidden: bool,
    /// A digest of the head of its document, and so equal for the instances of one reservation.
    pub reservation: [u8; 8],
    head_length: u16,
    superseded: AtomicBool,
}

impl Instance {
    pub(super) fn new(
        document: Document,
        xml: PackedXml,
        attributes_of: impl FnOnce(&Details) -> Attributes,
    ) -> Result<Self, XmlError> {
        let details = document.details()?;
        let head = document.head();
        Ok(Self {
            id: document.id()?,
            xml,
            fingerprint: Fingerprint::of_value(&details),
            attributes: attributes_of(&details),
            hidden: document.is_hidden()?,
            reservation: Fingerprint::of(head.as_bytes()).half(),
            head_length: head.len().try_into().map_err(|_| XmlError::new("a reservation's fields are over 64 KiB"))?,
            superseded: AtomicBool::new(false),
        })
    }

    /// Read from its XML each time.
    pub fn details(&self) -> Details {
        let read = || Document::of(&Tree::parse(&self.xml.unpack()?)?)?.details();
        read().expect(READ_BEFORE)
    }

    /// Its [`Details`], ready to send.
    pub fn json(&self) -> Bytes {
        hot(self.fingerprint, || serde_json::to_vec(&self.details()).expect("its keys are all text"))
    }

    /// Its reservation's element with no other instance, ready to send.
    pub fn xml_alone(&self) -> Bytes {
        hot(Fingerprint::of(&self.xml.frame), || self.xml.unpack().expect(READ_BEFORE).into())
    }

    /// Its element as EC2 sent it. The first and the last of a reservation bring that one's tags and fields.
    pub fn append_xml(&self, output: &mut Vec<u8>, is_first: bool, is_last: bool) {
        let start = output.len();
        self.xml.append_to(output).expect(READ_BEFORE);
        if !is_first {
            output.drain(start..start + usize::from(self.head_length));
        }
        if !is_last {
            output.truncate(output.len() - Document::TAIL.len());
        }
    }

    /// Whether another record says the same, also in the fields that nothing here knows.
    pub fn is_same_record(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.is_same_as(&other.xml.unpack().expect(READ_BEFORE))
    }

    /// EC2 gives tags and other lists in any order, and a new order is not a change.
    pub(super) fn is_same_as(&self, document: &str) -> bool {
        let mut own = Vec::new();
        self.xml.append_to(&mut own).expect(READ_BEFORE);
        let is_reordered = || {
            let own = Tree::parse(std::str::from_utf8(&own).ok()?).ok()?;
            Some(own.root().is_same_in_any_order(Tree::parse(document).ok()?.root()))
        };
        own.len() == document.len() && (own == document.as_bytes() || is_reordered() == Some(true))
    }

    pub(super) fn supersede(&self) {
        self.superseded.store(true, Ordering::Relaxed);
    }

    /// The memory that it takes if a later record has replaced it, and nothing while it is the
    /// latest.
    pub(super) fn superseded_bytes(&self) -> usize {
        if !self.superseded.load(Ordering::Relaxed) {
            return 0;
        }
        size_of::<Self>() + self.xml.frame.len() + self.attributes.bytes()
    }
}

fn hot(key: Fingerprint, make: impl FnOnce() -> Vec<u8>) -> Bytes {
    HOT.get(&key).unwrap_or_else(|| {
        // A copy has no spare capacity.
        let made = Bytes::copy_from_slice(&make());
        HOT.insert(key, made.clone());
        made
    })
}

/// Going over the attributes of many records is mostly waiting for memory. This touches a few at a time, so that
/// those waits overlap.
pub(super) fn prefetched<Record: Borrow<Arc<Instance>>>(records: &[Record]) -> impl Iterator<Item = &[Record]> {
    records.chunks(16).inspect(|few| {
        for instance in few.iter().map(Record::borrow) {
            std::hint::black_box((instance.hidden, instance.attributes.touch()));
        }
    })
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Fingerprint, Bytes> for ByLength {
    fn weight(&self, _: &Fingerprint, bytes: &Bytes) -> u64 {
        bytes.len() as u64
    }
}
