//! The schedule. What is reconciled is a selector, not a class, so classes with the same terms share every call.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use crate::clock::Clock;
use crate::model::image::{Candidate, ClassName, ClassSpec, ClassStatus, Finding, ImageSelector, PassedOver};
use crate::model::reservation::{ReservationId, ReservationSelector};

pub const WHEN_READY: Duration = Duration::from_secs(300);
const WHEN_NOT_FOUND: Duration = Duration::from_secs(60);
const FOR_RESERVATIONS: Duration = Duration::from_secs(60);
/// Doubles with each failure in a row, up to [`WHEN_READY`].
const FIRST_RETRY: Duration = Duration::from_secs(10);
/// A new class takes over the outcome of its selector if it is younger than this.
const SHARED_FOR: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    Images(ImageSelector),
    Reservations(ReservationSelector),
}

impl Selector {
    pub fn all_of(spec: &ClassSpec) -> Result<Vec<Arc<Self>>, String> {
        let (images, reservations) = spec.selectors()?;
        Ok([Some(Self::Images(images)), reservations.map(Self::Reservations)]
            .into_iter()
            .flatten()
            .map(Arc::new)
            .collect())
    }
}

#[derive(Clone, Debug)]
pub enum Finds {
    Images { winners: Vec<Candidate>, passed_over: Arc<PassedOver>, read_at: DateTime<Utc> },
    Reservations(Vec<ReservationId>),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// When the reconcile began.
    pub began: Instant,
    /// How old its data was by then.
    pub age: Duration,
    pub result: Result<Finds, String>,
}

impl Outcome {
    pub fn apply(&self, selector: &Selector, status: &mut ClassStatus, now: DateTime<Utc>) {
        match (&self.result, selector) {
            (Ok(Finds::Images { winners, passed_over, read_at }), _) => {
                status.images = Finding::of(winners.clone());
                status.passed_over = passed_over.clone();
                status.images_read_at = Some(*read_at);
            }
            (Ok(Finds::Reservations(ids)), _) => status.reservations = Finding::of(ids.clone()),
            (Err(cause), Selector::Images(_)) => status.images.fail(cause, now),
            (Err(cause), Selector::Reservations(_)) => status.reservations.fail(cause, now),
        }
    }
}

pub struct Watch {
    pub members: BTreeSet<ClassName>,
    pub latest: Option<Outcome>,
    pub due_at: DateTime<Utc>,
    due: Instant,
    /// When a reconcile was last asked for. One that began earlier does not satisfy that.
    hurried: Instant,
    running: bool,
    failures: u32,
}

impl Watch {
    fn schedule(&mut self, wait: Duration, clock: &Clock) {
        (self.due, self.due_at) = (clock.instant() + wait, clock.now() + wait);
    }

    fn hurry(&mut self, clock: &Clock) {
        self.hurried = clock.instant();
        self.schedule(Duration::ZERO, clock);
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

    pub fn get(&self, selector: &Selector) -> Option<&Watch> {
        self.all.get(selector)
    }

    pub fn recent_outcome(&self, selector: &Selector) -> Option<&Outcome> {
        self.get(selector)?.latest.as_ref().filter(|outcome| self.clock.since(outcome.began) < SHARED_FOR)
    }

    /// `waiting` says that the class has no outcome for this selector yet.
    pub fn join(&mut self, selector: &Arc<Selector>, name: &ClassName, waiting: bool) {
        let (now, due_at) = (self.clock.instant(), self.clock.now());
        let members = BTreeSet::new();
        let new = Watch { members, latest: None, due_at, due: now, hurried: now, running: false, failures: 0 };
        let watch = self.all.entry(selector.clone()).or_insert(new);
        watch.members.insert(name.clone());
        if waiting {
            watch.schedule(Duration::ZERO, &self.clock);
        }
    }

    pub fn leave(&mut self, selector: &Selector, name: &ClassName) {
        self.all.get_mut(selector).map(|watch| watch.members.remove(name));
        self.drop_if_unused(selector);
    }

    pub fn hurry_all(&mut self) {
        self.all.values_mut().for_each(|watch| watch.hurry(&self.clock));
    }

    /// Marks up to `limit` due selectors as running, new ones first. Also says when to look again.
    pub fn start_due(&mut self, limit: usize) -> (Vec<Arc<Selector>>, Option<Instant>) {
        let now = self.clock.instant();
        let idle = self.all.iter_mut().filter(|(_, watch)| !watch.running);
        let (mut due, later): (Vec<_>, Vec<_>) = idle.partition(|(_, watch)| watch.due <= now);
        due.sort_by_key(|(_, watch)| (watch.latest.is_some(), watch.due));
        due.truncate(limit);
        due.iter_mut().for_each(|(_, watch)| watch.running = true);
        let started = due.into_iter().map(|(selector, _)| selector.clone()).collect();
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
        self.all.retain(|_, watch| {
            watch.running = false;
            !watch.members.is_empty()
        });
    }

    /// Sets the next reconcile, and returns the classes that the outcome is news for.
    pub fn finish(&mut self, selector: &Selector, outcome: &Outcome) -> Vec<ClassName> {
        let overtaken = |watch: &&mut Watch| watch.latest.as_ref().is_some_and(|latest| latest.began > outcome.began);
        let Some(watch) = self.all.get_mut(selector).filter(|watch| !overtaken(watch)) else { return Vec::new() };
        watch.failures = if outcome.result.is_ok() { 0 } else { watch.failures.saturating_add(1) };
        let wait = match &outcome.result {
            _ if outcome.began < watch.hurried => Duration::ZERO,
            Ok(Finds::Images { winners, .. }) if winners.is_empty() => WHEN_NOT_FOUND,
            Ok(Finds::Images { .. }) => WHEN_READY,
            Ok(Finds::Reservations(_)) => FOR_RESERVATIONS,
            Err(_) => FIRST_RETRY.saturating_mul(2u32.saturating_pow(watch.failures - 1)).min(WHEN_READY),
        };
        watch.schedule(wait, &self.clock);
        watch.latest = Some(outcome.clone());
        watch.members.iter().cloned().collect()
    }

    fn drop_if_unused(&mut self, selector: &Selector) {
        if self.get(selector).is_some_and(|watch| watch.members.is_empty() && !watch.running) {
            self.all.remove(selector);
        }
    }
}
