//! Finds the ids that can be answered while calls that name one zone's instances fail.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::{Batch, Failed, Jobs};
use crate::cloud::Kind;

/// How many single ids must fail, beside every known zone, before the whole cloud is taken to be
/// down.
pub const PROBES: usize = 8;
/// Fewer failed calls than this do not suggest an outage.
pub const FEWEST_PROBES: usize = 3;
const LARGEST_ROUND: usize = 32;

impl Batch<'_> {
    /// Asks for each known zone apart, and probes the other ids singly, in growing rounds.
    ///
    /// It stops when a whole round fails, which is an outage, or when the remaining ids succeed
    /// together, which clears them all.
    pub(super) async fn isolate(&self, failed: Failed, mut probes: usize) -> Vec<Failed> {
        let Failed { jobs, error } = failed;
        let (mut round, mut untried) = self.split_by_zone(jobs);
        let mut failures = Vec::new();
        let mut any_answered = false;
        loop {
            round.extend(take_spread(&mut untried, probes).into_iter().map(|job| vec![job]));
            let calls = round.len();
            let results = join_all(round.drain(..).map(|part| self.ask(part, None))).await;
            let failed_now: Vec<Failed> =
                results.into_iter().filter_map(Result::err).map(|failed| failed.or_earlier(&error)).collect();
            let throttle =
                failed_now.iter().map(|failed| &failed.error).find(|error| error.kind == Kind::Throttled).cloned();
            let all_failed = failed_now.len() == calls;
            failures.extend(failed_now);

            if let Some(throttle) = throttle {
                failures.push(Failed { jobs: untried, error: throttle });
                return failures;
            }
            if all_failed {
                // A filter that EC2 fails on says nothing about other lookups.
                if !any_answered && calls >= FEWEST_PROBES && self.filters.is_empty() {
                    self.executor.outage.begin();
                }
                failures.push(Failed { jobs: untried, error });
                return failures;
            }
            if untried.is_empty() {
                return failures;
            }
            any_answered = true;
            match self.ask(untried, None).await {
                Ok(()) => return self.ask_again(failures).await,
                Err(failed) if failed.error.kind == Kind::Unavailable => untried = failed.jobs,
                Err(failed) => {
                    failures.push(failed.or_earlier(&error));
                    return failures;
                }
            }
            probes = (probes * 2).min(LARGEST_ROUND);
        }
    }

    /// The cloud answers again, so these may have failed only by their timing.
    async fn ask_again(&self, mut failures: Vec<Failed>) -> Vec<Failed> {
        let jobs = failures.iter_mut().flat_map(|failed| std::mem::take(&mut failed.jobs)).collect();
        let Some(earlier) = failures.pop() else { return Vec::new() };
        match self.ask(jobs, None).await {
            Ok(()) => Vec::new(),
            Err(failed) => vec![failed.or_earlier(&earlier.error)],
        }
    }

    /// The jobs of each last known zone, and those whose zone is unknown.
    fn split_by_zone(&self, jobs: Jobs) -> (Vec<Jobs>, Jobs) {
        let records = self.executor.source.records();
        let mut by_zone: BTreeMap<_, Jobs> = BTreeMap::new();
        for job in jobs {
            by_zone.entry(records.zone_of(job.key)).or_default().push(job);
        }
        let unknown = by_zone.remove(&None).unwrap_or_default();
        (by_zone.into_values().collect(), unknown)
    }
}

/// Neighbours in a batch were often launched together, in one zone, so probes are taken from all
/// over it.
fn take_spread(jobs: &mut Jobs, count: usize) -> Jobs {
    let total = jobs.len();
    let count = count.min(total);
    // Each probe is shifted by its own number, so that zones that alternate evenly are not all
    // missed.
    let position = |probe: usize| probe * total / count + probe % (total / count);
    (0..count).rev().map(|probe| jobs.remove(position(probe))).collect()
}
