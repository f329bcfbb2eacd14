//! The entries by id. Reads and membership changes go through here, so listeners hear of them.
//!
//! Locks are taken in this order: the map of entries, an entry, the instance index.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::entry::{Entry, GroupRead, ReadChange};
use super::instance_index::InstanceIndex;
use super::membership::Membership;
use crate::clock::Moment;
use crate::cloud::CloudError;
use crate::error::{Code, Error};
use crate::flow::cache::LoadError;
use crate::model::node_group::Group;
use crate::service::node_groups::context::CloudContext;

pub const MAX_GROUPS: usize = 10_000;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A read found the group, or found it gone.
    Read(&'a Arc<Entry>, &'a ReadChange),
    JoinedOrLeft(&'a Arc<Entry>),
    /// Any edit of a group's [`Membership`], including those that make it join or leave.
    MembershipEdited,
}

pub trait Listener: Send + Sync {
    /// Called after the change, with none of the registry's locks held. It must not block.
    fn notify(&self, event: Event);
}

pub struct Registry {
    context: Arc<CloudContext>,
    entries: RwLock<BTreeMap<String, Arc<Entry>>>,
    index: Arc<InstanceIndex>,
    /// Weak, because listeners hold the registry. All subscribe before the first read.
    listeners: RwLock<Vec<Weak<dyn Listener>>>,
}

impl Registry {
    pub(super) fn new(context: &Arc<CloudContext>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            entries: RwLock::default(),
            index: Arc::default(),
            listeners: RwLock::default(),
        })
    }

    /// Shares `listener`, which hears every event for as long as it lives.
    pub fn subscribe<L: Listener + 'static>(&self, listener: L) -> Arc<L> {
        let listener = Arc::new(listener);
        self.listeners.write().push(Arc::<L>::downgrade(&listener));
        listener
    }

    /// The entry of a member or of a retired group.
    pub fn entry(&self, id: &str) -> Option<Arc<Entry>> {
        self.entries.read().get(id).cloned()
    }

    /// Retired groups too.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.entries.read().values().cloned().collect()
    }

    pub fn member(&self, id: &str) -> Option<Arc<Entry>> {
        self.entry(id).filter(|entry| entry.is_member())
    }

    /// In the order of their ids.
    pub fn members(&self) -> Vec<Arc<Entry>> {
        self.entries.read().values().filter(|entry| entry.is_member()).cloned().collect()
    }

    /// The group whose last read listed this instance.
    pub fn holder_of(&self, instance: &str) -> Option<Arc<Entry>> {
        self.member(&self.index.group_of(instance)?)
    }

    pub fn indexed_instances(&self) -> usize {
        self.index.len()
    }

    pub fn require_room(&self) -> Result<(), Error> {
        if self.entries.read().len() >= MAX_GROUPS {
            return Err(Error::new(Code::LimitExceeded, format!("a cloud may have {MAX_GROUPS} node groups")));
        }
        Ok(())
    }

    /// For the start only. Later, a new entry could be removed before it became a member.
    pub fn restore_entry(&self, id: &str) -> Arc<Entry> {
        self.get_or_insert(&mut self.entries.write(), id)
    }

    pub fn edit_membership(&self, id: &str, edit: impl FnOnce(&mut Membership)) -> Arc<Entry> {
        // Held through the edit, so that a retired entry is not removed just as it rejoins.
        let mut entries = self.entries.write();
        let entry = self.get_or_insert(&mut entries, id);
        let joined_or_left = entry.edit_membership(self.context.clock.moment(), edit);
        drop(entries);
        if joined_or_left {
            self.emit(Event::JoinedOrLeft(&entry));
        }
        self.emit(Event::MembershipEdited);
        entry
    }

    /// Removes a retired group's entry, unless the cloud may still lag behind a write to it.
    pub fn remove_retired(&self, entry: &Entry) -> bool {
        let mut entries = self.entries.write();
        let is_needed = entry.is_member() || entry.writes_visible_by() >= Some(self.context.clock.now());
        !is_needed && entries.remove(entry.id()).is_some()
    }

    /// Keeps the result of a call that began `at`, unless a later call has already answered.
    /// Either way the caller gets its own result back.
    pub fn store_result(
        &self,
        entry: &Arc<Entry>,
        result: Result<Arc<Group>, CloudError>,
        at: Moment,
    ) -> Result<GroupRead, CloudError> {
        let now = self.context.clock.now();
        let observed_at = now - self.context.clock.since(at);
        let result = result.map(|group| GroupRead { group, at, observed_at });
        let change = match &result {
            // Pruned with a margin, since a write may still be judging an older read.
            Ok(read) => entry.store_read(read, now, observed_at - self.context.settings.timeout * 2),
            Err(error) if error.is_shared() => entry.store_failure(error, at),
            // A full lane or a deadline is its caller's own, and says nothing about the group.
            Err(_) => None,
        };
        if let Some(change) = change {
            self.emit(Event::Read(entry, &change));
        }
        result
    }

    fn get_or_insert(&self, entries: &mut BTreeMap<String, Arc<Entry>>, id: &str) -> Arc<Entry> {
        entries.entry(id.to_owned()).or_insert_with(|| Entry::new(id, self.index.clone())).clone()
    }

    fn emit(&self, event: Event) {
        for listener in self.listeners.read().iter().filter_map(Weak::upgrade) {
            listener.notify(event);
        }
    }
}
