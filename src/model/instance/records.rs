//! Makes the records of one cloud's instances. It finds a record for as long as anything holds it,
//! so that reading an instance again unchanged costs no memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::attributes::Vocabulary;
use super::xml::{Document, PackedXml, Packer, Tree, XmlError};
use super::{Attachments, Attributes, Details, Field, Instance, InstanceId, Listing};

pub struct Records {
    pub packer: Packer,
    /// Kept only where writes pass through the proxy.
    pub attachments: Option<Attachments>,
    vocabulary: Mutex<Vocabulary>,
    crawled: ArcSwapOption<Listing>,
    /// Those that other reads than crawls have made. They take precedence.
    read_apart: Mutex<HashMap<InstanceId, Weak<Instance>>>,
    /// Outlasts those records, since an instance never changes its zone.
    zones: quick_cache::sync::Cache<InstanceId, ZoneKey>,
}

/// Equal for the instances of one zone, and smaller than its name.
pub type ZoneKey = u32;

/// A crawl's records are found through its listing, which spares each a place in two maps.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadBy {
    Crawl,
    OtherRead,
}

impl Records {
    pub fn new(max_instances: usize) -> Self {
        Self {
            packer: Packer::default(),
            attachments: None,
            vocabulary: Mutex::default(),
            crawled: ArcSwapOption::empty(),
            read_apart: Mutex::default(),
            zones: quick_cache::sync::Cache::with_weighter(1024, max_instances as u64, quick_cache::UnitWeighter),
        }
    }

    pub fn with_attachments(self, attachments: Option<Attachments>) -> Self {
        Self { attachments, ..self }
    }

    pub fn zone_of(&self, id: InstanceId) -> Option<ZoneKey> {
        self.zones.get(&id).or_else(|| zone_key(&*self.get(id)?))
    }

    /// The record that is already held, if the instance has not changed. Else a new one, which takes its place.
    ///
    /// `document` is the text of a [`Document`]. It is parsed only if it is new.
    pub fn record_of(&self, document: &str, read_by: ReadBy) -> Result<Arc<Instance>, XmlError> {
        let held = Document::likely_id(document).and_then(|id| self.get(id));
        if let Some(held) = held.as_ref().filter(|held| held.is_same_as(document)) {
            return Ok(held.clone());
        }
        let xml = self.packer.pack(document)?;
        let record = self.build(document, xml, |details| Attributes::of(details, &mut self.vocabulary.lock()))?;
        let id = record.id;
        held.filter(|held| held.id == id).inspect(|held| held.supersede());
        if read_by == ReadBy::Crawl {
            self.read_apart.lock().remove(&id);
            return Ok(record);
        }
        self.read_apart.lock().insert(id, Arc::downgrade(&record));
        if let Some(zone) = zone_key(&record) {
            self.zones.insert(id, zone);
        }
        Ok(record)
    }

    /// A record of an earlier run's crawl. Threads that each bring a vocabulary never wait for one another.
    pub fn restore(&self, xml: PackedXml, vocabulary: &mut Vocabulary) -> Result<Arc<Instance>, XmlError> {
        self.build(&xml.unpack()?, xml, |details| Attributes::of(details, vocabulary))
    }

    /// Returns the crawl that it replaces.
    pub fn set_crawled(&self, listing: Arc<Listing>) -> Option<Arc<Listing>> {
        self.crawled.swap(Some(listing))
    }

    pub fn forget_dropped(&self) {
        let mut read_apart = self.read_apart.lock();
        read_apart.retain(|_, record| record.strong_count() > 0);
        read_apart.shrink_to_fit();
    }

    fn get(&self, id: InstanceId) -> Option<Arc<Instance>> {
        let read_apart = self.read_apart.lock().get(&id).and_then(Weak::upgrade);
        read_apart.or_else(|| self.crawled.load().as_ref()?.get(id).cloned())
    }

    fn build(
        &self,
        text: &str,
        xml: PackedXml,
        attributes_of: impl FnOnce(&Details) -> Attributes,
    ) -> Result<Arc<Instance>, XmlError> {
        let tree = Tree::parse(text)?;
        let document = Document::of(&tree)?;
        let record = Instance::new(document, xml, attributes_of)?;
        if let Some(attachments) = &self.attachments {
            document.attached_ids()?.iter().for_each(|attached| attachments.add(attached, record.id));
        }
        Ok(Arc::new(record))
    }
}

fn zone_key(record: &Instance) -> Option<ZoneKey> {
    let zone = record.attributes.first(Field::Zone)?;
    Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(zone) as ZoneKey)
}
