//! Instances by id. One record per instance serves every filter that can be evaluated here.

use std::sync::Arc;

use futures::future::{Either, try_join_all};

use super::lookup::Answer;
use super::{Instances, Presence, Reader, explain};
use crate::batch::QueueFull;
use crate::cache::{Freshness, LoadError, Observed, Provenance, Served, Source};
use crate::cloud::{CloudError, Kind};
use crate::model::instance::{FilterSet, Instance, InstanceId};
use crate::service::Error;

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
    pub async fn lookup(&self, id: InstanceId, filters: &FilterSet, reader: Reader) -> Result<Served<Lookup>, Error> {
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
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<(Vec<Lookup>, Option<Provenance>), Error> {
        let answers = self.lookup_each(ids, filters, reader).await.map_err(explain)?;
        let provenance = answers.iter().map(|answer| answer.provenance).reduce(Provenance::and);
        Ok((answers.into_iter().map(|answer| answer.value).collect(), provenance))
    }

    async fn lookup_each(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        reader: Reader,
    ) -> Result<Vec<Served<Lookup>>, CloudError> {
        let (local, remote) = filters.split();
        let fails = |presence: &Presence| matches!(presence, Presence::Found(instance) if !local.matches(instance));
        let plain = FilterSet::default();
        let presences =
            self.batcher.together(&plain, || ids.iter().map(|id| self.presence(*id, reader)).collect::<Vec<_>>());
        let presences = try_join_all(presences).await?;

        let judge = |served: Served<Presence>| match &served.value {
            presence if fails(presence) => Either::Left(std::future::ready(Ok(served.map(|_| Lookup::NoMatch)))),
            Presence::Found(instance) if !remote.is_empty() => {
                Either::Right(self.verdict(instance, &remote, reader, served.provenance))
            }
            _ => Either::Left(std::future::ready(Ok(served.map(Lookup::from)))),
        };
        try_join_all(self.batcher.together(&remote, || presences.into_iter().map(judge).collect::<Vec<_>>())).await
    }

    /// From the inventory or the id's own entry, whichever is newer; else from the next batch.
    fn presence(
        &self,
        id: InstanceId,
        reader: Reader,
    ) -> impl Future<Output = Result<Served<Presence>, CloudError>> + use<> {
        let hit = self.inventory_hit(id, reader.freshness).or_else(|| self.singles.hit(&id, reader.freshness));
        match hit {
            Some(hit) => Either::Left(std::future::ready(Ok(hit))),
            None => Either::Right(Box::pin(self.singles.get(
                &id,
                reader.freshness,
                self.load(FilterSet::default(), id, reader),
            ))),
        }
    }

    fn inventory_hit(&self, id: InstanceId, freshness: Freshness) -> Option<Served<Presence>> {
        let cache = self.inventory.as_ref()?;
        let crawl = cache.peek(&())?;
        let value = Presence::Found(crawl.value.inventory.get(id)?.clone());
        let learnt = self.singles.peek(&id).map(|entry| entry.at).max(self.disproved.read().get(&id).copied());
        if learnt.is_some_and(|at| at > crawl.at) {
            return None;
        }
        let listed = Observed { value, at: crawl.at };
        match cache.serve_if_fresh(crawl, freshness) {
            Some(served) => Some(served.map(|_| listed.value)),
            None => {
                // Too old for this reader, but it can still stand in if the load fails.
                self.singles.offer(id, listed);
                None
            }
        }
    }

    fn verdict(
        &self,
        instance: &Instance,
        filters: &FilterSet,
        reader: Reader,
        existence: Provenance,
    ) -> impl Future<Output = Result<Served<Lookup>, CloudError>> + use<> {
        let key = (filters.clone(), instance.id, instance.fingerprint);
        let verdict = self.verdicts.get(&key, reader.freshness, self.load(filters.clone(), instance.id, reader));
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
        &self,
        filters: FilterSet,
        id: InstanceId,
        reader: Reader,
    ) -> impl FnOnce(tokio::time::Instant) -> futures::future::BoxFuture<'static, Answer> + use<> {
        let batcher = self.batcher.clone();
        move |_| {
            let queued = batcher.submit(&filters, id, reader.lane);
            Box::pin(async move {
                let full = |QueueFull| CloudError::new(Kind::Overloaded, "this client has too many lookups waiting");
                queued.map_err(full)?.await.map_err(|_| CloudError::no_answer())?
            })
        }
    }
}
