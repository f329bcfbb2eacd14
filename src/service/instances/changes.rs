//! Which instances are known to have changed. Nothing that was read of one before its change counts
//! as fresh.
//!
//! EC2 can be slow to show a change, and its old answer would then be cached. So each change counts
//! twice: when it is marked, and again `lag_window` later. When too many change to remember,
//! everything older is outdated instead.
//!
//! A tool must read its own writes, so a written id is logged as changing `lag_window` from now.
//! Until then nothing that is cached is new enough, and each read of it asks EC2.

use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::change_log::ChangeLog;
use crate::clock::{Clock, Moment};
use crate::flow::cache::{Bound, Freshness};
use crate::model::instance::InstanceId;

pub struct RecentChanges {
    clock: Clock,
    lag_window: Duration,
    log: RwLock<ChangeLog>,
    /// The marks that have yet to count a second time.
    lagging: Mutex<ChangeLog>,
    marked: Notify,
    /// When EC2 will show the last launch whose ids are not known.
    unknown_launch: RwLock<Option<Moment>>,
    /// Wakes whoever waits for `complete_since` to move.
    listings_outdated: Notify,
    /// Of any change but a tool's write.
    latest: Mutex<Option<Moment>>,
    /// A stored crawl from before this time must not be served after a restart.
    stored_outdated_at: Mutex<Option<Moment>>,
}

/// The instances that a tool's write has touched, or may have.
#[derive(Clone, Default)]
pub struct Written {
    pub ids: Vec<InstanceId>,
    /// It may have launched instances whose ids are not known, so no listing can be corrected.
    pub may_have_launched_more: bool,
    /// It concerns some instance that could not be found out.
    pub may_have_changed_any: bool,
}

pub struct ChangedIds {
    pub ids: Vec<InstanceId>,
    /// When the last of them changed, or now if one is still changing.
    pub until: Moment,
    /// A tool has just written one, and must not be shown a listing without that.
    pub has_written: bool,
}

impl RecentChanges {
    pub fn new(clock: Clock, lag_window: Duration) -> Self {
        Self {
            clock,
            lag_window,
            log: RwLock::default(),
            lagging: Mutex::default(),
            marked: Notify::new(),
            unknown_launch: RwLock::default(),
            listings_outdated: Notify::new(),
            latest: Mutex::default(),
            stored_outdated_at: Mutex::default(),
        }
    }

    pub fn mark(&self, ids: &[InstanceId]) {
        let now = self.log_now(ids);
        let mut lagging = self.lagging.lock();
        for id in ids {
            lagging.add(*id, now);
        }
        self.marked.notify_one();
    }

    pub fn mark_written(&self, written: &Written) {
        let mut log = self.log.write();
        let visible_by = self.clock.moment() + self.lag_window;
        for id in &written.ids {
            log.add(*id, visible_by);
        }
        if written.may_have_changed_any {
            log.forget_until(visible_by);
        }
        if written.may_have_launched_more {
            *self.unknown_launch.write() = Some(visible_by);
        }
        self.listings_outdated.notify_one();
    }

    /// Completes once no listing that began by `began` can be corrected, and a new one would last.
    pub async fn until_listings_are_outdated(&self, began: Moment) {
        loop {
            match self.complete_since().filter(|until| *until > began) {
                Some(until) if until <= self.clock.moment() => return,
                Some(until) => self.clock.sleep_until(until).await,
                None => self.listings_outdated.notified().await,
            }
        }
    }

    /// What a lookup of this id may be answered with.
    pub fn bound_for_id(&self, id: InstanceId, freshness: Freshness) -> Bound {
        self.bound(freshness, self.changed_at(id))
    }

    /// Refuses a listing that is too old to be corrected.
    pub fn bound_for_listing(&self, freshness: Freshness) -> Bound {
        self.bound(freshness, self.complete_since())
    }

    fn bound(&self, freshness: Freshness, change: Option<Moment>) -> Bound {
        match change.map(|change| (change, self.clock.moment())) {
            Some((change, now)) if change > now => Freshness::NO_CACHE.not_before(Some(now)),
            _ => freshness.not_before(change),
        }
    }

    /// Notes a change that a read from `seen_at` already shows, so there is no lag to wait for.
    pub fn note_seen(&self, id: InstanceId, seen_at: Moment) {
        self.log.write().add(id, seen_at);
        self.note_change(seen_at);
    }

    /// What was read of this id before this time is outdated.
    pub fn changed_at(&self, id: InstanceId) -> Option<Moment> {
        self.log.read().changed_at(id)
    }

    /// The time of the latest change to any id, apart from tools' writes.
    pub fn latest(&self) -> Option<Moment> {
        *self.latest.lock()
    }

    fn note_change(&self, at: Moment) {
        let mut latest = self.latest.lock();
        *latest = latest.max(Some(at));
        // The log may have forgotten another change to make room.
        self.listings_outdated.notify_one();
    }

    /// A listing from before this time cannot be corrected, since not all that has changed since is
    /// known.
    fn complete_since(&self) -> Option<Moment> {
        let forgotten_until = self.log.read().forgotten_until();
        forgotten_until.max(*self.unknown_launch.read())
    }

    /// A listing that `is_new`, because its reader asked EC2 for it, is as fresh as a lookup of the
    /// ids that were just written would be.
    pub fn after(&self, time: Moment, is_new: bool) -> Option<ChangedIds> {
        let log = self.log.read();
        let newest = log.newest().filter(|newest| *newest > time)?;
        let now = self.clock.moment();
        let mut ids = log.after(time);
        if is_new {
            ids.retain(|id| log.changed_at(*id) <= Some(now));
        }
        Some(ChangedIds { ids, until: newest.min(now), has_written: newest > now })
    }

    pub fn outdate_stored(&self, at: Moment) {
        let mut outdated_at = self.stored_outdated_at.lock();
        *outdated_at = outdated_at.max(Some(at));
    }

    /// The ids of which a crawl and the later reads may not show every change. `None` if that could be any.
    pub fn outdated_since(
        &self,
        crawled_at: Moment,
        read_at: impl Fn(InstanceId) -> Moment,
    ) -> Option<Vec<InstanceId>> {
        let lagging = self.lagging.lock();
        let any_may_have_changed_at = self.complete_since().max(*self.stored_outdated_at.lock());
        if any_may_have_changed_at > Some(crawled_at) || lagging.forgotten_until().is_some() {
            return None;
        }
        let log = self.log.read();
        let mut ids = log.after(crawled_at - self.lag_window);
        ids.retain(|id| lagging.changed_at(*id).is_some() || log.changed_at(*id) > Some(read_at(*id)));
        Some(ids)
    }

    /// Waits until some marks are `lag_window` old, counts them again and returns their ids.
    pub async fn next_past_lag(&self) -> Vec<InstanceId> {
        let oldest = loop {
            if let Some(oldest) = self.oldest_lagging() {
                break oldest;
            }
            self.marked.notified().await;
        };
        self.clock.sleep_until(oldest + self.lag_window).await;

        let now = self.clock.moment();
        let is_due = |marked: Moment| marked + self.lag_window <= now;
        let mut lagging = self.lagging.lock();
        // The marks that overflowed count again too, and could be any id's.
        if lagging.forgotten_until().is_some_and(is_due) {
            lagging.clear_forgotten();
            self.log.write().forget_until(now);
        }
        let mut ids = Vec::new();
        while lagging.oldest().is_some_and(is_due) {
            ids.extend(lagging.pop_oldest());
        }
        self.log_now(&ids);
        ids
    }

    fn oldest_lagging(&self) -> Option<Moment> {
        let lagging = self.lagging.lock();
        lagging.forgotten_until().or(lagging.oldest())
    }

    /// Counts a change once. The time is taken under the lock, so a reader that has seen one mark
    /// has seen every earlier one.
    pub fn log_now(&self, ids: &[InstanceId]) -> Moment {
        let mut log = self.log.write();
        let now = self.clock.moment();
        for id in ids {
            log.add(*id, now);
        }
        self.note_change(now);
        now
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::super::MAX_IDS;
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crawl_is_outdated_once_more_has_changed_since_than_is_remembered() {
        let clock = Clock::default();
        let changes = RecentChanges::new(clock.clone(), Duration::from_secs(10));
        let ids: Vec<InstanceId> = (0..=MAX_IDS).map(|n| format!("i-{n:08x}").parse().unwrap()).collect();
        let mut outdated = Box::pin(changes.until_listings_are_outdated(clock.moment()));
        clock.advance(Duration::from_secs(1));
        changes.log_now(&ids[1..]);
        assert!((&mut outdated).now_or_never().is_none());
        changes.log_now(&ids[..1]);
        assert!(outdated.now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn changes_too_many_to_remember_outdate_everything_now_and_after_the_lag() {
        let lag_window = Duration::from_secs(10);
        let changes = RecentChanges::new(Clock::default(), lag_window);
        let ids: Vec<InstanceId> = (0..MAX_IDS + 2).map(|n| format!("i-{n:08x}").parse().unwrap()).collect();
        let unmarked = ids[0];
        let marked = &ids[1..];
        let start = Clock::default().moment();
        changes.mark(&marked[1..]);
        assert_eq!((changes.changed_at(unmarked), changes.complete_since()), (None, None));

        changes.mark(marked);
        assert_eq!((changes.changed_at(unmarked), changes.complete_since()), (Some(start), Some(start)));
        assert_eq!(changes.next_past_lag().await.len(), MAX_IDS);
        assert!(ids.iter().all(|id| changes.changed_at(*id) == Some(start + lag_window)));
    }
}
