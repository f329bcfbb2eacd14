//! Instances by id. One record per instance serves every filter that can be evaluated here.

use std::sync::Arc;

use futures::future::{Either, try_join_all};

use super::lookup::Answer;
use super::{Instances, Presence, explain};
use crate::cloud::{CloudError, Kind};
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::batch::QueueFull;
use crate::flow::cache::{Bound, Freshness, LoadError, Observed, Provenance, Served, Source};
use crate::flow::fair_queue::Lane;
use crate::model::instance::{FilterSet, Instance, InstanceId, LocalFilters};

/// The most ids in one request.
pub const MAX_IDS: usize = 10_000;

#[derive(Clone, Debug)]
pub enum Lookup {
    Found(Arc<Instance>),
    /// It exists, and fails a filter.
    NoMatch,
    Absent,
    Malformed,
}

impl Lookup {
    pub fn found(self) -> Option<Arc<Instance>> {
        if let Self::Found(instance) = self { Some(instance) } else { None }
    }

    fn filtered(self, filters: &LocalFilters) -> Self {
        match self {
            Self::Found(instance) if !filters.matches(&instance) => Self::NoMatch,
            other => other,
        }
    }
}

impl From<Presence> for Lookup {
    fn from(presence: Presence) -> Self {
        match presence {
            Presence::Found(instance) => Self::Found(instance),
            Presence::Absent => Self::Absent,
            Presence::Malformed => Self::Malformed,
        }
    }
}

impl Instances {
    pub async fn lookup(
        self: &Arc<Self>,
        id: InstanceId,
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Served<Lookup>, Error> {
        if filters.is_empty() {
            return Ok(self.presence(id, reader).await.map_err(explain)?.map(Lookup::from));
        }
        // Boxed to keep the future of the plain lookup, which is most of all traffic, small.
        let judged = |reader| async move {
            let answers = Box::pin(self.lookup_each(&[id], filters, reader)).await.map_err(explain)?;
            answers.into_iter().next().ok_or_else(|| Error::internal("a lookup had no answer"))
        };
        match judged(reader).await? {
            // "No match" is a 404, and a 404 never rests on a stale record.
            Served { value: Lookup::NoMatch, provenance: Provenance { source: Source::Stale, .. } } => {
                judged(Reader { freshness: Freshness { allow_stale: false, ..reader.freshness }, ..reader }).await
            }
            served => Ok(served),
        }
    }

    /// One answer per id, in order, or an error if any could not be had. There is no provenance without ids.
    pub async fn lookup_all(
        self: &Arc<Self>,
        ids: &[InstanceId],
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<(Vec<Lookup>, Option<Provenance>), Error> {
        let answers = self.lookup_each(ids, filters, reader).await.map_err(explain)?;
        let provenance = answers.iter().map(|answer| answer.provenance).reduce(Provenance::and);
        Ok((answers.into_iter().map(|answer| answer.value).collect(), provenance))
    }

    pub(super) async fn lookup_each(
        self: &Arc<Self>,
        ids: &[InstanceId],
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Vec<Served<Lookup>>, CloudError> {
        let (local, remote) = filters.split();
        let presences = try_join_all(self.presences(ids, reader)).await?;
        let answers = presences.into_iter().map(|presence| presence.map(Lookup::from)).collect();
        let answers = self.apply_locally(&local, answers, reader.lane()).await?;
        if remote.is_empty() {
            return Ok(answers);
        }
        let judge = |served: Served<Lookup>| match &served.value {
            Lookup::Found(instance) => Either::Right(self.verdict(instance, &remote, reader, served.provenance)),
            _ => Either::Left(std::future::ready(Ok(served))),
        };
        let verdicts = self.batcher.together(&remote, || answers.into_iter().map(judge).collect::<Vec<_>>());
        // Again, since a verdict brings its own record, which may be newer than the one that passed.
        self.apply_locally(&local, try_join_all(verdicts).await?, reader.lane()).await
    }

    /// Turns each record that fails the filters into [`Lookup::NoMatch`].
    async fn apply_locally(
        &self,
        filters: &LocalFilters,
        answers: Vec<Served<Lookup>>,
        lane: Lane,
    ) -> Result<Vec<Served<Lookup>>, CloudError> {
        if filters.is_quick_for(answers.len()) {
            return Ok(answers.into_iter().map(|answer| answer.map(|lookup| lookup.filtered(filters))).collect());
        }
        let filters = filters.clone();
        let applying = self.matching.run(lane, move |stop| {
            let apply = |answer: Served<Lookup>| answer.map(|lookup| lookup.filtered(&filters));
            answers.into_iter().map(|answer| (!stop.is_cancelled()).then(|| apply(answer))).collect()
        });
        applying.await
    }

    /// Whatever must be loaded is queued, together, before this returns.
    pub(super) fn presences(
        self: &Arc<Self>,
        ids: &[InstanceId],
        reader: Reader,
    ) -> Vec<impl Future<Output = Result<Served<Presence>, CloudError>> + use<>> {
        self.batcher.together(&FilterSet::default(), || ids.iter().map(|id| self.presence(*id, reader)).collect())
    }

    /// From the inventory or the id's own entry, whichever is newer; else from the next batch.
    fn presence(
        self: &Arc<Self>,
        id: InstanceId,
        reader: Reader,
    ) -> impl Future<Output = Result<Served<Presence>, CloudError>> + use<> {
        let bound = self.bound_for(id, reader);
        match self.inventory_hit(id, bound).or_else(|| self.singles.hit(&id, bound)) {
            Some(hit) => Either::Left(std::future::ready(Ok(hit))),
            None => Either::Right(Box::pin(self.singles.get(&id, bound, self.load(FilterSet::default(), id, reader)))),
        }
    }

    fn bound_for(&self, id: InstanceId, reader: Reader) -> Bound {
        reader.freshness.not_before(self.changes.changed_at(id))
    }

    fn inventory_hit(&self, id: InstanceId, bound: Bound) -> Option<Served<Presence>> {
        let crawls = self.crawls.as_ref()?;
        let crawl = crawls.peek(&())?;
        let value = Presence::Found(crawl.value.inventory.get(id)?.clone());
        if self.singles.peek(&id).map(|entry| entry.at).max(bound.not_before) > Some(crawl.at) {
            return None;
        }
        let listed = Observed { value, at: crawl.at };
        match crawls.serve_if_fresh(crawl, bound) {
            Some(served) => Some(served.map(|_| listed.value)),
            None => {
                // Too old for this reader, but it can still stand in if the load fails.
                self.singles.offer(id, listed);
                None
            }
        }
    }

    fn verdict(
        self: &Arc<Self>,
        instance: &Instance,
        filters: &FilterSet,
        reader: Reader,
        existence: Provenance,
    ) -> impl Future<Output = Result<Served<Lookup>, CloudError>> + use<> {
        let key = (filters.clone(), instance.id, instance.fingerprint);
        let bound = self.bound_for(instance.id, reader);
        let verdict = self.verdicts.get(&key, bound, self.load(filters.clone(), instance.id, reader));
        async move {
            let Served { value, provenance } = verdict.await?;
            Ok(match value {
                Presence::Found(instance) => {
                    Served { value: Lookup::Found(instance), provenance: provenance.and(existence) }
                }
                Presence::Absent | Presence::Malformed => Served { value: Lookup::NoMatch, provenance },
            })
        }
    }

    /// Queues the id as soon as the cache calls it.
    fn load(
        self: &Arc<Self>,
        filters: FilterSet,
        id: InstanceId,
        reader: Reader,
    ) -> impl FnOnce(tokio::time::Instant) -> futures::future::BoxFuture<'static, Answer> + use<> {
        let instances = self.clone();
        move |_| {
            let queued = instances.batcher.submit(&filters, id, reader.lane());
            Box::pin(async move {
                let full = |QueueFull| CloudError::new(Kind::Overloaded, "this client has too many lookups waiting");
                let answer = queued.map_err(full)?.await.map_err(|_| CloudError::no_answer())??;
                match (&answer.value, filters.is_empty()) {
                    (Presence::Found(_), false) => instances.singles.offer(id, answer.clone()),
                    // This answer is kept only briefly, and the crawl's record must not come back after it.
                    (Presence::Absent | Presence::Malformed, true) => instances.contradict_crawl([id], answer.at),
                    _ => {}
                }
                Ok(answer)
            })
        }
    }
}
