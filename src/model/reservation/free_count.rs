//! The free slots of a reservation: one sync, with the reports applied in the order of their
//! arrival.
//!
//! EC2 can be slow to count a launch. So a launch that used a claim holds its slot for a grace
//! period, even against a sync that ought to include it. The count may then be too low, but never
//! too high.

use super::expiring::Expiring;
use super::{Event, Report, Synced, Time};

#[derive(Clone, Debug)]
pub struct FreeCount {
    total: u32,
    synced_at: Time,
    /// When the count was last known outright, from the cloud or by hand. It includes every earlier
    /// launch.
    known_at: Time,
    /// Kept between zero and the total at every step: a report that would cross either was already
    /// included.
    free: u32,
    pub marked_unavailable: bool,
    pub set_by_hand: bool,
    pub launches: u64,
    pub terminations: u64,
    /// What keeping `free` between zero and the total has added to it.
    pub clamped: i64,
    /// What counts set by hand have added to `free`.
    pub added_by_hand: i64,
    /// Claimed launches that `free` has lost a slot to. They become holds if a count by hand
    /// replaces `free`.
    counted_claims: Vec<(Time, u64)>,
    /// Claimed launches that the known count ought to include, and may not.
    holds: Expiring<u64>,
    /// When the last slot is freed that is kept for a launch which the sync may have missed.
    pub unconfirmed_until: Option<Time>,
}

impl FreeCount {
    pub fn new<'a>(synced: &Synced, reports: impl IntoIterator<Item = &'a Report>) -> Self {
        let total = synced.reservation.total;
        let mut count = Self {
            total,
            synced_at: synced.at,
            known_at: synced.at,
            free: synced.reservation.cloud_available,
            marked_unavailable: false,
            set_by_hand: false,
            launches: 0,
            terminations: 0,
            clamped: 0,
            added_by_hand: 0,
            counted_claims: Vec::new(),
            holds: Expiring::default(),
            unconfirmed_until: None,
        };
        // EC2's own count may be above the total.
        count.move_by(0);
        for report in reports {
            count.add(report);
        }
        count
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
                    if at < self.synced_at {
                        self.unconfirmed_until = self.unconfirmed_until.max(Some(until));
                    }
                }
            }
            Event::Launch { held_until, .. } => {
                self.move_by(-1);
                self.launches += 1;
                self.counted_claims.extend(held_until.map(|until| (until, report.number)));
            }
            // The sync supersedes any other report from before it.
            _ if at < self.synced_at => {}
            Event::Termination { .. } => {
                self.move_by(1);
                self.terminations += 1;
            }
            Event::Unavailable => self.marked_unavailable = true,
            Event::SetByHand { available } => {
                let change = i64::from(available) - i64::from(self.free);
                self.added_by_hand += change;
                self.move_by(change);
                self.known_at = at;
                self.marked_unavailable = false;
                self.set_by_hand = true;
                for (until, number) in self.counted_claims.drain(..) {
                    self.holds.insert(until, number, 1);
                }
            }
        }
    }

    /// Before held slots and claims are taken off, and whatever mark the reservation has.
    pub fn free(&self) -> u32 {
        self.free
    }

    /// The slots that claimed launches keep, although `free` ought to have lost them already.
    pub fn held(&self, now: Time) -> u32 {
        self.holds.held(now)
    }

    /// When the last of them is let go.
    pub fn held_until(&self, now: Time) -> Option<Time> {
        self.holds.last_expiry().filter(|until| now < *until)
    }

    pub fn drop_expired(&mut self, now: Time) {
        while self.holds.pop_expired(now).is_some() {}
    }

    fn move_by(&mut self, slots: i64) {
        let unbounded = i64::from(self.free) + slots;
        self.free = unbounded.clamp(0, self.total.into()) as u32;
        self.clamped += i64::from(self.free) - unbounded;
    }
}
