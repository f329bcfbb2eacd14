//! The ledger's one writer, which commits its callers' changes in groups.
//!
//! Requests are decided one after another against a draft. Readers see a second book, which gets the same changes only
//! once they are on disk; if the commit fails, the draft goes back to that book. The exception is what the cloud said:
//! it is true whether or not it can be stored, so it is published anyway and stored with the next commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{Mutex, OwnedSemaphorePermit, mpsc, oneshot};

use super::refusal::explain;
use crate::error::{Code, Error, Remedy};
use crate::flow::client_limit::ClientLimit;
use crate::model::operation::IdempotencyKey;
use crate::model::reservation::{
    Availability, Book, Change, Listed, Receipt, Refusal, Request, ReservationId, ReservationQuery, Synced, Time,
};
use crate::service::Shared;
use crate::store::reservations::LedgerWrite;
use crate::store::{ReadTimes, StoreError};

const MAX_QUEUED_PER_CLIENT: usize = 4096;
const MAX_GROUP: usize = 256;
const TIDY_EVERY: Duration = Duration::from_secs(60);

/// A write that is on disk, and the reservations as it left them.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub receipt: Receipt,
    pub standings: Vec<Availability>,
}

pub struct Write {
    pub client: String,
    pub ids: Vec<ReservationId>,
    pub request: Request,
    pub key: Option<IdempotencyKey>,
}

enum Work {
    Write(Write),
    Sync { listed: Listed, found: Vec<Synced> },
    Tidy,
}

/// `None` for work that has no receipt.
type Answer = Result<Option<Recorded>, Error>;

struct Job {
    work: Work,
    answer: oneshot::Sender<Answer>,
    /// A write counts against its client until it is done, even if the caller has left.
    _permit: Option<OwnedSemaphorePermit>,
}

/// What one transaction has applied to the draft.
#[derive(Default)]
struct Drafted {
    changes: Vec<Change>,
    /// The same, without the syncs of which only the time needs storing.
    to_store: Vec<Change>,
}

pub struct Ledger {
    shared: Shared,
    published: Arc<RwLock<Book>>,
    /// `queued` bounds its writes, and the call budget its syncs.
    jobs: mpsc::UnboundedSender<Job>,
    queued: ClientLimit,
}

impl Ledger {
    pub async fn open(shared: &Shared, cloud: &str, grace: Duration) -> Result<Self, StoreError> {
        let mut book = Book::new(TimeDelta::from_std(grace).unwrap_or_default());
        let now = shared.clock.now();
        shared.store.ledger(cloud).await?.into_iter().for_each(|change| book.apply(change, now));
        let published = Arc::new(RwLock::new(book));
        let (jobs, queue) = mpsc::unbounded_channel();
        let (name, queue) = (format!("{cloud}/ledger"), Arc::new(Mutex::new(queue)));
        let (for_writer, cloud, book) = (shared.clone(), cloud.to_owned(), published.clone());
        shared.tasks.supervise(name, move || {
            let draft = book.read().clone();
            let (shared, cloud, published) = (for_writer.clone(), cloud.clone(), book.clone());
            Writer { shared, cloud, published, draft, unsaved: BTreeMap::new() }.run(queue.clone())
        });
        Ok(Self { shared: shared.clone(), published, jobs, queued: ClientLimit::new(MAX_QUEUED_PER_CLIENT) })
    }

    pub fn book(&self) -> RwLockReadGuard<'_, Book> {
        self.published.read()
    }

    pub async fn write(&self, write: Write) -> Result<Recorded, Error> {
        let full = "too many ledger writes of this client are waiting; slow down and try again";
        let permit = self.queued.try_acquire(&write.client).ok_or_else(|| Error::new(Code::Overloaded, full))?;
        let recorded = self.ask(Work::Write(write), Some(permit)).await?;
        recorded.ok_or_else(|| Error::internal("a ledger write has no receipt"))
    }

    pub async fn sync(&self, listed: Listed, found: Vec<Synced>) -> Result<(), Error> {
        self.ask(Work::Sync { listed, found }, None).await.map(drop)
    }

    async fn ask(&self, work: Work, permit: Option<OwnedSemaphorePermit>) -> Answer {
        let (answer, answered) = oneshot::channel();
        self.jobs.send(Job { work, answer, _permit: permit }).map_err(|_| interrupted())?;
        tokio::select! {
            biased;
            answer = answered => answer.unwrap_or_else(|_| Err(interrupted())),
            () = self.shared.tasks.stopping() => Err(interrupted()),
        }
    }
}

fn interrupted() -> Error {
    Error::new(Code::OutcomeUnknown, "the ledger stopped before it answered").with_remedy(Remedy::RepeatWithKey)
}

struct Writer {
    shared: Shared,
    cloud: String,
    published: Arc<RwLock<Book>>,
    draft: Book,
    /// For each reservation a `Forget` (false) and then a `Sync` (true), if they are published and not yet stored.
    unsaved: BTreeMap<(ReservationId, bool), Change>,
}

impl Writer {
    async fn run(mut self, queue: Arc<Mutex<mpsc::UnboundedReceiver<Job>>>) {
        let mut queue = queue.lock().await;
        let clock = self.shared.clock.clone();
        let mut next_tidying = clock.instant() + TIDY_EVERY;
        loop {
            let mut group = Vec::new();
            tokio::select! {
                biased;
                () = clock.sleep_until(next_tidying) => {
                    next_tidying = clock.instant() + TIDY_EVERY;
                    group.push(Job { work: Work::Tidy, answer: oneshot::channel().0, _permit: None });
                }
                1.. = queue.recv_many(&mut group, MAX_GROUP) => {}
            }
            self.commit(group).await;
        }
    }

    async fn commit(&mut self, group: Vec<Job>) {
        let mut drafted = Drafted::default();
        let answers = match self.try_commit(&group, &mut drafted).await {
            Ok(answers) => {
                self.unsaved.clear();
                let (now, mut published) = (self.shared.clock.now(), self.published.write());
                drafted.changes.into_iter().for_each(|change| published.apply(change, now));
                answers
            }
            Err(cause) => {
                let touched: BTreeSet<_> = drafted.changes.iter().map(Change::reservation).collect();
                self.draft.revert(touched, &self.published.read());
                let error = Error::from(cause);
                let answer = |job: &Job| match &job.work {
                    Work::Sync { listed, found } => self.publish_unsaved(listed, found).map_err(explain),
                    Work::Write(_) | Work::Tidy => Err(error.clone()),
                };
                group.iter().map(answer).collect()
            }
        };
        for (job, answer) in group.into_iter().zip(answers) {
            let _ = job.answer.send(answer);
        }
    }

    /// `drafted` gets whatever was applied to the draft, also when this fails.
    async fn try_commit(&mut self, group: &[Job], drafted: &mut Drafted) -> Result<Vec<Answer>, StoreError> {
        let cloud = self.cloud.clone();
        let mut transaction = self.shared.store.write_ledger(&cloud).await?;
        transaction.record(&self.unsaved.values().cloned().collect::<Vec<_>>()).await?;
        let mut answers = Vec::with_capacity(group.len());
        for Job { work, .. } in group {
            let now = self.shared.clock.now();
            answers.push(match work {
                Work::Write(write) => match self.decide(write, &mut transaction, drafted).await {
                    Ok(decided) => decided.map(Some).map_err(explain),
                    Err(refused @ (StoreError::KeyReused | StoreError::TooManyKeys)) => Err(refused.into()),
                    Err(failure) => return Err(failure),
                },
                Work::Sync { listed, found } => match self.decide_sync(listed, found, now) {
                    Ok(decided) => {
                        match listed.query {
                            ReservationQuery::All => {
                                transaction.save_sync_times(&self.draft_full_sync(decided, now, drafted)).await?;
                            }
                            _ => self.draft(decided, now, drafted),
                        }
                        if !matches!(listed.query, ReservationQuery::Id(_)) {
                            transaction.keep_listing(listed).await?;
                        }
                        Ok(None)
                    }
                    Err(refusal) => Err(explain(refusal)),
                },
                Work::Tidy => {
                    self.draft.drop_lapsed(now);
                    self.published.write().drop_lapsed(now);
                    self.draft(self.draft.decide_tidying(now), now, drafted);
                    transaction.tidy(now, now - super::SERVED_FOR).await?;
                    Ok(None)
                }
            });
        }
        transaction.record(&drafted.to_store).await?;
        transaction.commit().await?;
        Ok(answers)
    }

    async fn decide(
        &mut self,
        Write { client, ids, request, key }: &Write,
        transaction: &mut LedgerWrite<'_>,
        drafted: &mut Drafted,
    ) -> Result<Result<Recorded, Refusal>, StoreError> {
        let recalled = transaction.recall(key.as_ref()).await?;
        let now = self.shared.clock.now();
        let receipt = match (recalled, &ids[..]) {
            (Some(Receipt::Claimed(claim)), [id]) => Receipt::Claimed(self.draft.claim_now(id, claim, now)),
            (Some(receipt), _) => receipt,
            (None, _) => match self.draft.decide(client, ids, request, now) {
                Ok((decided, receipt)) => {
                    transaction.remember(key.as_ref(), &receipt).await?;
                    self.draft(decided, now, drafted);
                    receipt
                }
                Err(refusal) => return Ok(Err(refusal)),
            },
        };
        let standing = |id| self.draft.standing(id, now).ok_or_else(|| Refusal::UnknownReservation(id.clone()));
        Ok(ids.iter().map(standing).collect::<Result<_, _>>().map(|standings| Recorded { receipt, standings }))
    }

    fn decide_sync(&self, listed: &Listed, found: &[Synced], now: Time) -> Result<Vec<Change>, Refusal> {
        // A listing may lag behind a new reservation, so only an answer about the id itself proves that it is gone.
        let unknown = match &listed.query {
            ReservationQuery::Id(id) if found.is_empty() => Some(id),
            _ => None,
        };
        self.draft.decide_sync(found.to_vec(), unknown, listed.at, now)
    }

    fn draft(&mut self, decided: Vec<Change>, now: Time, drafted: &mut Drafted) {
        drafted.to_store.extend_from_slice(&decided);
        self.apply(decided, now, drafted);
    }

    /// Stores only the reservations that changed. Returns the times of all, which must go in the same transaction.
    fn draft_full_sync(&mut self, decided: Vec<Change>, now: Time, drafted: &mut Drafted) -> ReadTimes {
        drafted.to_store.extend(decided.iter().filter(|change| !self.draft.is_only_newer(change)).cloned());
        self.apply(decided, now, drafted);
        let mut times = ReadTimes::default();
        self.draft.syncs().for_each(|synced| times.add(synced.reservation.id.as_str(), synced.at));
        times
    }

    fn apply(&mut self, decided: Vec<Change>, now: Time, drafted: &mut Drafted) {
        for change in decided {
            drafted.changes.push(change.clone());
            self.draft.apply(change, now);
        }
    }

    fn publish_unsaved(&mut self, listed: &Listed, found: &[Synced]) -> Result<Option<Recorded>, Refusal> {
        let now = self.shared.clock.now();
        for change in self.decide_sync(listed, found, now)? {
            self.draft.apply(change.clone(), now);
            self.published.write().apply(change.clone(), now);
            let id = change.reservation().clone();
            self.unsaved.remove(&(id.clone(), true));
            self.unsaved.insert((id, matches!(change, Change::Sync(_))), change);
        }
        Ok(None)
    }
}
