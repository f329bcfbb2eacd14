//! Names for the nodes that a group awaits, so that an autoscaler can time each out and cancel it.
//!
//! An id lasts while its capacity is awaited. Ids are random, so none returns, even after an old
//! database is restored. Arrivals fill the oldest first, which errs towards waiting longer.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::Headcount;

/// Of one group. Further capacity gets its ids as these go.
const MAX_PLACEHOLDERS: u32 = 1000;
/// An autoscaler takes a placeholder that expires together with its scale-up for a success, and
/// grows the same group again. Listed this much later, it expires some loops after.
const LISTING_DELAY: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placeholders {
    /// The group's target at the last update. Zero while none is awaited.
    units: u32,
    /// The oldest first.
    awaited: Vec<Placeholder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placeholder {
    pub id: u64,
    /// When a read last showed the group without this capacity. None if no read did.
    asked_after: Option<DateTime<Utc>>,
    pub listed_from: DateTime<Utc>,
    pub state: PlaceholderState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlaceholderState {
    Awaited,
    /// Named by the latest deletion, so it is the one to go when the target falls.
    Deleting,
    /// Stands for capacity that the group's minimum keeps. It is never shown as failed, or the
    /// autoscaler would delete it again in every loop.
    Kept,
}

impl Placeholders {
    pub fn iter(&self) -> impl Iterator<Item = &Placeholder> {
        self.awaited.iter()
    }

    /// Follows the group. `previous_read` is when the read behind the last update began.
    pub fn update(&mut self, count: &Headcount, previous_read: Option<DateTime<Utc>>, now: DateTime<Utc>) {
        // A deletion that has lowered the target is over, even if a node has died meanwhile.
        self.drop_deleted(self.units.saturating_sub(count.units).div_ceil(count.weight) as usize);
        // Capacity that was just asked for is new, even if as much arrived meanwhile.
        let growth = count.units.saturating_sub(self.units).div_ceil(count.weight);
        let surplus = self.awaited.len().saturating_sub(count.awaited.saturating_sub(growth) as usize);
        let dropped = self.drop_deleted(surplus);
        self.awaited.drain(..surplus - dropped);
        let wanted = count.awaited.min(MAX_PLACEHOLDERS) as usize;
        self.awaited.resize_with(wanted, || Placeholder::new(PlaceholderState::Awaited, previous_read, now));
        self.units = if self.awaited.is_empty() { 0 } else { count.units };
    }

    /// Returns how many of the oldest have failed, and lists those from now on. A launch that
    /// `began` before some capacity was asked for says nothing about that capacity.
    pub fn blame(&mut self, failures: usize, began: Option<DateTime<Utc>>, now: DateTime<Utc>) -> usize {
        let is_concerned = |it: &&mut Placeholder| began.is_none() || it.asked_after <= began;
        let mut failed = 0;
        for placeholder in self.awaited.iter_mut().take(failures).take_while(is_concerned) {
            placeholder.listed_from = placeholder.listed_from.min(now);
            failed += 1;
        }
        failed
    }

    /// Returns how many of `ids` are still awaited.
    pub fn begin_deletion(&mut self, ids: &[u64]) -> u32 {
        self.abandon_deletion();
        let mut named = 0;
        for placeholder in self.awaited.iter_mut().filter(|it| ids.contains(&it.id)) {
            placeholder.state = PlaceholderState::Deleting;
            named += 1;
        }
        named
    }

    pub fn abandon_deletion(&mut self) {
        for placeholder in self.awaited.iter_mut().filter(|it| it.state == PlaceholderState::Deleting) {
            placeholder.state = PlaceholderState::Awaited;
        }
    }

    /// After a deletion that cancelled what it could. What is left of it gets new ids, in `state`.
    pub fn end_deletion(&mut self, state: PlaceholderState, now: DateTime<Utc>) {
        for placeholder in self.awaited.iter_mut().filter(|it| it.state == PlaceholderState::Deleting) {
            *placeholder = Placeholder::new(state, placeholder.asked_after, now);
        }
    }

    /// Returns how many it dropped.
    fn drop_deleted(&mut self, at_most: usize) -> usize {
        self.awaited.extract_if(.., |it| it.state == PlaceholderState::Deleting).take(at_most).count()
    }
}

impl Placeholder {
    fn new(state: PlaceholderState, asked_after: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Self {
        Self { id: fastrand::u64(..), asked_after, listed_from: now + LISTING_DELAY, state }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn update(placeholders: &mut Placeholders, target: u32, awaited: u32) -> Vec<u64> {
        placeholders.update(&Headcount { weight: 1, target, awaited, units: target }, None, DateTime::UNIX_EPOCH);
        placeholders.iter().map(|placeholder| placeholder.id).collect()
    }

    #[test]
    fn an_arrival_takes_the_oldest() {
        let mut placeholders = Placeholders::default();
        let ids = update(&mut placeholders, 5, 3);
        assert_eq!(update(&mut placeholders, 5, 2), ids[1..]);
    }

    #[test]
    fn new_capacity_gets_new_ids_even_if_as_much_arrived() {
        let mut placeholders = Placeholders::default();
        let before = update(&mut placeholders, 5, 3);
        let after = update(&mut placeholders, 7, 3);
        assert_eq!(after[0], before[2]);
        assert!(after[1..].iter().all(|id| !before.contains(id)));
    }

    #[test]
    fn a_falling_target_takes_those_that_were_deleted() {
        let mut placeholders = Placeholders::default();
        let ids = update(&mut placeholders, 5, 3);
        assert_eq!(placeholders.begin_deletion(&[ids[1], 7]), 1);
        assert_eq!(update(&mut placeholders, 4, 2), [ids[0], ids[2]]);
    }

    #[test]
    fn a_deleted_one_goes_with_the_target_even_if_a_node_has_died_meanwhile() {
        let mut placeholders = Placeholders::default();
        let ids = update(&mut placeholders, 5, 3);
        placeholders.begin_deletion(&ids[..1]);
        let after = update(&mut placeholders, 4, 3);
        assert!(after[..2] == ids[1..] && after[2] != ids[0]);
    }

    #[test]
    fn a_huge_target_keeps_its_first_thousand() {
        let mut placeholders = Placeholders::default();
        let ids = update(&mut placeholders, 5000, 5000);
        assert_eq!(ids.len(), 1000);
        assert_eq!(update(&mut placeholders, 9000, 9000), ids);
    }

    #[test]
    fn the_stored_form_stays() {
        let awaited = ["awaited", "deleting", "kept"]
            .map(|state| json!({ "id": u64::MAX, "asked_after": null, "listed_from": "2026-01-02T03:04:05Z", "state": state }));
        let stored = json!({ "units": 4, "awaited": awaited });
        assert_eq!(json!(serde_json::from_value::<Placeholders>(stored.clone()).unwrap()), stored);
    }
}
