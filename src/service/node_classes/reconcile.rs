//! Resolves selectors when they are due, and gives each outcome to every class that uses the
//! selector.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;

use super::NodeClasses;
use super::selector::{Outcome, Resolved, Selector};
use crate::cloud::CloudError;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Freshness, LoadError, Served};
use crate::model::image::{ClassName, PassedOver};
use crate::service::images::{EmptyResults, Resolution};

const MAX_RUNNING: usize = 8;
/// Shorter than any interval after a success, so a reconcile never finds its own last result in a
/// cache. Never stale, so that a failure shows in the conditions, where the last good result stands
/// in.
const RECENT: Freshness = Freshness { max_age: Some(Duration::from_secs(30)), allow_stale: false };

impl NodeClasses {
    pub(super) async fn keep_reconciled(self: Arc<Self>) {
        self.registry.lock().watches_mut().stop_all();
        let mut running = JoinSet::new();
        loop {
            let (due, next_due) = self.registry.lock().watches_mut().start_due(MAX_RUNNING - running.len());
            for selector in due {
                let this = self.clone();
                running.spawn(async move {
                    // The classes' conditions carry the error.
                    let _ = this.reconcile(&selector, Reader::background(RECENT)).await;
                    this.registry.lock().watches_mut().stop_running(&selector);
                });
            }
            let next_due = OptionFuture::from(next_due.map(|due| self.shared.clock.sleep_until(due)));
            tokio::select! {
                // After a panic its selector would count as running for ever, so the loop starts
                // over.
                Some(ended) = running.join_next() => if ended.is_err() { return },
                () = self.rescheduled.notified() => {}
                Some(()) = next_due => {}
            }
        }
    }

    /// Reconciles those selectors of one class, or of all, whose last outcome is too old for the
    /// reader.
    pub(super) async fn reconcile_outdated(&self, only: Option<&ClassName>, reader: Reader) -> Result<(), Error> {
        if reader.freshness.max_age.is_none() {
            return Ok(());
        }
        let outdated = self.registry.lock().outdated(only, reader.freshness);
        let reader = recent(reader);
        let reconcile = |selector: Arc<Selector>| async move { self.reconcile(&selector, reader).await };
        let all = stream::iter(outdated).map(Ok).try_for_each_concurrent(MAX_RUNNING, reconcile);
        tokio::time::timeout(self.settings.timeout, all).await.map_err(|_| CloudError::no_answer())?
    }

    /// What a reconcile would find, for one reader alone.
    pub(super) async fn preview(&self, selector: &Selector, reader: Reader) -> Result<Outcome, Error> {
        self.outcome(selector, recent(reader), EmptyResults::Reuse).await
    }

    async fn reconcile(&self, selector: &Selector, reader: Reader) -> Result<(), Error> {
        let outcome = self.outcome(selector, reader, EmptyResults::Recheck).await?;
        self.publish(selector, &outcome).await;
        outcome.result.map(drop)
    }

    async fn outcome(&self, selector: &Selector, reader: Reader, empty: EmptyResults) -> Result<Outcome, Error> {
        let clock = &self.shared.clock;
        let began = clock.moment();
        Ok(match self.resolve(selector, reader, empty).await {
            Ok(Served { value, provenance }) => {
                Outcome { began, age: provenance.age.saturating_sub(clock.since(began)), result: Ok(value) }
            }
            Err(error) => {
                // A client's full queue or missed deadline says nothing about the class.
                if reader.priority != Priority::Background && matches!(error.code, Code::Overloaded | Code::Timeout) {
                    return Err(error);
                }
                Outcome { began, age: Duration::ZERO, result: Err(error) }
            }
        })
    }

    async fn resolve(
        &self,
        selector: &Selector,
        reader: Reader,
        empty: EmptyResults,
    ) -> Result<Served<Resolved>, Error> {
        match selector {
            Selector::Images(selector) => {
                let served = self.images.resolve_with(selector, reader, empty).await?;
                let read_at = self.shared.clock.now() - served.provenance.age;
                Ok(served.map(|Resolution { choice, skipped, term_problems }| {
                    let passed_over = Arc::new(PassedOver::new(skipped, term_problems, choice.losers));
                    Resolved::Images { winners: choice.winners, passed_over, read_at }
                }))
            }
            Selector::Reservations(selector) => {
                let served = self.reservations.search(selector, reader).await?;
                Ok(served.map(|found| {
                    let usable = found.iter().map(|found| &found.reservation).filter(|one| one.is_of_known_kind());
                    Resolved::Reservations(usable.map(|reservation| reservation.id.clone()).collect())
                }))
            }
        }
    }

    /// A status is true whether or not it can be stored, so it is published first.
    async fn publish(&self, selector: &Selector, outcome: &Outcome) {
        let _turn = self.write_turn.lock().await;
        let applied = self.registry.lock().apply(selector, outcome, self.shared.clock.now());
        for (name, change) in &applied.image_changes {
            self.log_image_change(name, change);
        }
        self.reconciled.notify_waiters();
        self.rescheduled.notify_one();
        self.save_statuses(&applied.unsaved).await;
    }
}

fn recent(reader: Reader) -> Reader {
    reader.with_freshness(RECENT.at_most(reader.freshness.max_age))
}
