//! Names the setting that would save a query's calls. It says nothing unless it knows why the query misses.

use std::time::Duration;

use humantime::format_duration;

use super::{Counts, InstanceQuery, MAX_FILTER_SETS, Query};
use crate::auth::Caller;
use crate::clock::Moment;
use crate::service::Fleet;

/// Fewer calls or filters are not worth a change.
const WORTH_SAVING: usize = 5;

pub struct Adviser<'a> {
    pub fleet: &'a Fleet,
    pub client: &'a Caller,
    /// That client's.
    pub queries: &'a [Query],
    pub since: Moment,
}

impl Adviser<'_> {
    pub fn advice(&self, query: &Query, counts: Counts) -> Option<String> {
        let cloud = self.fleet.clouds.all().get(query.cloud.as_deref()?)?.clone();
        let settings = cloud.settings();
        let misses_often = counts.calls() >= WORTH_SAVING as f64 && counts.hit_rate().is_some_and(|rate| rate < 0.5);
        let repeats = query.instances.as_ref().is_some_and(|it| it.missed_again >= Some(self.since));
        // The age that a cached answer may have, if one is known to have been there. Only instances' is known here.
        let lifetime = query.instances.as_ref().and(settings.inventory).or(repeats.then_some(settings.cache.ttl));
        if let Some(max_age) = query.max_age.filter(|max_age| max_age.is_zero() || Some(*max_age) < lifetime) {
            return misses_often.then(|| self.about_max_age(max_age));
        }
        let instances = query.instances.as_ref()?;
        if instances.has_remote_filter {
            return misses_often
                .then(|| "only EC2 can evaluate one of these filters, so no inventory can answer it".into());
        }
        if settings.inventory.is_some() {
            return None;
        }
        if instances.by_id {
            return misses_often.then(|| "with `inventory`, one crawl would answer these lookups".into());
        }
        let ttl = format_duration(settings.cache.ttl);
        let expires = || format!("its answer expires before it is asked again; `cache.ttl` is {ttl}");
        self.about_inventory(query).or_else(|| (misses_often && repeats).then(expires))
    }

    fn about_max_age(&self, max_age: Duration) -> String {
        let is_setting = self.client.max_age == Some(max_age);
        let cause = if is_setting { "this client's `max_age`" } else { "its `Cache-Control` header" };
        if max_age.is_zero() {
            return format!("{cause} refuses every cached answer");
        }
        format!("{cause} refuses answers older than {}", format_duration(max_age))
    }

    fn about_inventory(&self, query: &Query) -> Option<String> {
        let own = self.missed_filter_sets(query);
        let in_cloud = self.queries.iter().filter(|other| other.cloud == query.cloud);
        let all: usize = in_cloud.map(|other| self.missed_filter_sets(other)).sum();
        let whose = if own == all { "these" } else { "this client's" };
        let or_more = if own == MAX_FILTER_SETS { " or more" } else { "" };
        (own > 0 && all >= WORTH_SAVING)
            .then(|| format!("{whose} {all}{or_more} filters would share one crawl with `inventory`"))
    }

    /// Only those that an inventory could answer.
    fn missed_filter_sets(&self, query: &Query) -> usize {
        let could_be_answered = |it: &&InstanceQuery| !it.has_remote_filter && query.max_age != Some(Duration::ZERO);
        let missed = query.instances.iter().filter(could_be_answered).flat_map(|it| it.missed.values());
        missed.filter(|at| **at >= self.since).count()
    }
}
