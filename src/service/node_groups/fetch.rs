//! Reads of groups from the cloud: shared by all who want one, sent in batches, and split when one group spoils a call.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::slot::{Read, Slot};
use super::{NodeGroups, refusal};
use crate::clock::Clock;
use crate::cloud::groups::GroupProvider;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::config::CloudSettings;
use crate::flow::batch::{Batcher, Executor, Jobs, Limits, lane_for};
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, Cacheable, Freshness, LoadError, Observed, Source};
use crate::flow::fair_queue::Lane;
use crate::model::node_group::Group;

/// Beyond this, groups wait in the batcher, where they merge, and not in the budget.
const CONCURRENT_BATCHES: usize = 16;
/// Enough to find two bad groups among a hundred.
const MAX_SPLIT_CALLS: u32 = 28;

pub struct Fetcher {
    /// Keeps nothing, since the slots do: it shares loads and remembers their failures. No id means discovery.
    pub loads: Arc<Cache<Option<String>, Landed, CloudError>>,
    batcher: Arc<Batcher<ReadGroups>>,
}

#[derive(Clone)]
pub struct Landed;

impl Cacheable for Landed {}

/// Which groups may share a call.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Company {
    background: bool,
    alone: Option<String>,
}

#[derive(Clone)]
struct Answer {
    read: Observed<Result<Arc<Group>, CloudError>>,
    /// Its call failed or hung while calls for other groups did not.
    spoils_calls: bool,
}

/// Ends a slot's `awaited_since` however its load ends, also by being abandoned.
struct Awaited(Arc<Slot>);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.state.lock().awaited_since = None;
    }
}

impl Fetcher {
    pub fn new(provider: &Arc<dyn GroupProvider>, settings: &Arc<CloudSettings>, clock: &Clock) -> Self {
        let executor = ReadGroups {
            provider: provider.clone(),
            clock: clock.clone(),
            attempts: settings.max_attempts,
            batches: Arc::new(Semaphore::new(CONCURRENT_BATCHES)),
        };
        let batcher = Batcher::new(executor, batch_limits(settings, provider.batch_sizes().groups));
        Self { loads: Cache::for_loads_only("node-group-loads", settings.timeout, clock.clone()), batcher }
    }

    /// Later readers will not share a load that has begun.
    pub fn fence(&self, id: Option<&str>) {
        self.loads.invalidate(&id.map(str::to_owned));
    }

    /// Keeps the loads that `start_all` starts from being sent before the last has joined them.
    pub fn together<T>(&self, priority: Priority, start_all: impl FnOnce() -> T) -> T {
        self.batcher.together(&Company { background: priority == Priority::Background, alone: None }, start_all)
    }
}

pub fn batch_limits(settings: &CloudSettings, max_items: usize) -> Limits {
    Limits { idle: settings.batch.idle, max_wait: settings.batch.max_wait, max_items }
}

pub fn lane_of(priority: Priority) -> Lane {
    if let Priority::Read(lane) = priority { lane } else { Lane::SHARED }
}

pub fn queue_full() -> CloudError {
    CloudError::new(Kind::Overloaded, "too many lookups of this client are waiting")
}

impl NodeGroups {
    /// Starts or joins a read that lands in the slot whether or not the result is awaited.
    pub(super) fn load(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        freshness: Freshness,
        priority: Priority,
    ) -> impl Future<Output = Result<Source, CloudError>> + Send + use<> {
        let (this, slot) = (self.clone(), slot.clone());
        let loading = self.fetcher.loads.get(&Some(slot.id.clone()), freshness, move |at| {
            let alone = {
                let mut state = slot.state.lock();
                state.awaited_since.get_or_insert_with(Instant::now);
                state.read_alone.then(|| slot.id.clone())
            };
            let company = Company { background: priority == Priority::Background, alone };
            let submitted = this.fetcher.batcher.submit(&company, slot.id.clone(), lane_of(priority));
            let awaited = Awaited(slot.clone());
            async move {
                let answer = submitted.map_err(|_| queue_full())?.await.map_err(|_| CloudError::no_answer())?;
                drop(awaited);
                let Answer { read, spoils_calls } = answer;
                slot.state.lock().read_alone |= spoils_calls;
                this.land(&slot, read.value, read.at).map(|_| Observed { value: Landed, at })
            }
        });
        async move { loading.await.map(|served| served.provenance.source) }
    }

    /// A call of its own that begins now, for a write to rely on.
    pub(super) async fn read_now(&self, slot: &Arc<Slot>, options: CallOptions) -> Result<Read, CloudError> {
        let at = self.shared.clock.instant();
        let found = self.provider.read_groups(std::slice::from_ref(&slot.id), options).await;
        let group = found.and_then(|mut found| found.remove(&slot.id).unwrap_or_else(|| Err(refusal::absent())));
        self.land(slot, group.map(in_order), at)
    }

    /// Keeps the result of a call that began `at`, unless a later call has already answered.
    pub(super) fn land(
        &self,
        slot: &Arc<Slot>,
        result: Result<Arc<Group>, CloudError>,
        at: Instant,
    ) -> Result<Read, CloudError> {
        let (now, age) = (self.shared.clock.now(), self.shared.clock.since(at));
        let result = result.map(|group| Read { group, at, observed_at: now - age });
        // A full lane or a deadline is its caller's own, and says nothing about the group.
        if result.as_ref().is_err_and(|error| !error.is_shared()) {
            return result;
        }
        let mut state = slot.state.lock();
        let is_gone_since = state.failure.as_ref().is_some_and(|it| it.at > at && it.value.kind == Kind::NotFound);
        if is_gone_since || state.known.as_ref().is_some_and(|known| known.read.at > at) {
            return result;
        }
        state.failure.take_if(|failure| failure.at <= at);
        let group_before = state.known.as_ref().map(|known| known.read.group.clone());
        let recent_before = state.recent.clone();
        match &result {
            Ok(read) => {
                if state.known.as_ref().is_none_or(|known| known.group.launch != read.group.launch) {
                    state.instance_type_asked = None;
                }
                // With a margin, since a write may still be judging an older read.
                state.recent.prune(read.observed_at - self.settings.timeout * 2);
                state.read_again_at.take_if(|due| *due < read.observed_at);
                state.read_alone = false;
                state.show(read.clone(), now);
            }
            Err(error) => {
                state.failure.get_or_insert_with(|| Observed { value: error.clone(), at });
                if error.kind != Kind::NotFound {
                    return result;
                }
                state.known = None;
            }
        }
        state.unsaved |=
            group_before.as_ref() != result.as_ref().ok().map(|read| &read.group) || state.recent != recent_before;
        let left = self.registry.index(slot, &mut state);
        drop(state);
        self.owners.disprove(&left, at);
        if let Some(before) = &group_before {
            self.report_read(before, result.as_ref().ok().map(|read| &*read.group));
        }
        for work in [&self.wake.saving, &self.wake.instance_types, &self.wake.launch_failures] {
            work.notify_one();
        }
        result
    }
}

/// Clouds list nodes in any order, and an entity tag should not change with it.
pub fn in_order(mut group: Group) -> Arc<Group> {
    group.nodes.sort_by(|a, b| a.id.cmp(&b.id));
    Arc::new(group)
}

struct ReadGroups {
    provider: Arc<dyn GroupProvider>,
    clock: Clock,
    attempts: u32,
    batches: Arc<Semaphore>,
}

/// Jobs whose call failed as a whole.
struct Failed {
    jobs: Jobs<ReadGroups>,
    error: Observed<CloudError>,
}

impl Executor for ReadGroups {
    type Group = Company;
    type Key = String;
    type Output = Answer;
    type Ticket = Option<OwnedSemaphorePermit>;

    async fn admit(&self, company: &Company, _: Lane) -> Result<Self::Ticket, Answer> {
        // Background work limits itself, and a group that hangs must not use up the others' room.
        if company.background || company.alone.is_some() {
            return Ok(None);
        }
        Ok(self.batches.clone().acquire_owned().await.ok())
    }

    fn budget_is_low(&self) -> bool {
        self.batches.available_permits() == 0
    }

    async fn execute(&self, _room: Self::Ticket, company: &Company, jobs: Jobs<Self>) -> Jobs<Self> {
        let priority = if company.background { Priority::Background } else { Priority::Read(lane_for(&jobs)) };
        let first_attempts = if jobs.len() == 1 { self.attempts } else { 1 };
        let Some(mut failed) = self.ask(jobs, priority, first_attempts).await else { return Vec::new() };
        let mut made = first_attempts;
        if failed.could_be_one_groups_fault() {
            match self.split(failed, priority).await {
                Some(all) => (failed, made) = (all, made + 2),
                None => return Vec::new(),
            }
        }
        if failed.error.value.is_transient() && made < self.attempts {
            let Some(again) = self.ask(failed.jobs, priority, self.attempts - made).await else { return Vec::new() };
            failed = again;
        }
        failed.answer(false);
        Vec::new()
    }
}

impl ReadGroups {
    /// Answers the jobs, unless the call fails as a whole.
    async fn ask(&self, jobs: Jobs<Self>, priority: Priority, attempts: u32) -> Option<Failed> {
        let (ids, at): (Vec<_>, _) = (jobs.iter().map(|job| job.key.clone()).collect(), self.clock.instant());
        let options = CallOptions { priority, deadline: None, attempts: Some(attempts) };
        let mut found = match self.provider.read_groups(&ids, options).await {
            Ok(found) => found,
            Err(value) => return Some(Failed { jobs, error: Observed { value, at } }),
        };
        let any_read = found.values().any(Result::is_ok);
        for job in jobs {
            let value = found.remove(&job.key).unwrap_or_else(|| Err(refusal::absent())).map(in_order);
            let spoils_calls =
                any_read && value.as_ref().is_err_and(|error| matches!(error.kind, Kind::Unavailable | Kind::TooLarge));
            job.answer(&Answer { read: Observed { value, at }, spoils_calls });
        }
        None
    }

    /// Halves the batch until the groups at fault are alone. If both first halves fail as an outage would make them,
    /// it gives the batch back whole, so an outage never costs a call per group.
    async fn split(&self, failed: Failed, priority: Priority) -> Option<Failed> {
        let (mut calls, mut any_answered) = (FuturesUnordered::new(), false);
        let (mut made, mut splittable, mut hopeless) = (0, vec![failed], Vec::<Failed>::new());
        loop {
            let is_refusal = |failed: &Failed| failed.error.value.kind != Kind::Unavailable;
            while let Some(Failed { mut jobs, .. }) =
                splittable.pop_if(|next| made < MAX_SPLIT_CALLS && (made == 0 || any_answered || is_refusal(next)))
            {
                // Shuffled, so that two bad groups do not fall into different halves every time.
                fastrand::shuffle(&mut jobs);
                let halves = [jobs.split_off(jobs.len() / 2), jobs];
                calls.extend(halves.map(|half| self.ask(half, priority, 1)));
                made += 2;
            }
            match calls.next().await {
                Some(None) => any_answered = true,
                Some(Some(half)) if half.could_be_one_groups_fault() => splittable.push(half),
                Some(Some(half)) => hopeless.push(half),
                None => break,
            }
        }
        hopeless.append(&mut splittable);
        if !any_answered && hopeless.iter().all(|failed| failed.error.value.is_transient()) {
            return hopeless.into_iter().reduce(|mut all, mut half| {
                all.jobs.append(&mut half.jobs);
                all
            });
        }
        hopeless.into_iter().for_each(|failed| failed.answer(any_answered));
        None
    }
}

impl Failed {
    fn could_be_one_groups_fault(&self) -> bool {
        self.jobs.len() > 1
            && matches!(self.error.value.kind, Kind::Unavailable | Kind::TooLarge | Kind::Rejected | Kind::NotFound)
    }

    fn answer(self, others_answered: bool) {
        let Observed { value: mut error, at } = self.error;
        // Said of several groups, it does not say which one is missing.
        if error.kind == Kind::NotFound && self.jobs.len() > 1 {
            error.kind = Kind::Rejected;
        }
        let spoils_calls = others_answered && error.is_shared() && error.kind != Kind::Throttled;
        let answer = Answer { read: Observed { value: Err(error), at }, spoils_calls };
        self.jobs.into_iter().for_each(|job| job.answer(&answer));
    }
}
