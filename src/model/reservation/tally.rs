//! The count: one sync, with the reports folded over it in the order in which they arrived.

use super::expiring::Expiring;
use super::{Event, Report, Synced, Time};

#[derive(Clone, Debug)]
pub struct Tally {
    total: u32,
    synced_at: Time,
    /// When the count was last known outright, from the cloud or by hand. It includes every earlier launch.
    known_at: Time,
    /// Kept between zero and the total at every step: a report that would cross either was already included.
    free: u32,
    pub marked_unavailable: bool,
    pub set_by_hand: bool,
    pub launches: u64,
    pub terminations: u64,
    /// Claimed launches that `free` has lost a slot to. They become holds if a count by hand replaces `free`.
    counted_claims: Vec<(Time, u64)>,
    /// Claimed launches that the known count ought to include, and may not.
    holds: Expiring<u64>,
    /// The latest end of a grace that the sync began within.
    pub doubted_until: Option<Time>,
}

impl Tally {
    pub fn new<'a>(synced: &Synced, reports: impl IntoIterator<Item = &'a Report>) -> Self {
        let total = synced.reservation.total;
        let mut tally = Self {
            total,
            synced_at: synced.at,
            known_at: synced.at,
            free: synced.reservation.cloud_available.min(total),
            marked_unavailable: false,
            set_by_hand: false,
            launches: 0,
            terminations: 0,
            counted_claims: Vec::new(),
            holds: Expiring::default(),
            doubted_until: None,
        };
        reports.into_iter().for_each(|report| tally.add(report));
        tally
    }

    /// Whether the count already includes a launch made at that time.
    pub fn includes(&self, launched_at: Time) -> bool {
        launched_at < self.known_at
    }

    pub fn add(&mut self, report: &Report) {
        let at = report.happened_at();
        match report.event {
            Event::Launch { held_until, .. } if self.includes(at) => {
                if let Some(until) = held_until.filter(|until| *until > self.synced_at) {
                    self.holds.insert(until, report.number, 1);
                    self.doubted_until = self.doubted_until.max(Some(until).filter(|_| at < self.synced_at));
                }
            }
            Event::Launch { held_until, .. } => {
                self.free = self.free.saturating_sub(1);
                self.launches += 1;
                self.counted_claims.extend(held_until.map(|until| (until, report.number)));
            }
            _ if at < self.synced_at => {}
            Event::Termination { .. } => {
                self.free = self.free.saturating_add(1).min(self.total);
                self.terminations += 1;
            }
            Event::Unavailable => self.marked_unavailable = true,
            Event::SetByHand { available } => {
                (self.free, self.known_at) = (available.min(self.total), at);
                (self.marked_unavailable, self.set_by_hand) = (false, true);
                for (until, number) in self.counted_claims.drain(..) {
                    self.holds.insert(until, number, 1);
                }
            }
        }
    }

    /// Before claims are taken off.
    pub fn free(&self, now: Time) -> u32 {
        if self.marked_unavailable { 0 } else { self.free.saturating_sub(self.holds.held(now)) }
    }

    pub fn drop_lapsed(&mut self, now: Time) {
        while self.holds.pop_lapsed(now).is_some() {}
    }
}
