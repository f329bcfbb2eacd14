//! Past samples in three rings of fixed length, so that a day takes no more memory than an hour.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::Totals;
use super::queries::{Counts, QueryId};
use super::requests::MeterId;
use crate::clock::Moment;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);

/// How far back to look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[schema(as = StatsWindow)]
pub enum Period {
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "1d")]
    Day,
}

impl Period {
    pub const ALL: [Self; 3] = [Self::FiveMinutes, Self::Hour, Self::Day];

    pub fn length(self) -> Duration {
        match self {
            Self::FiveMinutes => Duration::from_secs(300),
            Self::Hour => Duration::from_secs(3600),
            Self::Day => Duration::from_secs(86_400),
        }
    }

    /// The time between the samples that are kept.
    fn step(self) -> Duration {
        match self {
            Self::FiveMinutes => SAMPLE_INTERVAL,
            Self::Hour => SAMPLE_INTERVAL * 6,
            Self::Day => SAMPLE_INTERVAL * 144,
        }
    }
}

pub struct Sample {
    pub at: Moment,
    /// Of each cloud that was running, and of the requests that were addressed by region.
    pub totals: BTreeMap<MeterId, Totals>,
    /// By the callers' lanes.
    pub rate_limited: Vec<u64>,
    /// Only in the samples that are kept.
    pub queries: HashMap<QueryId, Counts>,
}

impl Sample {
    pub fn empty(at: Moment) -> Self {
        Self { at, totals: BTreeMap::new(), rate_limited: Vec::new(), queries: HashMap::new() }
    }
}

/// At least two, oldest first.
pub type Samples = Arc<[Arc<Sample>]>;

pub struct History {
    /// All zeros, at the start.
    pub origin: Arc<Sample>,
    rings: [VecDeque<Arc<Sample>>; 3],
}

impl History {
    pub fn new(origin: Sample) -> Self {
        let origin = Arc::new(origin);
        Self { rings: Period::ALL.map(|_| VecDeque::from([origin.clone()])), origin }
    }

    pub fn push(&mut self, sample: Sample) {
        let sample = Arc::new(sample);
        for (period, ring) in Period::ALL.into_iter().zip(&mut self.rings) {
            if ring.back().is_none_or(|last| sample.at - last.at >= period.step()) {
                ring.push_back(sample.clone());
            }
            while ring.len() > 1 && sample.at - ring[0].at > period.length() {
                ring.pop_front();
            }
        }
    }

    /// The samples of the last `length`, oldest first and ending with `now`. There are always at least two.
    pub fn last(&self, length: Duration, now: Arc<Sample>) -> Vec<Arc<Sample>> {
        // Soon after the start, a finer ring holds the whole history.
        let needed = length.min(now.at - self.origin.at);
        let period = Period::ALL.into_iter().find(|period| period.length() >= needed).unwrap_or(Period::Day);
        let ring = &self.rings[period as usize];
        let first = ring.partition_point(|sample| now.at - sample.at > length).min(ring.len() - 1);
        // A sample that was just taken is left out, since a rate over so short a time is mostly noise.
        let later = ring.range(first + 1..).filter(|sample| now.at - sample.at >= period.step() / 2);
        [&ring[first]].into_iter().chain(later).chain([&now]).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;

    #[test]
    fn a_week_of_samples_is_bounded_and_every_span_is_covered() {
        let start = Clock::default().moment();
        let sample = |step| Sample::empty(start + SAMPLE_INTERVAL * step);
        let mut history = History::new(sample(0));
        let week = 7 * 17_280;
        (1..=week).for_each(|step| history.push(sample(step)));
        assert_eq!(history.rings.each_ref().map(VecDeque::len), [61, 121, 121]);
        for period in Period::ALL {
            let samples = history.last(period.length(), Arc::new(sample(week)));
            assert_eq!(samples[samples.len() - 1].at - samples[0].at, period.length());
        }
    }
}
