//! What is wrong right now, in words, the worst first.

use std::cmp::Reverse;

use serde::Serialize;
use utoipa::ToSchema;

use super::{ClientLoad, CloudState, CloudStatus};
use crate::cloud::Kind;
use crate::tasks::Restarted;

/// More than this many would no longer read as one sentence.
const MOST_NAMED: usize = 3;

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
    #[serde(skip)]
    named: usize,
}

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = HealthConcern)]
pub struct Concern {
    pub status: Severity,
    /// Empty when it concerns the gateway itself.
    pub clouds: Vec<String>,
    #[schema(example = "aws is throttling DescribeInstances")]
    pub text: String,
}

impl Health {
    pub(super) fn of(clouds: &[CloudStatus], restarted: &[Restarted], orphans: &[String]) -> Self {
        let mut concerns: Vec<_> = clouds.iter().filter_map(trouble).collect();
        concerns.sort_by_key(|concern| Reverse(concern.status));
        let troubles = concerns.len();
        concerns.extend(symptoms(clouds));
        concerns.extend(restarted.iter().filter(|dead| dead.recently).map(|dead| Concern {
            status: Severity::Degraded,
            clouds: Vec::new(),
            text: format!("the background task {} died and was restarted", dead.task),
        }));
        concerns.extend(orphans.iter().map(|name| Concern {
            status: Severity::Degraded,
            clouds: Vec::new(),
            text: format!("the database holds state of `{name}`, which is not in the settings; see `fleetgate check`"),
        }));
        // Where a cloud is in trouble, the sentence names that and not what follows from it.
        let worth_naming = if troubles > 0 { troubles } else { concerns.len() };
        let named = worth_naming.min(MOST_NAMED);
        let texts = concerns[..named].iter().map(|concern| concern.text.as_str()).collect::<Vec<_>>().join("; ");
        let summary = match worth_naming - named {
            _ if concerns.is_empty() => all_is_well(clouds),
            0 => format!("{texts}."),
            more => format!("{texts}; and {more} more."),
        };
        Self { status: concerns.first().map_or(Severity::Ok, |worst| worst.status), summary, concerns, named }
    }

    /// The concerns that the summary leaves out.
    pub fn unnamed(&self) -> &[Concern] {
        &self.concerns[self.named..]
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
    if let Some(text) = cloud.cloud.connection.upstream.gate.closed_because() {
        return Some(Concern { status: Severity::Failing, clouds: vec![cloud.name().to_owned()], text });
    }
    let actions = match &cloud.troubled_actions[..] {
        // Its retry has since succeeded.
        [] => cloud
            .last_error
            .as_ref()
            .filter(|last| last.error.kind == Kind::Throttled)
            .map_or("calls", |last| &last.action)
            .to_owned(),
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
    Some(Concern { status, clouds: vec![cloud.name().to_owned()], text: format!("{} {text}", cloud.name()) })
}

/// The client, if any, behind more than half of what the caches could not answer.
fn main_source_of_misses(clients: &[ClientLoad]) -> Option<&str> {
    let weight = |client: &ClientLoad| client.own_calls + client.batched_ids;
    let total: u64 = clients.iter().map(weight).sum();
    clients.iter().find(|client| weight(client) * 2 > total).map(|client| client.name.as_str())
}

/// One concern for each kind of symptom, however many clouds show it.
fn symptoms(clouds: &[CloudStatus]) -> impl Iterator<Item = Concern> {
    type Count = fn(&CloudStatus) -> u64;
    let kinds: [(Count, [&str; 2]); 5] = [
        (
            |cloud| cloud.holdings.unsettled_operations as u64,
            ["write has an unknown outcome", "writes have an unknown outcome"],
        ),
        (|cloud| cloud.recent.rise(|reading| reading.requests.failed), ["request just failed", "requests just failed"]),
        (
            |cloud| cloud.recent.rise(|reading| reading.cached(None, |cache| cache.stale)),
            ["read was just answered stale", "reads were just answered stale"],
        ),
        (|cloud| cloud.holdings.unreadable_groups as u64, ["node group cannot be read", "node groups cannot be read"]),
        (|cloud| cloud.holdings.degraded_classes as u64, ["node class is degraded", "node classes are degraded"]),
    ];
    kinds.into_iter().filter_map(|(count, forms)| {
        let total: u64 = clouds.iter().map(count).sum();
        let names: Vec<_> =
            clouds.iter().filter(|cloud| count(cloud) > 0).map(|cloud| cloud.name().to_owned()).collect();
        let text = format!("{total} {} on {}", forms[usize::from(total > 1)], names.join(", "));
        (total > 0).then_some(Concern { status: Severity::Degraded, clouds: names, text })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_restart_degrades_health() {
        let health =
            |recently| Health::of(&[], &[Restarted { task: "aws/inventory".into(), restarts: 1, recently }], &[]);
        assert_eq!((health(true).status, health(false).status), (Severity::Degraded, Severity::Ok));
        assert_eq!(health(true).summary, "the background task aws/inventory died and was restarted.");
    }
}
