//! The part of a node class's status that explains what it did not take.

use serde::{Deserialize, Serialize};

use super::{Loser, TermProblem};

const MAX_LOSERS: usize = 100;

/// What the image terms name or match, but the class does not use.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedOver {
    /// Ids and parameters that led to no image.
    pub skipped: Vec<String>,
    /// Empty in a status that an earlier release stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub term_problems: Vec<TermProblem>,
    /// Pinned ones first, then newest first.
    pub losers: Vec<Loser>,
    pub losers_omitted: usize,
}

impl PassedOver {
    pub fn new(skipped: Vec<String>, term_problems: Vec<TermProblem>, mut losers: Vec<Loser>) -> Self {
        let losers_omitted = losers.len().saturating_sub(MAX_LOSERS);
        losers.sort_by_key(|loser| !loser.candidate.pinned);
        losers.truncate(MAX_LOSERS);
        losers.shrink_to_fit();
        Self { skipped, term_problems, losers, losers_omitted }
    }

    /// Why each term that has no usable image has none, as far as it was stored.
    pub fn causes(&self) -> Vec<&str> {
        match &self.term_problems[..] {
            [] => self.skipped.iter().map(String::as_str).collect(),
            problems => problems.iter().map(|problem| problem.message.as_str()).collect(),
        }
    }
}
