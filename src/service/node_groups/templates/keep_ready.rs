//! Keeps every part of the selected groups' templates in memory, for readers that may not wait.
//!
//! A group is checked after each read of it, and again when a part that it waits for arrives: a
//! launch names the type to look up next, and a subnet the zone.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore};

use super::lookups::{Claim, Lookups};
use super::parts::{LAUNCHES_PER_ROUND, PartKey, Parts};
use crate::cloud::CloudError;
use crate::model::node_group::{Group, GroupSelector, Launch};
use crate::service::node_groups::catalog::{Catalog, Entry, Event, Listener};
use crate::service::node_groups::context::CloudContext;

/// For each [`Queue`]. More would only wait for the budget, and time out there.
const CONCURRENT_LOOKUPS: usize = 8;

/// Kept apart, so that a thousand launches or renewals do not delay the one part that a group lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    MissingLaunch,
    MissingOther,
    Renewal,
}

/// One call's worth of parts: several launch configurations, or one part of any other kind.
struct Job {
    queue: Queue,
    claims: Vec<Claim>,
}

#[derive(Default)]
struct Unchecked {
    all: bool,
    ids: HashSet<String>,
}

pub struct Keeper {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    parts: Arc<Parts>,
    selectors: RwLock<Vec<Arc<GroupSelector>>>,
    lookups: Mutex<Lookups>,
    unchecked: Mutex<Unchecked>,
    /// By [`Queue`].
    slots: [Semaphore; 3],
    wake: Notify,
}

impl Keeper {
    pub fn new(context: &Arc<CloudContext>, catalog: &Arc<Catalog>, parts: &Arc<Parts>) -> Arc<Self> {
        catalog.registry.subscribe(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            parts: parts.clone(),
            selectors: RwLock::default(),
            lookups: Mutex::default(),
            unchecked: Mutex::default(),
            slots: std::array::from_fn(|_| Semaphore::new(CONCURRENT_LOOKUPS)),
            wake: Notify::new(),
        })
    }

    pub fn start(self: &Arc<Self>) {
        self.context.supervise("node templates", self, Self::keep_looking_up);
    }

    pub fn select(&self, selectors: Vec<Arc<GroupSelector>>) {
        *self.selectors.write() = selectors;
        self.check_all();
    }

    pub fn failure(&self, key: &PartKey) -> Option<CloudError> {
        self.lookups.lock().failure(key).map(|failure| failure.value.clone())
    }

    /// The launches that are looked up here, and so need no other prefetching.
    pub fn launches(&self) -> HashSet<Launch> {
        let members = self.catalog.registry.members();
        let groups = members.iter().filter_map(|entry| self.selected(entry));
        groups.filter_map(|group| group.first_choice().lookup().cloned()).collect()
    }

    /// Looks up parts that were just invalidated, even if they have failed lately.
    pub fn look_up_again(&self, keys: &[PartKey]) {
        let mut lookups = self.lookups.lock();
        keys.iter().for_each(|key| lookups.forget(key));
        drop(lookups);
        // Any group may share them.
        self.check_all();
    }

    pub fn look_up_all_again(&self) {
        self.lookups.lock().forget_all();
        self.check_all();
    }

    fn check_all(&self) {
        self.unchecked.lock().all = true;
        self.wake.notify_one();
    }

    fn check(&self, ids: impl IntoIterator<Item = String>) {
        self.unchecked.lock().ids.extend(ids);
        self.wake.notify_one();
    }

    fn selected(&self, entry: &Entry) -> Option<Arc<Group>> {
        let group = entry.group()?;
        let is_selected = self.selectors.read().iter().any(|selector| selector.matches(entry.id(), Some(&group)));
        is_selected.then_some(group)
    }

    async fn keep_looking_up(self: Arc<Self>) {
        // If this loop died, its lookups died with it.
        self.look_up_all_again();
        let mut running = FuturesUnordered::new();
        let mut round = Box::pin(self.next_round());
        loop {
            tokio::select! {
                jobs = &mut round => {
                    for job in jobs {
                        running.push(self.run(job));
                    }
                    round.set(self.next_round());
                }
                Some(()) = running.next() => {}
            }
        }
    }

    async fn next_round(&self) -> Vec<Job> {
        self.wake.notified().await;
        // Lets the rest of a batch be stored, so that its groups share calls here too.
        tokio::time::sleep(self.context.settings.batch.idle).await;
        let registry = &self.catalog.registry;
        let Unchecked { all, ids } = std::mem::take(&mut *self.unchecked.lock());
        let entries = if all { registry.members() } else { ids.iter().filter_map(|id| registry.member(id)).collect() };
        let mut jobs = Vec::new();
        for group in entries.iter().filter_map(|entry| self.selected(entry)) {
            for key in self.parts.keys_of(&group) {
                if let Some((queue, claim)) = self.claim_if_due(key, &group) {
                    add_to_jobs(&mut jobs, queue, claim);
                }
            }
        }
        jobs
    }

    fn claim_if_due(&self, key: PartKey, group: &Group) -> Option<(Queue, Claim)> {
        let queue = match (self.parts.is_due(&key), &key) {
            (Some(false), _) => return None,
            (Some(true), _) => Queue::Renewal,
            (None, PartKey::Launch(_)) => Queue::MissingLaunch,
            (None, _) => Queue::MissingOther,
        };
        let mut lookups = self.lookups.lock();
        let pause = self.context.settings.refresh / 2;
        if lookups.failure(&key).is_some_and(|failure| self.context.clock.since(failure.at) < pause) {
            return None;
        }
        Some((queue, lookups.claim(key, &group.id)?))
    }

    async fn run(&self, Job { queue, claims }: Job) {
        let _slot = self.slots[queue as usize].acquire().await;
        let at = self.context.clock.moment();
        let keys: Vec<PartKey> = claims.iter().map(|claim| claim.key.clone()).collect();
        let results = self.parts.renew(&keys).await;
        for (claim, result) in claims.into_iter().zip(results) {
            let waiting = self.lookups.lock().finish(claim, result, at);
            self.check(waiting);
        }
    }
}

fn add_to_jobs(jobs: &mut Vec<Job>, queue: Queue, claim: Claim) {
    let is_configuration = |claim: &Claim| matches!(claim.key, PartKey::Launch(Launch::Configuration(_)));
    let has_room =
        |job: &Job| job.queue == queue && job.claims.len() < LAUNCHES_PER_ROUND && is_configuration(&job.claims[0]);
    let shared = if is_configuration(&claim) { jobs.iter().rposition(has_room) } else { None };
    match shared {
        Some(index) => jobs[index].claims.push(claim),
        None => jobs.push(Job { queue, claims: vec![claim] }),
    }
}

impl Listener for Keeper {
    fn notify(&self, event: Event) {
        if let Event::Read(entry, _) | Event::JoinedOrLeft(entry) = event
            && !self.selectors.read().is_empty()
        {
            self.check([entry.id().to_owned()]);
        }
    }
}
