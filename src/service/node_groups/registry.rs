//! The groups by id, and by the ids of their instances.
//!
//! Locks are taken in this order: the slots, a slot's state, the index.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::slot::{Membership, Slot, State};
use super::{NodeGroups, refusal};
use crate::error::{Code, Error};
use crate::model::node_group::Group;

pub const MAX_GROUPS: usize = 10_000;

#[derive(Default)]
pub struct Registry {
    slots: RwLock<BTreeMap<String, Arc<Slot>>>,
    by_instance: RwLock<HashMap<String, Arc<Slot>>>,
}

impl Registry {
    pub fn member(&self, id: &str) -> Option<Arc<Slot>> {
        self.slots.read().get(id).filter(|slot| is_member(slot)).cloned()
    }

    /// In the order of their ids.
    pub fn members(&self) -> Vec<Arc<Slot>> {
        self.slots.read().values().filter(|slot| is_member(slot)).cloned().collect()
    }

    /// Retired groups too.
    pub fn all(&self) -> Vec<Arc<Slot>> {
        self.slots.read().values().cloned().collect()
    }

    pub fn holder_of(&self, instance: &str) -> Option<Arc<Slot>> {
        self.by_instance.read().get(instance).cloned()
    }

    pub fn indexed(&self) -> usize {
        self.by_instance.read().len()
    }

    pub fn require_room(&self) -> Result<(), Error> {
        if self.slots.read().len() >= MAX_GROUPS {
            return Err(Error::new(Code::LimitExceeded, format!("a cloud may have {MAX_GROUPS} node groups")));
        }
        Ok(())
    }

    /// Makes the slot if there is none. It cannot be dropped before `change` has run.
    pub fn update(&self, id: &str, change: impl FnOnce(&Arc<Slot>, &mut State)) -> Arc<Slot> {
        let mut slots = self.slots.write();
        let slot = slots.entry(id.to_owned()).or_insert_with(|| Slot::new(id));
        change(slot, &mut slot.state.lock());
        slot.clone()
    }

    /// Drops a slot that nobody is writing to, if `is_done` still holds.
    pub fn drop_if(&self, slot: &Slot, is_done: impl FnOnce(&State) -> bool) -> bool {
        let mut slots = self.slots.write();
        let Ok(_turn) = slot.turn.try_lock() else { return false };
        is_done(&slot.state.lock()) && slots.remove(&slot.id).is_some()
    }

    /// Brings the index up to date with a slot, and returns the instances that have left it.
    pub fn index(&self, slot: &Arc<Slot>, state: &mut State) -> Vec<String> {
        let now = state.known.as_ref().filter(|_| state.membership.is_member()).map(|known| known.read.group.clone());
        let before = std::mem::replace(&mut state.indexed, now.clone());
        let (before, now) = (instances(before.as_deref()), instances(now.as_deref()));
        let is_ours = |holder: &Arc<Slot>| Arc::ptr_eq(holder, slot);
        // Not only the new ones: a lagging read of another group may have claimed an instance in between.
        let missing: Vec<&str> = {
            let index = self.by_instance.read();
            now.iter().copied().filter(|id| !index.get(*id).is_some_and(is_ours)).collect()
        };
        let left: Vec<String> = before.difference(&now).map(|id| (*id).to_owned()).collect();
        if !missing.is_empty() || !left.is_empty() {
            let mut index = self.by_instance.write();
            for id in &left {
                if index.get(id).is_some_and(is_ours) {
                    index.remove(id);
                }
            }
            index.extend(missing.into_iter().map(|id| (id.to_owned(), slot.clone())));
        }
        left
    }
}

fn is_member(slot: &Slot) -> bool {
    slot.state.lock().membership.is_member()
}

fn instances(group: Option<&Group>) -> HashSet<&str> {
    group.iter().flat_map(|group| &group.nodes).filter_map(|node| node.id.as_deref()).collect()
}

impl NodeGroups {
    pub(super) fn change_membership(&self, id: &str, change: impl FnOnce(&mut Membership)) -> Arc<Slot> {
        let mut joined_or_left = false;
        let slot = self.registry.update(id, |slot, state| {
            let was_member = state.membership.is_member();
            change(&mut state.membership);
            state.unsaved = true;
            joined_or_left = was_member != state.membership.is_member();
            if was_member && joined_or_left {
                state.retire(self.shared.clock.instant());
            }
            self.registry.index(slot, state);
        });
        if joined_or_left {
            self.fetcher.fence(Some(id));
            self.owners.invalidate();
        }
        self.wake.saving.notify_one();
        slot
    }

    pub(super) fn require_member(&self, slot: &Slot) -> Result<(), Error> {
        if is_member(slot) { Ok(()) } else { Err(refusal::unregistered(&slot.id)) }
    }

    /// False only if this is known not to be one of the groups.
    pub fn may_have(&self, id: &str) -> bool {
        let undiscovered = !self.settings.discover_tags.is_empty() && self.discovery.lock().at.is_none();
        self.registry.member(id).is_some() || (undiscovered && self.group_id(id).is_ok())
    }
}
