//! The durable ledger of one cloud. Anyone may read it, and one writer makes every change.

mod audit;
mod pending;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{Mutex, OwnedSemaphorePermit, mpsc, oneshot};

use self::writer::Writer;
use crate::error::{Code, Error, Remedy};
use crate::flow::client_limit::ClientLimit;
use crate::model::operation::IdempotencyKey;
use crate::model::reservation::{
    Availability, LedgerError, LedgerState, Receipt, Request, ReservationId, ReservationListing, Synced,
};
use crate::service::Shared;
use crate::store::StoreError;
use crate::tasks::Tasks;

const MAX_QUEUED_PER_CLIENT: usize = 4096;

pub struct Write {
    pub client: String,
    pub ids: Vec<ReservationId>,
    pub request: Request,
    pub key: Option<IdempotencyKey>,
}

/// A write that is on disk, and the reservations as it left them.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub receipt: Receipt,
    pub availabilities: Vec<Availability>,
}

enum Work {
    Write(Write),
    Sync { listing: ReservationListing, found: Vec<Synced> },
    Prune,
}

/// `None` for work that has no receipt.
type JobResult = Result<Option<Recorded>, Error>;

struct Job {
    work: Work,
    done: oneshot::Sender<JobResult>,
    /// A write counts against its client until it is done, even if the caller has left.
    _permit: Option<OwnedSemaphorePermit>,
}

impl Job {
    fn key(&self) -> Option<&IdempotencyKey> {
        match &self.work {
            Work::Write(write) => write.key.as_ref(),
            Work::Sync { .. } | Work::Prune => None,
        }
    }
}

pub struct Ledger {
    tasks: Tasks,
    published: Arc<RwLock<LedgerState>>,
    /// `queued_writes` bounds its writes, and the call budget its syncs.
    jobs: mpsc::UnboundedSender<Job>,
    queued_writes: ClientLimit,
}

impl Ledger {
    pub async fn open(shared: &Shared, cloud: &str, grace: Duration) -> Result<Self, StoreError> {
        let rows = shared.store.ledger(cloud).await?;
        let grace = TimeDelta::from_std(grace).unwrap_or_default();
        let published = Arc::new(RwLock::new(LedgerState::restore(grace, rows, shared.clock.now())));

        let (jobs, queue) = mpsc::unbounded_channel();
        // Shared, so that a writer that is restarted takes over the queue.
        let queue = Arc::new(Mutex::new(queue));
        let start_writer = {
            let shared = shared.clone();
            let cloud = cloud.to_owned();
            let published = published.clone();
            move || Writer::new(&shared, &cloud, published.clone()).run(queue.clone())
        };
        shared.tasks.supervise(format!("{cloud}/ledger"), start_writer);
        let queued_writes = ClientLimit::new(MAX_QUEUED_PER_CLIENT);
        Ok(Self { tasks: shared.tasks.clone(), published, jobs, queued_writes })
    }

    pub fn read(&self) -> RwLockReadGuard<'_, LedgerState> {
        self.published.read()
    }

    pub async fn write(&self, write: Write) -> Result<Recorded, Error> {
        let full = "too many ledger writes of this client are waiting; slow down and try again";
        let permit = self.queued_writes.try_acquire(&write.client).ok_or_else(|| Error::new(Code::Overloaded, full))?;
        let recorded = self.submit(Work::Write(write), Some(permit)).await?;
        recorded.ok_or_else(|| Error::internal("a ledger write has no receipt"))
    }

    pub async fn sync(&self, listing: ReservationListing, found: Vec<Synced>) -> Result<(), Error> {
        self.submit(Work::Sync { listing, found }, None).await.map(drop)
    }

    async fn submit(&self, work: Work, permit: Option<OwnedSemaphorePermit>) -> JobResult {
        let (done, result) = oneshot::channel();
        self.jobs.send(Job { work, done, _permit: permit }).map_err(|_| interrupted())?;
        tokio::select! {
            biased;
            result = result => result.unwrap_or_else(|_| Err(interrupted())),
            () = self.tasks.stopping() => Err(interrupted()),
        }
    }
}

fn interrupted() -> Error {
    Error::new(Code::OutcomeUnknown, "the ledger stopped before it answered").with_remedy(Remedy::RepeatWithKey)
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        let code = match error {
            LedgerError::UnknownReservation(_) | LedgerError::UnknownClaim(_) => Code::NotFound,
            LedgerError::Insufficient { .. } => Code::InsufficientCapacity,
            LedgerError::AboveTotal { .. } => Code::InvalidRequest,
            LedgerError::TooManyEntries { .. } => Code::Overloaded,
            LedgerError::TooManyReservations => Code::Unsupported,
            LedgerError::Precondition(failed) => return failed.into(),
        };
        Self::new(code, error.to_string())
    }
}
