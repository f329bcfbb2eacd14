//! The ledger's one writer, which commits its callers' changes in groups.
//!
//! Requests are decided one after another against a draft. Readers see the published state, which
//! gets the same changes only once they are on disk. If the commit fails, the draft is reverted.
//!
//! The exception is what the cloud said. It is true whether or not it can be stored, so it is
//! published anyway, and stored with the next commit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::pending::{Draft, Unsaved};
use super::{Job, JobResult, Recorded, Work, Write, audit};
use crate::clock::Clock;
use crate::error::Error;
use crate::model::audit::Origin;
use crate::model::reservation::{
    Change, LedgerError, LedgerState, Receipt, ReservationListing, ReservationQuery, Synced, Time,
};
use crate::service::Shared;
use crate::service::reservations::MAX_STALE_AGE;
use crate::store::reservations::LedgerWrite;
use crate::store::{Store, StoreError};

const MAX_JOBS_PER_COMMIT: usize = 256;
const PRUNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Writer {
    store: Store,
    clock: Clock,
    cloud: String,
    published: Arc<RwLock<LedgerState>>,
    draft: Draft,
    unsaved: Unsaved,
}

impl Writer {
    pub fn new(shared: &Shared, cloud: &str, published: Arc<RwLock<LedgerState>>) -> Self {
        let draft = Draft::new(published.read().clone());
        Self {
            store: shared.store.clone(),
            clock: shared.clock.clone(),
            cloud: cloud.to_owned(),
            published,
            draft,
            unsaved: Unsaved::default(),
        }
    }

    pub(super) async fn run(mut self, queue: Arc<Mutex<mpsc::UnboundedReceiver<Job>>>) {
        let mut queue = queue.lock().await;
        let mut next_pruning = self.clock.moment() + PRUNING_INTERVAL;
        loop {
            let mut jobs = Vec::new();
            tokio::select! {
                biased;
                () = self.clock.sleep_until(next_pruning) => {
                    next_pruning = self.clock.moment() + PRUNING_INTERVAL;
                    jobs.push(Job { work: Work::Prune, done: oneshot::channel().0, _permit: None });
                }
                1.. = queue.recv_many(&mut jobs, MAX_JOBS_PER_COMMIT) => {}
            }
            self.commit(jobs).await;
        }
    }

    async fn commit(&mut self, jobs: Vec<Job>) {
        let committed = self.try_commit(&jobs).await;
        let changes = self.draft.take_applied();
        let results = match committed {
            Ok(results) => {
                self.unsaved = Unsaved::default();
                self.publish(changes);
                results
            }
            Err(cause) => {
                let touched: BTreeSet<_> = changes.iter().map(Change::reservation).collect();
                self.draft.state_mut().revert(touched, &self.published.read());
                let error = Error::from(cause);
                let without_store = |job: &Job| match &job.work {
                    Work::Sync { listing, found } => self.publish_unsaved(listing, found),
                    Work::Write(_) | Work::Prune => Err(error.clone()),
                };
                jobs.iter().map(without_store).collect()
            }
        };
        for (job, result) in jobs.into_iter().zip(results) {
            let _ = job.done.send(result);
        }
    }

    /// A job that is refused has an error of its own. A failure of the database fails them all.
    async fn try_commit(&mut self, jobs: &[Job]) -> Result<Vec<JobResult>, StoreError> {
        let cloud = self.cloud.clone();
        let keys: Vec<_> = jobs.iter().filter_map(Job::key).collect();
        let mut transaction = self.store.write_ledger(&cloud, &keys).await?;
        transaction.record(&self.unsaved.changes()).await?;
        let mut results = Vec::with_capacity(jobs.len());
        for job in jobs {
            let result = match &job.work {
                Work::Write(write) => match self.write(write, &mut transaction) {
                    Err(refused @ (StoreError::KeyReused | StoreError::TooManyKeys)) => Err(refused.into()),
                    result => result?,
                },
                Work::Sync { listing, found } => self.sync(listing, found, &mut transaction).await?,
                Work::Prune => self.prune(&mut transaction).await?,
            };
            results.push(result);
        }
        transaction.record(self.draft.to_store()).await?;
        transaction.commit().await?;
        Ok(results)
    }

    fn write(&mut self, write: &Write, transaction: &mut LedgerWrite<'_>) -> Result<JobResult, StoreError> {
        let Write { client, ids, request, key } = write;
        let recalled = transaction.recall(key.as_ref())?;
        let now = self.clock.now();
        let receipt = match (recalled, &ids[..]) {
            (Some(Receipt::Claimed(claim)), [id]) => Receipt::Claimed(self.draft.state().current_claim(id, claim, now)),
            (Some(receipt), _) => receipt,
            (None, _) => match self.draft.state().decide(client, ids, request, now) {
                Ok((changes, receipt)) => {
                    transaction.remember(key.as_ref(), &receipt)?;
                    let origin = Origin { client, cloud: &self.cloud, at: now };
                    transaction.audit(audit::entries(origin, request, &changes, self.draft.state()));
                    self.draft.apply(changes, now);
                    receipt
                }
                Err(refused) => return Ok(Err(refused.into())),
            },
        };
        let mut availabilities = Vec::new();
        for id in ids {
            match self.draft.state().availability(id, now) {
                Some(availability) => availabilities.push(availability),
                None => return Ok(Err(LedgerError::UnknownReservation(id.clone()).into())),
            }
        }
        Ok(Ok(Some(Recorded { receipt, availabilities })))
    }

    async fn sync(
        &mut self,
        listing: &ReservationListing,
        found: &[Synced],
        transaction: &mut LedgerWrite<'_>,
    ) -> Result<JobResult, StoreError> {
        let now = self.clock.now();
        let changes = match self.decide_sync(listing, found, now) {
            Ok(changes) => changes,
            Err(refused) => return Ok(Err(refused.into())),
        };
        match listing.query {
            ReservationQuery::Id(_) => self.draft.apply(changes, now),
            ReservationQuery::Matching { .. } => {
                self.draft.apply(changes, now);
                transaction.keep_listing(listing).await?;
            }
            ReservationQuery::All => {
                transaction.save_sync_times(&self.draft.apply_full_sync(changes, now)).await?;
                transaction.keep_listing(listing).await?;
            }
        }
        Ok(Ok(None))
    }

    async fn prune(&mut self, transaction: &mut LedgerWrite<'_>) -> Result<JobResult, StoreError> {
        let now = self.clock.now();
        self.draft.state_mut().drop_expired(now);
        self.published.write().drop_expired(now);
        self.draft.apply(self.draft.state().decide_pruning(now), now);
        transaction.prune(now, now - MAX_STALE_AGE).await?;
        Ok(Ok(None))
    }

    fn decide_sync(
        &self,
        listing: &ReservationListing,
        found: &[Synced],
        now: Time,
    ) -> Result<Vec<Change>, LedgerError> {
        // A listing may lag behind a new reservation, so only a reply about the id itself proves it
        // gone.
        let unknown = match &listing.query {
            ReservationQuery::Id(id) if found.is_empty() => Some(id),
            _ => None,
        };
        self.draft.state().decide_sync(found.to_vec(), unknown, listing.at, now)
    }

    fn publish(&self, changes: Vec<Change>) {
        let now = self.clock.now();
        let mut published = self.published.write();
        for change in changes {
            published.apply(change, now);
        }
    }

    fn publish_unsaved(&mut self, listing: &ReservationListing, found: &[Synced]) -> JobResult {
        let now = self.clock.now();
        let changes = self.decide_sync(listing, found, now)?;
        for change in &changes {
            self.draft.state_mut().apply(change.clone(), now);
            self.unsaved.add(change.clone());
        }
        self.publish(changes);
        Ok(None)
    }
}
