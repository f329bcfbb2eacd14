//! The latest that is known of each instance, and the rules for when another read overrules it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::inbox::{Crawled, Sighting};
use crate::clock::Moment;
use crate::model::instance::InstanceId;

/// Past this many, a read that shows nothing new is forgotten. It would only have narrowed the time of a later change.
const MAX_CONFIRMATIONS: usize = 50_000;

#[derive(Clone)]
pub struct Known {
    pub crawl: Crawled,
    /// What other reads have shown since.
    newer: NewerReads,
    lag_window: Duration,
}

pub type NewerReads = HashMap<InstanceId, Newer>;

#[derive(Clone)]
pub struct Newer {
    sighting: Sighting,
    /// What a change replaced, and when that change was seen.
    replaced: Option<(Sighting, Moment)>,
}

/// A record that differs from the one before it.
pub struct Update {
    /// `None` in a first crawl, which shows no change.
    pub old: Option<Sighting>,
    pub new: Sighting,
}

impl Known {
    pub fn new(crawl: Crawled, lag_window: Duration) -> Self {
        Self { crawl, newer: HashMap::new(), lag_window }
    }

    /// When the oldest read that it rests on began.
    pub fn as_of(&self) -> Moment {
        self.newer.values().map(|newer| newer.sighting.read.began).fold(self.crawl.read.began, Moment::min)
    }

    pub fn read_at(&self, id: InstanceId) -> Moment {
        self.newer.get(&id).map_or(self.crawl.read.began, |newer| newer.sighting.read.began)
    }

    /// What these reads change, and what to [`Self::remember`] once that is saved.
    pub fn compare(&self, sightings: Vec<Sighting>, most: usize) -> (Vec<Update>, NewerReads) {
        let mut updates = Vec::new();
        let mut accepted = NewerReads::new();
        for new in sightings {
            let id = new.id;
            let newer = accepted.get(&id).or(self.newer.get(&id));
            let Newer { sighting: old, mut replaced } =
                newer.cloned().unwrap_or_else(|| Newer { sighting: self.crawl.sighting(id), replaced: None });
            let has_changed = differs(&old, &new);
            let room = if has_changed { most } else { MAX_CONFIRMATIONS };
            let is_worth_keeping = (has_changed || new.record.is_some()) && self.newer.len() + accepted.len() < room;
            if !(newer.is_some() || is_worth_keeping) || !self.overrules(&new, &old, replaced.as_ref()) {
                continue;
            }
            if has_changed {
                replaced = Some((old.clone(), new.read.ended));
                updates.push(Update { old: Some(old), new: new.clone() });
            }
            accepted.insert(id, Newer { sighting: new, replaced });
        }
        (updates, accepted)
    }

    pub fn remember(&mut self, accepted: NewerReads) {
        self.newer.extend(accepted);
    }

    /// What is known once `crawl` has been recorded.
    pub fn after(&self, crawl: Crawled) -> Self {
        let outlasting = |newer: &Newer| {
            let sighting = crawl.sighting(newer.sighting.id);
            if !self.overrules(&sighting, &newer.sighting, newer.replaced.as_ref()) {
                return Some(newer.clone());
            }
            let may_relapse = |(_, seen): &(Sighting, Moment)| crawl.read.began < *seen + self.lag_window;
            Some(Newer { sighting, replaced: Some(newer.replaced.clone().filter(may_relapse)?) })
        };
        let newer = self.newer.iter().filter_map(|(id, newer)| Some((*id, outlasting(newer)?)));
        Self { newer: newer.collect(), lag_window: self.lag_window, crawl }
    }

    /// How `self` differs from `earlier`. No record is compared until it is asked for, so a whole fleet may differ.
    pub fn updates_since(self: Arc<Self>, earlier: Option<Arc<Self>>) -> impl Iterator<Item = Update> + Send {
        let mut ids = match &earlier {
            Some(earlier) => Vec::from_iter(self.ids_apart_from(earlier).chain(earlier.ids_apart_from(&self))),
            None => Vec::from_iter(self.crawl.inventory.all.instances().iter().map(|instance| instance.id)),
        };
        // In this order a database adds rows quickest.
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().filter_map(move |id| {
            let (old, new) = (earlier.as_ref().map(|earlier| earlier.sighting(id)), self.sighting(id));
            old.as_ref().is_none_or(|old| differs(old, &new)).then_some(Update { old, new })
        })
    }

    /// Those of which it may have a record that `other` does not.
    fn ids_apart_from(&self, other: &Self) -> impl Iterator<Item = InstanceId> {
        let crawled = self.crawl.inventory.all.missing_from(&other.crawl.inventory.all);
        crawled.map(|instance| instance.id).chain(self.newer.keys().copied())
    }

    fn sighting(&self, id: InstanceId) -> Sighting {
        self.newer.get(&id).map_or_else(|| self.crawl.sighting(id), |newer| newer.sighting.clone())
    }

    /// Of two reads that overlap, either may show the later state. And for `lag_window` EC2 may still
    /// deny a new instance, or show what a change has replaced. A later read settles all three.
    fn overrules(&self, new: &Sighting, old: &Sighting, replaced: Option<&(Sighting, Moment)>) -> bool {
        let may_lag_behind = |seen: Moment| new.read.began < seen + self.lag_window;
        let is_early_denial = new.record.is_none() && old.record.is_some() && may_lag_behind(old.read.ended);
        let is_relapse = replaced.is_some_and(|(earlier, seen)| may_lag_behind(*seen) && !differs(earlier, new));
        new.read.began >= old.read.ended && !is_early_denial && !is_relapse
    }
}

impl Crawled {
    fn sighting(&self, id: InstanceId) -> Sighting {
        Sighting { id, record: self.inventory.get(id).cloned(), read: self.read }
    }
}

fn differs(old: &Sighting, new: &Sighting) -> bool {
    match (&old.record, &new.record) {
        (Some(old), Some(new)) => !old.is_same_record(new),
        (old, new) => old.is_some() != new.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::inbox::ReadSpan;
    use super::*;
    use crate::clock::Clock;
    use crate::model::instance::tests::{id, record};
    use crate::model::instance::{Inventory, Listing, Records};

    enum Read {
        Crawl,
        Lookup,
    }
    use Read::{Crawl, Lookup};

    /// Each read has the seconds at which it began and ended, and one instance's value or "" if it is not there.
    /// Returns the changes, as old and new value.
    fn changes(reads: &[(Read, u64, u64, &str)]) -> Vec<String> {
        let start = Clock::default().moment();
        let mut known: Option<Arc<Known>> = None;
        let mut updates = Vec::new();
        for (kind, began, ended, value) in reads {
            let [began, ended] = [*began, *ended].map(|seconds| start + Duration::from_secs(seconds));
            let read = ReadSpan { began, ended };
            let record = (!value.is_empty()).then(|| record(&Records::new(1), 1, &[("k", value)]));
            if let (Lookup, Some(known)) = (kind, &mut known) {
                let (found, accepted) = known.compare(vec![Sighting { id: id(1), record, read }], 10);
                Arc::make_mut(known).remember(accepted);
                updates.extend(found);
                continue;
            }
            let crawl = Crawled { inventory: Inventory::new(Listing::new(Vec::from_iter(record)), None).into(), read };
            let next = Arc::new(match &known {
                Some(known) => known.after(crawl),
                None => Known::new(crawl, Duration::from_secs(10)),
            });
            updates.extend(next.clone().updates_since(known.replace(next)));
        }
        let value = |seen: &Sighting| seen.record.as_ref().map(|it| it.details().tags["k"].clone()).unwrap_or_default();
        updates.iter().filter_map(|it| Some(format!("{}>{}", value(it.old.as_ref()?), value(&it.new)))).collect()
    }

    #[test]
    fn each_change_is_found_once_by_whichever_read_comes_first() {
        let reads = [(Crawl, 0, 1, ""), (Lookup, 2, 3, "a"), (Crawl, 20, 21, "a"), (Crawl, 22, 23, "b")];
        assert_eq!(changes(&reads), [">a", "a>b"]);
        assert_eq!(changes(&[(Crawl, 0, 1, "a"), (Lookup, 20, 21, ""), (Crawl, 40, 41, "")]), ["a>"]);
        assert_eq!(changes(&[(Crawl, 0, 1, ""), (Lookup, 2, 3, "a"), (Crawl, 20, 21, "")]), [">a", "a>"]);
        assert_eq!(changes(&[(Crawl, 0, 1, "a"), (Crawl, 2, 3, "")]), ["a>"]);
    }

    #[test]
    fn a_read_that_overlaps_the_last_one_changes_nothing() {
        let reads = [(Crawl, 0, 1, "a"), (Lookup, 30, 31, "b"), (Crawl, 20, 60, "c"), (Crawl, 80, 81, "b")];
        assert_eq!(changes(&reads), ["a>b"]);
        assert_eq!(changes(&[(Crawl, 0, 50, "b"), (Lookup, 40, 51, "a"), (Lookup, 52, 53, "c")]), ["b>c"]);
    }

    #[test]
    fn a_lagging_read_is_neither_a_departure_nor_a_change_back() {
        assert!(changes(&[(Crawl, 0, 1, "a"), (Lookup, 2, 3, ""), (Lookup, 4, 5, "a")]).is_empty());
        assert_eq!(changes(&[(Crawl, 0, 1, ""), (Lookup, 2, 3, "a"), (Crawl, 4, 5, ""), (Crawl, 30, 31, "a")]), [">a"]);
        let relapse =
            |at| changes(&[(Crawl, 0, 1, "a"), (Lookup, 2, 3, "b"), (Lookup, 4, 5, "b"), (Crawl, at, at, "a")]);
        assert_eq!(relapse(12), ["a>b"]);
        assert_eq!(relapse(13), ["a>b", "b>a"]);
        let after_crawl =
            |at| changes(&[(Crawl, 0, 1, "a"), (Lookup, 2, 3, "b"), (Crawl, 4, 5, "b"), (Lookup, at, at, "a")]);
        assert_eq!(after_crawl(12), ["a>b"]);
        assert_eq!(after_crawl(13), ["a>b", "b>a"]);
    }
}
