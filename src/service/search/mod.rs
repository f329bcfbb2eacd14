//! Finds instances in several clouds at once, by what a person would type.
//!
//! Each cloud is either searched or named as unanswered, so a failure never reads as "no match".

mod query;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use self::query::Query;
use super::clouds::Clouds;
use super::instances::Instances;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::cache::{Provenance, Source};
use crate::model::instance::{Instance, InstanceId, Listing};
use crate::text::quoted;

/// How long the other clouds are awaited once one has found something. Their loads go on, for the next search.
const SLOW_CLOUD_TIMEOUT: Duration = Duration::from_secs(3);

pub struct SearchResult {
    pub query: Query,
    /// Never empty.
    pub answered: Vec<CloudMatches>,
    pub unanswered: Vec<(String, Error)>,
}

pub struct CloudMatches {
    pub cloud: String,
    pub listing: Arc<Listing>,
    /// Of the oldest listing that was tried.
    provenance: Option<Provenance>,
}

/// Fails if no cloud answers. The result has the clouds in the order of `names`.
pub async fn search(clouds: &Clouds, names: &[String], query: Query, reader: Reader) -> Result<SearchResult, Error> {
    let found_any = CancellationToken::new();
    let ask = async |name: &String| {
        let too_slow = async {
            found_any.cancelled().await;
            sleep(SLOW_CLOUD_TIMEOUT).await;
        };
        let matches = tokio::select! {
            biased;
            matches = search_cloud(clouds, name, &query, reader) => matches?,
            () = too_slow => return Err(Error::new(Code::Timeout, "it is slower than the other clouds; search again")),
        };
        if !matches.is_empty() {
            found_any.cancel();
        }
        Ok(matches)
    };
    let answers = join_all(names.iter().map(ask).collect::<Vec<_>>()).await;

    let mut result = SearchResult { query, answered: Vec::new(), unanswered: Vec::new() };
    for (name, answer) in names.iter().zip(answers) {
        match answer {
            Ok(matches) => result.answered.push(matches),
            Err(error) => result.unanswered.push((name.clone(), error)),
        }
    }
    if result.answered.is_empty() {
        return Err(none_answered(result.unanswered));
    }
    Ok(result)
}

/// Holds only this cloud, and only meanwhile, so that a slow one keeps no other from being restarted.
async fn search_cloud(clouds: &Clouds, name: &str, query: &Query, reader: Reader) -> Result<CloudMatches, Error> {
    let removed = || Error::new(Code::UnknownCloud, format!("the cloud {} has been removed", quoted(name)));
    let cloud = clouds.hold(name).await?.ok_or_else(removed)?;
    let instances = &cloud.aws()?.instances;
    let matches = first_matches(name, instances, query, reader).await?;
    // "No match" reads as "absent", which never rests on a stale listing.
    if matches.is_empty() && matches.is_stale() {
        return first_matches(name, instances, query, reader.with_freshness(reader.freshness.never_stale())).await;
    }
    Ok(matches)
}

async fn first_matches(
    cloud: &str,
    instances: &Instances,
    query: &Query,
    reader: Reader,
) -> Result<CloudMatches, Error> {
    let mut matches = CloudMatches { cloud: cloud.to_owned(), listing: Listing::new(Vec::new()), provenance: None };
    for filters in &query.tries {
        let (listing, provenance) = instances.list(filters, reader).await?;
        matches.listing = listing;
        matches.provenance = matches.provenance.into_iter().chain(provenance).reduce(Provenance::and);
        if !matches.is_empty() {
            break;
        }
    }
    Ok(matches)
}

fn none_answered(failures: Vec<(String, Error)>) -> Error {
    let has_several = failures.len() > 1;
    match failures.into_iter().next() {
        Some((cloud, error)) if has_several => {
            Error { detail: format!("no cloud answered; in {cloud}: {}", error.detail), ..error }
        }
        Some((_, error)) => error,
        None => Error::new(Code::Unsupported, "only AWS clouds have instance search, and this client has none"),
    }
}

impl SearchResult {
    pub fn count(&self) -> usize {
        self.answered.iter().map(|matches| matches.listing.instances().len()).sum()
    }

    /// An instance and its cloud, in the order of clouds and then of ids.
    pub fn get(&self, mut index: usize) -> Option<(&str, &Instance)> {
        for CloudMatches { cloud, listing, .. } in &self.answered {
            match index.checked_sub(listing.instances().len()) {
                Some(rest) => index = rest,
                None => return Some((cloud, listing.nth_by_id(index))),
            }
        }
        None
    }

    /// The ids that were asked for and not found. An unanswered cloud may still have them.
    pub fn unfound_ids(&self) -> Vec<InstanceId> {
        let is_found = |id| self.answered.iter().any(|matches| matches.listing.get(id).is_some());
        self.query.ids.iter().copied().filter(|id| !is_found(*id)).collect()
    }

    pub fn provenance(&self) -> Option<Provenance> {
        self.answered.iter().filter_map(|matches| matches.provenance).reduce(Provenance::and)
    }
}

impl CloudMatches {
    pub fn is_stale(&self) -> bool {
        self.provenance.is_some_and(|provenance| provenance.source == Source::Stale)
    }

    fn is_empty(&self) -> bool {
        self.listing.instances().is_empty()
    }
}
