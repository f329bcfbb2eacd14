//! The reads that the recorder has yet to look at. Leaving one here never waits for the database.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{Clock, Moment};
use crate::model::instance::{Instance, InstanceId, Inventory};

/// Any more are dropped, and the next crawl finds what they showed.
const MAX_SIGHTINGS: usize = 20_000;

/// A reply shows the cloud as it was at some time between these two.
#[derive(Clone, Copy, Debug)]
pub struct ReadSpan {
    pub began: Moment,
    pub ended: Moment,
}

/// What one read showed of one instance.
#[derive(Clone)]
pub struct Sighting {
    pub id: InstanceId,
    /// `None` if it did not exist.
    pub record: Option<Arc<Instance>>,
    pub read: ReadSpan,
}

/// What one read showed of every instance.
#[derive(Clone)]
pub struct Crawled {
    pub inventory: Arc<Inventory>,
    pub read: ReadSpan,
}

#[derive(Default)]
pub struct Unread {
    /// What the database held at the start.
    pub stored: Option<Crawled>,
    pub sightings: Vec<Sighting>,
    /// Only the latest.
    pub crawl: Option<Crawled>,
}

pub struct Inbox {
    clock: Clock,
    unread: Mutex<Unread>,
    pub added: Notify,
}

impl Inbox {
    pub fn new(clock: Clock) -> Self {
        Self { clock, unread: Mutex::default(), added: Notify::new() }
    }

    /// For a read that has just ended.
    pub fn add_sightings(&self, seen: impl Iterator<Item = (InstanceId, Option<Arc<Instance>>)>, began: Moment) {
        let read = ReadSpan { began, ended: self.clock.moment() };
        self.add(|unread| {
            let room = MAX_SIGHTINGS - unread.sightings.len();
            unread.sightings.extend(seen.take(room).map(|(id, record)| Sighting { id, record, read }));
        });
    }

    pub fn add_crawl(&self, crawl: Crawled) {
        self.add(|unread| unread.crawl = Some(crawl));
    }

    pub(super) fn add_stored(&self, stored: Crawled) {
        self.add(|unread| unread.stored = Some(stored));
    }

    pub fn take(&self) -> Unread {
        std::mem::take(&mut self.unread.lock())
    }

    fn add(&self, add: impl FnOnce(&mut Unread)) {
        add(&mut self.unread.lock());
        self.added.notify_one();
    }
}
