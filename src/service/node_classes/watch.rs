//! The schedule: which selectors are in use, and when each is next reconciled.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::selector::{Outcome, Resolved, Selector};
use crate::clock::{Clock, Moment};
use crate::flow::cache::Freshness;
use crate::model::image::ClassName;

pub const IMAGE_INTERVAL: Duration = Duration::from_secs(300);
const NO_IMAGE_INTERVAL: Duration = Duration::from_secs(60);
const RESERVATION_INTERVAL: Duration = Duration::from_secs(60);
/// Doubles with each failure in a row, up to [`IMAGE_INTERVAL`].
const FIRST_RETRY: Duration = Duration::from_secs(10);
/// A new class takes over the outcome of its selector if it is younger than this.
const SHARED_FOR: Duration = Duration::from_secs(60);

struct Watch {
    classes: BTreeSet<ClassName>,
    latest: Option<Outcome>,
    due: Moment,
    /// The same time, to be shown.
    due_at: DateTime<Utc>,
    /// When a reconcile was last asked for. One that began earlier does not satisfy that.
    requested: Moment,
    running: bool,
    failures: u32,
}

impl Watch {
    fn new(clock: &Clock) -> Self {
        let now = clock.moment();
        Self {
            classes: BTreeSet::new(),
            latest: None,
            due: now,
            due_at: clock.now(),
            requested: now,
            running: false,
            failures: 0,
        }
    }

    fn schedule(&mut self, wait: Duration, clock: &Clock) {
        self.due = clock.moment() + wait;
        self.due_at = clock.now() + wait;
    }

    fn wait_after(&self, outcome: &Outcome) -> Duration {
        if outcome.began < self.requested {
            return Duration::ZERO;
        }
        match &outcome.result {
            Ok(Resolved::Images { winners, .. }) if winners.is_empty() => NO_IMAGE_INTERVAL,
            Ok(Resolved::Images { .. }) => IMAGE_INTERVAL,
            Ok(Resolved::Reservations(_)) => RESERVATION_INTERVAL,
            Err(_) => FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures - 1)).min(IMAGE_INTERVAL),
        }
    }

    fn resolved(&self) -> Option<&Resolved> {
        self.latest.as_ref()?.result.as_ref().ok()
    }

    /// One that is running stays, so that a class that comes back meanwhile starts no second
    /// reconcile.
    fn is_unused(&self) -> bool {
        self.classes.is_empty() && !self.running
    }
}

pub struct Watches {
    clock: Clock,
    /// At most two for each class, and those that are still running.
    all: HashMap<Arc<Selector>, Watch>,
}

impl Watches {
    pub fn new(clock: Clock) -> Self {
        Self { clock, all: HashMap::new() }
    }

    pub fn due_at(&self, selector: &Selector) -> Option<DateTime<Utc>> {
        self.all.get(selector).map(|watch| watch.due_at)
    }

    pub fn recent_outcome(&self, selector: &Selector) -> Option<&Outcome> {
        self.latest(selector).filter(|outcome| self.clock.since(outcome.began) < SHARED_FOR)
    }

    /// Whether the latest outcome is a success whose data is new enough.
    pub fn is_fresh(&self, selector: &Selector, freshness: Freshness) -> bool {
        self.latest(selector).is_some_and(|outcome| {
            outcome.result.is_ok() && freshness.accepts(self.clock.since(outcome.began) + outcome.age)
        })
    }

    /// `is_pending` says that the class has no outcome for this selector yet.
    pub fn join(&mut self, selector: &Arc<Selector>, name: &ClassName, is_pending: bool) {
        let watch = self.all.entry(selector.clone()).or_insert_with(|| Watch::new(&self.clock));
        watch.classes.insert(name.clone());
        if is_pending {
            watch.schedule(Duration::ZERO, &self.clock);
        }
    }

    pub fn leave(&mut self, selector: &Selector, name: &ClassName) {
        if let Some(watch) = self.all.get_mut(selector) {
            watch.classes.remove(name);
        }
        self.drop_if_unused(selector);
    }

    /// `test` is given each selector with what it last resolved to.
    pub fn any(&self, test: impl Fn(&Selector, Option<&Resolved>) -> bool) -> bool {
        self.all.iter().any(|(selector, watch)| test(selector, watch.resolved()))
    }

    pub fn make_all_due(&mut self) {
        self.make_due_if(|_, _| true);
    }

    pub fn make_due_if(&mut self, test: impl Fn(&Selector, Option<&Resolved>) -> bool) {
        for (_, watch) in self.all.iter_mut().filter(|(selector, watch)| test(selector, watch.resolved())) {
            watch.requested = self.clock.moment();
            watch.schedule(Duration::ZERO, &self.clock);
        }
    }

    /// Marks up to `limit` due selectors as running, new ones first. Also says when to look again.
    pub fn start_due(&mut self, limit: usize) -> (Vec<Arc<Selector>>, Option<Moment>) {
        let now = self.clock.moment();
        let idle = self.all.iter_mut().filter(|(_, watch)| !watch.running);
        let (mut due, later): (Vec<_>, Vec<_>) = idle.partition(|(_, watch)| watch.due <= now);
        due.sort_by_key(|(_, watch)| (watch.latest.is_some(), watch.due));
        let mut started = Vec::new();
        for (selector, watch) in due.into_iter().take(limit) {
            watch.running = true;
            started.push(selector.clone());
        }
        (started, later.iter().map(|(_, watch)| watch.due).min())
    }

    pub fn stop_running(&mut self, selector: &Selector) {
        if let Some(watch) = self.all.get_mut(selector) {
            watch.running = false;
        }
        self.drop_if_unused(selector);
    }

    /// For a reconciler that starts over after it died.
    pub fn stop_all(&mut self) {
        for watch in self.all.values_mut() {
            watch.running = false;
        }
        self.all.retain(|_, watch| !watch.is_unused());
    }

    /// Schedules the next reconcile. Returns the selector's classes, or none if a later outcome has
    /// come.
    pub fn finish(&mut self, selector: &Selector, outcome: &Outcome) -> Vec<ClassName> {
        let Some(watch) = self.all.get_mut(selector) else { return Vec::new() };
        if watch.latest.as_ref().is_some_and(|latest| latest.began > outcome.began) {
            return Vec::new();
        }
        watch.failures = if outcome.result.is_ok() { 0 } else { watch.failures.saturating_add(1) };
        watch.schedule(watch.wait_after(outcome), &self.clock);
        watch.latest = Some(outcome.clone());
        watch.classes.iter().cloned().collect()
    }

    fn latest(&self, selector: &Selector) -> Option<&Outcome> {
        self.all.get(selector)?.latest.as_ref()
    }

    fn drop_if_unused(&mut self, selector: &Selector) {
        if self.all.get(selector).is_some_and(Watch::is_unused) {
            self.all.remove(selector);
        }
    }
}
