//! The node classes in memory, and the watches on their selectors, kept in step.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::selector::{Outcome, Selector};
use super::watch::Watches;
use crate::clock::Clock;
use crate::flow::cache::Freshness;
use crate::model::image::{ClassName, ImageChange, NodeClass};
use crate::store::ReadTimes;

#[derive(Clone)]
pub struct Entry {
    pub class: Arc<NodeClass>,
    /// Empty if the stored class cannot be read. It is then never reconciled, and so never
    /// overwritten.
    pub selectors: Vec<Arc<Selector>>,
    /// Its status differs from the stored one in more than the time of the read.
    unsaved: bool,
}

impl Entry {
    pub fn new(class: NodeClass, selectors: Vec<Arc<Selector>>) -> Self {
        Self { class: Arc::new(class), selectors, unsaved: false }
    }
}

/// What one outcome did to the classes.
#[derive(Default)]
pub struct Applied {
    pub unsaved: Vec<Arc<NodeClass>>,
    pub image_changes: Vec<(ClassName, ImageChange)>,
}

pub struct Registry {
    classes: BTreeMap<ClassName, Entry>,
    watches: Watches,
}

impl Registry {
    pub fn new(clock: Clock) -> Self {
        Self { classes: BTreeMap::new(), watches: Watches::new(clock) }
    }

    pub fn get(&self, name: &ClassName) -> Option<&Entry> {
        self.classes.get(name)
    }

    /// By name.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.classes.values()
    }

    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    pub fn watches_mut(&mut self) -> &mut Watches {
        &mut self.watches
    }

    /// Adds or replaces a class. It joins its new watches first, so that one that it keeps is not
    /// dropped.
    pub fn insert(&mut self, entry: Entry) {
        let NodeClass { name, status, .. } = &*entry.class;
        for selector in &entry.selectors {
            self.watches.join(selector, name, selector.is_pending(status));
        }
        let Some(earlier) = self.classes.insert(name.clone(), entry.clone()) else { return };
        for dropped in earlier.selectors.iter().filter(|old| !entry.selectors.contains(old)) {
            self.watches.leave(dropped, name);
        }
    }

    pub fn remove(&mut self, name: &ClassName) {
        let Some(entry) = self.classes.remove(name) else { return };
        for selector in &entry.selectors {
            self.watches.leave(selector, name);
        }
    }

    /// The selectors of one class, or of all, that have no success as new as `freshness` asks.
    pub fn outdated(&self, only: Option<&ClassName>, freshness: Freshness) -> HashSet<Arc<Selector>> {
        let asked = self.entries().filter(|entry| only.is_none_or(|only| *only == entry.class.name));
        let selectors = asked.flat_map(|entry| &entry.selectors);
        selectors.filter(|selector| !self.watches.is_fresh(selector, freshness)).cloned().collect()
    }

    /// Gives an outcome to every class that uses the selector, unless a later one has come.
    pub fn apply(&mut self, selector: &Selector, outcome: &Outcome, now: DateTime<Utc>) -> Applied {
        let mut applied = Applied::default();
        for name in self.watches.finish(selector, outcome) {
            let Some(entry) = self.classes.get_mut(&name) else { continue };
            let mut class = NodeClass::clone(&entry.class);
            outcome.apply(selector, &mut class.status, now);
            if let Some(change) = class.status.update(now) {
                applied.image_changes.push((name, change.clone()));
            }
            // A newer read alone is no reason to save the whole class, so compare without it.
            let read_at = class.status.images_read_at;
            class.status.images_read_at = entry.class.status.images_read_at;
            entry.unsaved |= class != *entry.class;
            class.status.images_read_at = read_at;

            entry.class = Arc::new(class);
            if entry.unsaved {
                applied.unsaved.push(entry.class.clone());
            }
        }
        applied
    }

    pub fn mark_saved(&mut self, name: &ClassName) {
        if let Some(entry) = self.classes.get_mut(name) {
            entry.unsaved = false;
        }
    }

    /// Of the classes whose stored status is what their last read found.
    pub fn read_times(&self) -> ReadTimes {
        let mut times = ReadTimes::default();
        for Entry { class, .. } in self.entries().filter(|entry| !entry.unsaved) {
            if let Some(read_at) = class.status.images_read_at {
                times.add(class.name.as_str(), read_at);
            }
        }
        times
    }
}
