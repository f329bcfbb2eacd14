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
    /// In nodes, at the last update. Zero while none is awaited.
    target: u32,
    /// The oldest first.
    awaited: Vec<Placeholder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placeholder {
    pub id: u64,
    pub listed_from: DateTime<Utc>,
    pub state: PlaceholderState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlaceholderState {
    Awaited,
    /// Named by the latest deletion, so it is the one to go when the target falls.
    Deleting,
    /// Stands for capacity that a deletion could not cancel. It is never shown as failed, or the
    /// autoscaler would delete it again in every loop.
    Kept,
}

impl Placeholders {
    pub fn iter(&self) -> impl Iterator<Item = &Placeholder> {
        self.awaited.iter()
    }

    /// Follows the group. The oldest `failed` placeholders are listed from now on.
    pub fn update(&mut self, count: &Headcount, failed: usize, now: DateTime<Utc>) {
        // Capacity that was just asked for is new, even if as much arrived meanwhile.
        let growth = count.target.saturating_sub(self.target);
        self.shrink_to(count.awaited.saturating_sub(growth) as usize);
        let wanted = count.awaited.min(MAX_PLACEHOLDERS) as usize;
        self.awaited.resize_with(wanted, || Placeholder::new(PlaceholderState::Awaited, now));
        for placeholder in self.awaited.iter_mut().take(failed) {
            placeholder.listed_from = placeholder.listed_from.min(now);
        }
        self.target = if self.awaited.is_empty() { 0 } else { count.target };
    }

    /// Returns how many of `ids` are still awaited.
    pub fn begin_deletion(&mut self, ids: &[u64]) -> u32 {
        let mut named = 0;
        for placeholder in &mut self.awaited {
            if ids.contains(&placeholder.id) {
                placeholder.state = PlaceholderState::Deleting;
                named += 1;
            } else if placeholder.state == PlaceholderState::Deleting {
                placeholder.state = PlaceholderState::Awaited;
            }
        }
        named
    }

    /// After a deletion that cancelled what it could. What is left of it gets new ids.
    pub fn end_deletion(&mut self, now: DateTime<Utc>) {
        for placeholder in self.awaited.iter_mut().filter(|it| it.state == PlaceholderState::Deleting) {
            *placeholder = Placeholder::new(PlaceholderState::Kept, now);
        }
    }

    fn shrink_to(&mut self, length: usize) {
        let mut surplus = self.awaited.len().saturating_sub(length);
        self.awaited.retain(|placeholder| {
            let goes = surplus > 0 && placeholder.state == PlaceholderState::Deleting;
            surplus -= usize::from(goes);
            !goes
        });
        self.awaited.drain(..surplus);
    }
}

impl Placeholder {
    fn new(state: PlaceholderState, now: DateTime<Utc>) -> Self {
        Self { id: fastrand::u64(..), listed_from: now + LISTING_DELAY, state }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn update(placeholders: &mut Placeholders, target: u32, awaited: u32) -> Vec<u64> {
        placeholders.update(&Headcount { weight: 1, target, awaited, units: target }, 0, DateTime::UNIX_EPOCH);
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
    fn a_huge_target_keeps_its_first_thousand() {
        let mut placeholders = Placeholders::default();
        let ids = update(&mut placeholders, 5000, 5000);
        assert_eq!(ids.len(), 1000);
        assert_eq!(update(&mut placeholders, 9000, 9000), ids);
    }

    #[test]
    fn the_stored_form_stays() {
        let awaited = ["awaited", "deleting", "kept"]
            .map(|state| json!({ "id": u64::MAX, "listed_from": "2026-01-02T03:04:05Z", "state": state }));
        let stored = json!({ "target": 4, "awaited": awaited });
        assert_eq!(json!(serde_json::from_value::<Placeholders>(stored.clone()).unwrap()), stored);
    }
}
