//! Everything known about one reservation. Only a sync takes longer as its reports grow in number.

use std::collections::{HashMap, VecDeque};

use super::expiring::Expiring;
use super::free_count::FreeCount;
use super::{Adjustments, Availability, Claim, ClaimId, Event, Report, ReportedInstance, Synced, Time};

/// The latest report about an instance.
#[derive(Clone, Copy, Debug)]
struct LastReport {
    number: u64,
    running: bool,
    launched_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct ReservationState {
    synced: Synced,
    /// In order of arrival. Superseded ones stay for a while, so that a repeat is recognised.
    reports: VecDeque<Report>,
    instances: HashMap<ReportedInstance, LastReport>,
    count: FreeCount,
    claims: HashMap<ClaimId, Claim>,
    claimed: Expiring<ClaimId>,
    /// How many of the reports and claims each client made.
    entries_by_client: HashMap<String, usize>,
}

impl ReservationState {
    pub fn new(synced: Synced) -> Self {
        let count = FreeCount::new(&synced, []);
        Self {
            synced,
            reports: VecDeque::new(),
            instances: HashMap::new(),
            count,
            claims: HashMap::new(),
            claimed: Expiring::default(),
            entries_by_client: HashMap::new(),
        }
    }

    pub fn synced(&self) -> &Synced {
        &self.synced
    }

    /// How many reports and claims it holds.
    pub fn entries(&self) -> usize {
        self.reports.len() + self.claims.len()
    }

    pub fn entries_of(&self, client: &str) -> usize {
        self.entries_by_client.get(client).copied().unwrap_or(0)
    }

    pub fn availability(&self, now: Time) -> Availability {
        let reservation = self.synced.reservation.clone();
        let active = reservation.is_active(now);
        let expiring = reservation.is_expiring(now);
        let takes_launches =
            active && !expiring && reservation.blocking_launch_status().is_none() && !self.count.marked_unavailable;
        let claimed = self.claimed.held(now);
        let held_for_launches = self.count.held(now);
        let promised = i64::from(held_for_launches) + i64::from(claimed);
        let left = self.count.free().saturating_sub(held_for_launches).saturating_sub(claimed);
        Availability {
            reservation,
            synced_at: self.synced.at,
            available: if takes_launches { left } else { 0 },
            free: self.count.free(),
            claimed,
            held_for_launches,
            held_until: self.count.held_until(now),
            adjustments: Adjustments {
                set_by_hand: self.count.added_by_hand,
                out_of_range: self.count.clamped,
                overcommitted: (promised - i64::from(self.count.free())).max(0),
                unusable: if takes_launches { 0 } else { -i64::from(left) },
            },
            launches_since_sync: self.count.launches,
            terminations_since_sync: self.count.terminations,
            marked_unavailable: self.count.marked_unavailable,
            set_by_hand: self.count.set_by_hand,
            active,
            expiring,
            unconfirmed_until: self.count.unconfirmed_until,
        }
    }

    /// Also one whose slots are all taken, until it expires or is released.
    pub fn claim(&self, id: &ClaimId, now: Time) -> Option<&Claim> {
        self.claims.get(id).filter(|claim| now < claim.expires_at)
    }

    pub fn open_claims(&self, now: Time) -> impl Iterator<Item = &Claim> {
        self.claims.values().filter(move |claim| now < claim.expires_at && claim.remaining > 0)
    }

    /// After a termination, only the same stated time tells a late copy from a new start.
    pub fn repeats_launch(&self, instance: &ReportedInstance, launched_at: Option<Time>) -> bool {
        let same = |last: &LastReport| last.running || (launched_at.is_some() && last.launched_at == launched_at);
        self.instances.get(instance).is_some_and(same)
    }

    pub fn repeats_termination(&self, instance: &ReportedInstance) -> bool {
        self.instances.get(instance).is_some_and(|last| !last.running)
    }

    pub fn includes_launch_at(&self, at: Time) -> bool {
        self.count.includes(at)
    }

    /// The number of the last of the leading reports that are old and no longer bear on the count.
    pub fn last_droppable_report(&self, is_old: impl Fn(&Report) -> bool) -> Option<u64> {
        let is_droppable = |report: &&Report| match report.event {
            Event::Launch { held_until: Some(until), .. } if until > self.synced.at => false,
            _ => report.happened_at() < self.synced.at && is_old(report),
        };
        self.reports.iter().take_while(is_droppable).last().map(|report| report.number)
    }

    pub fn sync(&mut self, synced: Synced) {
        self.count = FreeCount::new(&synced, &self.reports);
        self.synced = synced;
    }

    pub fn add_report(&mut self, report: Report) {
        self.count.add(&report);
        match &report.event {
            Event::Launch { instance, launched_at, .. } => {
                let last = LastReport { number: report.number, running: true, launched_at: *launched_at };
                self.instances.insert(instance.clone(), last);
            }
            Event::Termination { instance } => {
                let launched_at = self.instances.get(instance).and_then(|last| last.launched_at);
                let last = LastReport { number: report.number, running: false, launched_at };
                self.instances.insert(instance.clone(), last);
            }
            Event::Unavailable | Event::SetByHand { .. } => {}
        }
        *self.entries_by_client.entry(report.client.clone()).or_default() += 1;
        self.reports.push_back(report);
    }

    pub fn put_claim(&mut self, claim: Claim) {
        match self.claims.remove(&claim.id) {
            Some(earlier) => self.claimed.remove(earlier.expires_at, earlier.id),
            None => *self.entries_by_client.entry(claim.client.clone()).or_default() += 1,
        }
        self.claimed.insert(claim.expires_at, claim.id.clone(), claim.remaining);
        self.claims.insert(claim.id.clone(), claim);
    }

    pub fn drop_reports_through(&mut self, number: u64) {
        while let Some(report) = self.reports.pop_front_if(|report| report.number <= number) {
            self.entries_by_client.entry(report.client).and_modify(|count| *count -= 1);
            if let Event::Launch { instance, .. } | Event::Termination { instance } = &report.event
                && self.instances.get(instance).is_some_and(|last| last.number == report.number)
            {
                self.instances.remove(instance);
            }
        }
    }

    pub fn drop_expired(&mut self, now: Time) {
        self.count.drop_expired(now);
        while let Some(id) = self.claimed.pop_expired(now) {
            if let Some(claim) = self.claims.remove(&id) {
                self.entries_by_client.entry(claim.client).and_modify(|count| *count -= 1);
            }
        }
    }
}
