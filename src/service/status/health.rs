//! What is wrong right now, in words, the worst first.

use std::cmp::Reverse;

use serde::Serialize;
use utoipa::ToSchema;

use super::{ClientLoad, CloudState, CloudStatus};
use crate::tasks::Restarted;

/// More than this many would no longer read as one sentence.
const NAMED_IN_SUMMARY: usize = 2;

/// `degraded` needs a look. `failing` means that a cloud gives no answers to some calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = HealthStatus)]
pub enum Severity {
    Ok,
    Degraded,
    Failing,
}

/// The state of everything in the reader's scope.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Health {
    pub status: Severity,
    /// One sentence that names what is wrong.
    #[schema(example = "aws is throttling DescribeInstances, with most cache misses from discovery.")]
    pub summary: String,
    /// The worst first.
    pub concerns: Vec<Concern>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = HealthConcern)]
pub struct Concern {
    pub status: Severity,
    /// Null when it concerns the gateway itself.
    #[schema(required)]
    pub cloud: Option<String>,
    #[schema(example = "aws is throttling DescribeInstances")]
    pub text: String,
}

impl Health {
    pub(super) fn of(clouds: &[CloudStatus], restarted: &[Restarted]) -> Self {
        let deaths = restarted.iter().filter(|dead| dead.recently).map(|dead| Concern {
            status: Severity::Degraded,
            cloud: None,
            text: format!("the background task {} died and was restarted", dead.task),
        });
        // A cloud's own trouble comes before what follows from it.
        let of_clouds = clouds.iter().filter_map(trouble).chain(clouds.iter().flat_map(symptoms));
        let mut concerns: Vec<_> = of_clouds.chain(deaths).collect();
        concerns.sort_by_key(|concern| Reverse(concern.status));
        let named: Vec<_> = concerns.iter().take(NAMED_IN_SUMMARY).map(|concern| concern.text.as_str()).collect();
        let summary = match concerns.len() - named.len() {
            _ if concerns.is_empty() => all_is_well(clouds),
            0 => format!("{}.", named.join("; ")),
            more => format!("{}; and {more} more.", named.join("; ")),
        };
        Self { status: concerns.first().map_or(Severity::Ok, |worst| worst.status), summary, concerns }
    }

    /// The concerns that the summary has no room for.
    pub fn unnamed(&self) -> &[Concern] {
        self.concerns.get(NAMED_IN_SUMMARY..).unwrap_or_default()
    }
}

fn all_is_well(clouds: &[CloudStatus]) -> String {
    let unasked = clouds.iter().filter(|cloud| cloud.state == CloudState::Unknown);
    match (clouds, unasked.map(CloudStatus::name).collect::<Vec<_>>()) {
        ([only], unasked) if unasked.is_empty() => format!("{} is healthy.", only.name()),
        (_, unasked) if unasked.is_empty() => format!("All {} clouds are healthy.", clouds.len()),
        (_, unasked) => format!("Nothing is wrong so far, but no call to {} has ended yet.", unasked.join(" or ")),
    }
}

fn trouble(cloud: &CloudStatus) -> Option<Concern> {
    let actions = match &cloud.troubled_actions[..] {
        [] => "calls".to_owned(),
        [only] => only.clone(),
        several => format!("{} kinds of call", several.len()),
    };
    let (status, text) = match cloud.state {
        CloudState::Unknown | CloudState::Healthy => return None,
        CloudState::Throttled => {
            let cause = main_source_of_misses(&cloud.recent_clients);
            let cause = cause.map(|client| format!(", with most cache misses from {client}")).unwrap_or_default();
            (Severity::Degraded, format!("is throttling {actions}{cause}"))
        }
        CloudState::Failing => (Severity::Failing, format!("is failing {actions}")),
        CloudState::Unreachable => (Severity::Failing, "cannot be reached".to_owned()),
        CloudState::Denied => (Severity::Failing, format!("denies {actions} for want of credentials or permission")),
    };
    Some(Concern { status, cloud: Some(cloud.name().to_owned()), text: format!("{} {text}", cloud.name()) })
}

/// The client, if any, behind more than half of what the caches could not answer.
fn main_source_of_misses(clients: &[ClientLoad]) -> Option<&str> {
    let weight = |client: &ClientLoad| client.own_calls + client.batched_ids;
    let total: u64 = clients.iter().map(weight).sum();
    clients.iter().find(|client| weight(client) * 2 > total).map(|client| client.name.as_str())
}

fn symptoms(cloud: &CloudStatus) -> impl Iterator<Item = Concern> {
    let (name, held) = (cloud.name(), &cloud.holdings);
    let stale = cloud.recent.rise(|reading| reading.cached(None, |cache| cache.stale)) as usize;
    let failed = cloud.recent.rise(|reading| reading.requests.failed) as usize;
    let counted = [
        (failed, ["request to", "requests to"], ["has just failed", "have just failed"]),
        (stale, ["read of", "reads of"], ["has just been answered stale", "have just been answered stale"]),
        (held.unsettled_operations, ["write to", "writes to"], ["has an unknown outcome", "have an unknown outcome"]),
        (held.unreadable_groups, ["node group of", "node groups of"], ["cannot be read"; 2]),
        (held.degraded_classes, ["node class of", "node classes of"], ["cannot be resolved"; 2]),
    ];
    counted.into_iter().filter(|(count, ..)| *count > 0).map(move |(count, subject, predicate)| {
        let form = usize::from(count > 1);
        let text = format!("{count} {} {name} {}", subject[form], predicate[form]);
        Concern { status: Severity::Degraded, cloud: Some(name.to_owned()), text }
    })
}
