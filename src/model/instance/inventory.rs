//! Every instance of a cloud at one time, indexed so that a selective filter costs only what it
//! selects.

use std::borrow::Borrow;
use std::sync::Arc;

use super::carried_index::{Candidates, CarriedIndex};
use super::record::prefetched;
use super::{Instance, InstanceId, Listing, LocalFilters};

pub struct Inventory {
    pub all: Arc<Listing>,
    /// Without the hidden instances.
    shown: Arc<Listing>,
    index: CarriedIndex,
}

impl Inventory {
    /// Does all the work that a first reader would otherwise do on a connection's thread.
    pub fn new(all: Arc<Listing>, earlier: Option<&Self>) -> Self {
        let hidden = all.instances().iter().filter(|instance| instance.hidden);
        let shown = all.replacing(hidden.map(|instance| (instance.id, None)).collect());
        all.prepare_lookups();
        all.prepare();
        shown.prepare();
        let index = earlier.map_or_else(|| CarriedIndex::new(&all), |it| it.index.carried_over(&it.all, &all));
        Self { all, shown, index }
    }

    pub fn get(&self, id: InstanceId) -> Option<&Arc<Instance>> {
        self.all.get(id)
    }

    /// `None` unless selecting is quick enough to do between other requests.
    pub fn select_if_quick(&self, filters: &LocalFilters) -> Option<Arc<Listing>> {
        let candidates = self.candidates(filters).map_or(self.all.instances().len(), |buckets| size(&buckets));
        if filters.is_quick_for(candidates) { self.select(filters, || false) } else { None }
    }

    /// `None` if `must_stop`, which is asked every few instances, ever says so.
    pub fn select(&self, filters: &LocalFilters, must_stop: impl Fn() -> bool) -> Option<Arc<Listing>> {
        if filters.conditions.is_empty() {
            return Some(if filters.includes_managed { self.all.clone() } else { self.shown.clone() });
        }
        let instances = self.all.instances();
        let Some(buckets) = self.candidates(filters) else { return select_among(instances, filters, must_stop) };
        let mut positions = Vec::from_iter(buckets.into_iter().flat_map(Candidates::positions));
        positions.sort_unstable();
        positions.dedup();
        select_among(&Vec::from_iter(positions.into_iter().map(|position| &instances[position])), filters, must_stop)
    }

    /// The buckets of the most selective filter without wildcards, unless testing every instance is as quick.
    fn candidates(&self, filters: &LocalFilters) -> Option<Vec<Candidates<'_>>> {
        let indexed = filters.conditions.iter().filter_map(|condition| {
            let entries = condition.literals()?.into_iter().map(|value| format!("{}{value}", condition.prefix));
            Some(entries.flat_map(|entry| self.index.candidates(entry)).collect::<Vec<_>>())
        });
        indexed.min_by_key(|buckets| size(buckets)).filter(|buckets| size(buckets) < self.all.instances().len() / 2)
    }
}

fn select_among<Record: Borrow<Arc<Instance>>>(
    records: &[Record],
    filters: &LocalFilters,
    must_stop: impl Fn() -> bool,
) -> Option<Arc<Listing>> {
    let mut selected = Vec::new();
    for few in prefetched(records) {
        if must_stop() {
            return None;
        }
        selected.extend(few.iter().map(Record::borrow).filter(|instance| filters.lists(instance)).cloned());
    }
    Some(Listing::new(selected))
}

fn size(buckets: &[Candidates]) -> usize {
    buckets.iter().map(|bucket| bucket.size()).sum()
}
