//! Resolves selectors when they are due, and gives each outcome to every class that uses the selector.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt};
use tokio::task::JoinSet;

use super::watch::{Finds, Outcome, Selector};
use super::{NodeClasses, State};
use crate::cloud::CloudError;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Freshness, LoadError, Served};
use crate::model::image::{ClassName, ImageChange, NodeClass, PassedOver};
use crate::service::images::{Reading, Resolution};

const MAX_RUNNING: usize = 8;
/// Shorter than any interval after a success, so a reconcile never finds its own last result in a cache. Never stale,
/// so that a failure shows.
const RECENT: Freshness = Freshness { max_age: Some(Duration::from_secs(30)), allow_stale: false };

impl NodeClasses {
    pub(super) async fn keep_reconciled(self: Arc<Self>) {
        self.state.lock().watches.stop_all();
        let mut running = JoinSet::new();
        loop {
            let (due, next) = self.state.lock().watches.start_due(MAX_RUNNING - running.len());
            for selector in due {
                let this = self.clone();
                running.spawn(async move {
                    // The classes' conditions carry the error.
                    let _ = this.reconcile(&selector, RECENT, Priority::Background).await;
                    this.state.lock().watches.stop_running(&selector);
                });
            }
            tokio::select! {
                Some(ended) = running.join_next() => if ended.is_err() { return },
                () = self.rescheduled.notified() => {}
                Some(()) = OptionFuture::from(next.map(|next| self.shared.clock.sleep_until(next))) => {}
            }
        }
    }

    /// Reconciles those selectors of one class, or of all, whose last outcome is older than a reader accepts.
    pub(super) async fn freshen(
        &self,
        only: Option<&ClassName>,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<(), Error> {
        if freshness.max_age.is_none() {
            return Ok(());
        }
        let outdated: HashSet<Arc<Selector>> = {
            let State { classes, watches } = &*self.state.lock();
            let accepted = |outcome: &Outcome| {
                outcome.result.is_ok() && freshness.accepts(self.shared.clock.since(outcome.began) + outcome.age)
            };
            let asked = classes.iter().filter(|(name, _)| only.is_none_or(|only| only == *name));
            let selectors = asked.flat_map(|(_, entry)| &entry.selectors);
            let latest = |selector: &Selector| watches.get(selector).and_then(|watch| watch.latest.as_ref());
            selectors.filter(|selector| !latest(selector).is_some_and(accepted)).cloned().collect()
        };
        let freshness = RECENT.at_most(freshness.max_age);
        let all = futures::stream::iter(outdated).map(Ok).try_for_each_concurrent(MAX_RUNNING, |selector| async move {
            self.reconcile(&selector, freshness, priority).await
        });
        tokio::time::timeout(self.settings.timeout, all).await.unwrap_or_else(|_| Err(CloudError::no_answer().into()))
    }

    async fn reconcile(&self, selector: &Selector, freshness: Freshness, priority: Priority) -> Result<(), Error> {
        let began = self.shared.clock.instant();
        let read = self.read(selector, freshness, priority).await;
        // A reader's full lane or late turn says nothing about the class.
        let is_readers_own = |error: &Error| matches!(error.code, Code::Overloaded | Code::Timeout);
        if priority != Priority::Background && read.as_ref().is_err_and(is_readers_own) {
            return read.map(drop);
        }
        let age = read.as_ref().map_or(Duration::ZERO, |served| served.provenance.age);
        let age = age.saturating_sub(self.shared.clock.since(began));
        let result = read.as_ref().map(|served| served.value.clone()).map_err(|error| error.detail.clone());
        self.land(selector, &Outcome { began, age, result }).await;
        read.map(drop)
    }

    async fn read(
        &self,
        selector: &Selector,
        freshness: Freshness,
        priority: Priority,
    ) -> Result<Served<Finds>, Error> {
        Ok(match selector {
            Selector::Images(selector) => {
                let served =
                    self.images.resolve_with(selector, Reading { freshness, priority, reuses_empty: false }).await?;
                let read_at = self.shared.clock.now() - served.provenance.age;
                served.map(|Resolution { choice, skipped }| {
                    let passed_over = Arc::new(PassedOver::new(skipped, choice.losers));
                    Finds::Images { winners: choice.winners, passed_over, read_at }
                })
            }
            Selector::Reservations(selector) => {
                self.reservations.search(selector, Reader { freshness, priority }).await?.map(|standings| {
                    let usable = standings.iter().filter(|standing| standing.reservation.is_of_known_kind());
                    Finds::Reservations(usable.map(|standing| standing.reservation.id.clone()).collect())
                })
            }
        })
    }

    /// A status is true whether or not it can be stored, so it is published first.
    async fn land(&self, selector: &Selector, outcome: &Outcome) {
        let _turn = self.turn.lock().await;
        let (now, mut changed) = (self.shared.clock.now(), Vec::new());
        {
            let State { classes, watches } = &mut *self.state.lock();
            for name in watches.finish(selector, outcome) {
                let Some(entry) = classes.get_mut(&name) else { continue };
                let mut class = NodeClass::clone(&entry.class);
                outcome.apply(selector, &mut class.status, now);
                if let Some(change) = class.status.conclude(now) {
                    self.log_discovery(&name, change);
                }
                // A newer read alone is no reason to save the whole class.
                let read_at = std::mem::replace(&mut class.status.images_read_at, entry.class.status.images_read_at);
                entry.unsaved |= class != *entry.class;
                class.status.images_read_at = read_at;
                entry.class = Arc::new(class);
                if entry.unsaved {
                    changed.push(entry.class.clone());
                }
            }
        }
        self.landed.notify_waiters();
        self.rescheduled.notify_one();
        self.save_statuses(&changed).await;
    }

    pub(super) fn log_discovery(&self, name: &ClassName, change: &ImageChange) {
        let amis = change.amis.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(",");
        tracing::info!(cloud = self.settings.name, node_class = name.as_str(), amis, "discovered images");
    }
}
