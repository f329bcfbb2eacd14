//! Finds the ids that can be answered while calls that name one zone's instances fail.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::lookup::{Batch, Failed, Jobs};
use crate::cloud::Kind;

/// How many single ids must fail, beside every known zone, before the whole cloud is taken to be down.
pub const PROBES: usize = 8;
/// Fewer failed parts than this do not suggest an outage.
pub const FEWEST_PROBES: usize = 3;
const LARGEST_ROUND: usize = 32;

impl Batch<'_> {
    /// Tries each known zone, and the other ids singly in growing rounds. It stops when a whole round fails, which is
    /// an outage, and as soon as the remaining ids succeed together, which means that no id among them is at fault.
    pub async fn isolate(&self, Failed { jobs, error }: Failed, mut singles: usize) -> Vec<Failed> {
        let (mut round, mut untried) = self.split_by_zone(jobs);
        let (mut failures, mut any_answered) = (Vec::new(), false);
        loop {
            round.extend(take_spread(&mut untried, singles).into_iter().map(|job| vec![job]));
            let tried = round.len();
            let results = join_all(round.drain(..).map(|part| self.ask(part, None))).await;
            let failed: Vec<Failed> =
                results.into_iter().filter_map(Result::err).map(|failed| failed.or_earlier(&error)).collect();
            let throttle =
                failed.iter().find(|failed| failed.error.kind == Kind::Throttled).map(|failed| failed.error.clone());
            let all_failed = failed.len() == tried;
            failures.extend(failed);
            if all_failed || throttle.is_some() {
                if throttle.is_none() && !any_answered && tried >= FEWEST_PROBES {
                    self.note_outage();
                }
                failures.push(Failed { jobs: untried, error: throttle.unwrap_or(error) });
                return failures;
            }
            any_answered = true;
            let rest_is_empty = untried.is_empty();
            match self.ask(untried, None).await {
                Ok(()) if rest_is_empty => return failures,
                Ok(()) => return self.ask_again(failures).await,
                Err(failed) if failed.error.kind == Kind::Unavailable => untried = failed.jobs,
                Err(failed) => {
                    failures.push(failed.or_earlier(&error));
                    return failures;
                }
            }
            singles = (singles * 2).min(LARGEST_ROUND);
        }
    }

    /// The cloud answers again, so these may have failed only by their timing.
    async fn ask_again(&self, mut failures: Vec<Failed>) -> Vec<Failed> {
        let jobs = failures.iter_mut().flat_map(|failed| std::mem::take(&mut failed.jobs)).collect();
        let Some(earlier) = failures.pop() else { return failures };
        self.ask(jobs, None).await.err().map(|failed| failed.or_earlier(&earlier.error)).into_iter().collect()
    }

    /// The jobs of each last known zone, and those whose zone is unknown.
    fn split_by_zone(&self, jobs: Jobs) -> (Vec<Jobs>, Jobs) {
        let mut by_zone: BTreeMap<_, Jobs> = BTreeMap::new();
        for job in jobs {
            by_zone.entry(self.lookups.source.records.zone_of(job.key)).or_default().push(job);
        }
        let unknown = by_zone.remove(&None).unwrap_or_default();
        (by_zone.into_values().collect(), unknown)
    }
}

/// Neighbours in a batch were often launched together, in one zone, so probes are taken from all over it.
fn take_spread(jobs: &mut Jobs, count: usize) -> Jobs {
    let (total, count) = (jobs.len(), count.min(jobs.len()));
    // Shifted by its own number, so that zones that alternate evenly are not all missed.
    let position = |probe: usize| probe * total / count + probe % (total / count);
    (0..count).rev().map(|probe| jobs.remove(position(probe))).collect()
}
