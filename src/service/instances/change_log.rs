//! The latest ids to have changed, each with when. It forgets the oldest, and knows how far back it
//! is complete.

use std::collections::{BTreeSet, HashMap};

use super::MAX_IDS;
use crate::clock::Moment;
use crate::model::instance::InstanceId;

/// As many as one request may look up.
const CAPACITY: usize = MAX_IDS;

#[derive(Default)]
pub struct ChangeLog {
    by_id: HashMap<InstanceId, Moment>,
    by_time: BTreeSet<(Moment, InstanceId)>,
    forgotten_until: Option<Moment>,
}

impl ChangeLog {
    pub fn add(&mut self, id: InstanceId, at: Moment) {
        if self.changed_at(id) >= Some(at) {
            return;
        }
        if let Some(earlier) = self.by_id.insert(id, at) {
            self.by_time.remove(&(earlier, id));
        }
        self.by_time.insert((at, id));
        if self.by_time.len() > CAPACITY {
            self.forgotten_until = self.forgotten_until.max(self.oldest());
            self.pop_oldest();
        }
    }

    /// The latest time at which the id may have changed.
    pub fn changed_at(&self, id: InstanceId) -> Option<Moment> {
        self.by_id.get(&id).copied().max(self.forgotten_until)
    }

    /// Up to this time, any id may have changed.
    pub fn forgotten_until(&self) -> Option<Moment> {
        self.forgotten_until
    }

    pub fn forget_until(&mut self, until: Moment) {
        self.forgotten_until = self.forgotten_until.max(Some(until));
    }

    pub fn clear_forgotten(&mut self) {
        self.forgotten_until = None;
    }

    pub fn after(&self, time: Moment) -> Vec<InstanceId> {
        self.by_time.iter().rev().take_while(|(at, _)| *at > time).map(|(_, id)| *id).collect()
    }

    pub fn oldest(&self) -> Option<Moment> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn newest(&self) -> Option<Moment> {
        self.by_time.last().map(|(at, _)| *at).max(self.forgotten_until)
    }

    pub fn pop_oldest(&mut self) -> Option<InstanceId> {
        let (_, id) = self.by_time.pop_first()?;
        self.by_id.remove(&id);
        Some(id)
    }
}
