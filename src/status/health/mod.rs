//! What is wrong right now, in words, the worst first.

mod autoscalers;
mod events;
mod inventory;
mod replicas;
mod settings;

use std::cmp::Reverse;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::{AutoscalerStatus, CloudState, CloudStatus, Replicas, SettingsStatus};
use crate::cloud::Kind;
use crate::tasks::Restarted;

/// More than this many would no longer read as one sentence.
const MAX_NAMED: usize = 3;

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
    #[schema(example = "aws is throttling DescribeInstances, with most of those calls from discovery.")]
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
    pub(super) fn of(
        clouds: &[CloudStatus],
        autoscalers: &[AutoscalerStatus],
        restarted: &[Restarted],
        settings: Option<&SettingsStatus>,
        replicas: Option<&Replicas>,
        now: DateTime<Utc>,
    ) -> Self {
        let mut concerns: Vec<_> = clouds.iter().filter_map(trouble).collect();
        concerns.sort_by_key(|concern| Reverse(concern.status));
        concerns.extend(replicas.and_then(replicas::database));
        let troubles = concerns.len();
        concerns.extend(settings.into_iter().flat_map(|status| settings::concerns(status, now)));
        concerns.extend(replicas.into_iter().flat_map(replicas::differences));
        concerns.extend(symptoms(clouds));
        concerns.extend(autoscalers::concerns(autoscalers));
        concerns.extend(clouds.iter().filter_map(events::concern));
        concerns.extend(clouds.iter().filter_map(inventory::concern));
        for dead in restarted.iter().filter(|dead| dead.recently) {
            concerns.push(Concern::of_gateway(format!("the background task {} died and was restarted", dead.task)));
        }
        // Where a cloud is in trouble, the sentence names that and not what follows from it.
        let worth_naming = if troubles > 0 { troubles } else { concerns.len() };
        let named = worth_naming.min(MAX_NAMED);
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

impl Concern {
    fn of_gateway(text: String) -> Self {
        Self { status: Severity::Degraded, clouds: Vec::new(), text }
    }
}

fn all_is_well(clouds: &[CloudStatus]) -> String {
    let unknown = clouds.iter().filter(|cloud| cloud.state == CloudState::Unknown);
    let unknown: Vec<_> = unknown.map(CloudStatus::name).collect();
    if !unknown.is_empty() {
        return format!("Nothing is wrong so far, but no call to {} has ended yet.", unknown.join(" or "));
    }
    match clouds {
        [only] => format!("{} is healthy.", only.name()),
        _ => format!("All {} clouds are healthy.", clouds.len()),
    }
}

/// What is wrong with the cloud itself.
fn trouble(cloud: &CloudStatus) -> Option<Concern> {
    if let Some(text) = cloud.cloud.connection.upstream.gate.closed_because() {
        return Some(Concern { status: Severity::Failing, clouds: vec![cloud.name().to_owned()], text });
    }
    let actions = troubled_actions(cloud);
    let (status, text) = match cloud.state {
        CloudState::Unknown | CloudState::Healthy => return None,
        CloudState::Throttled => {
            let cause =
                cloud.throttled_client.as_ref().map(|client| format!(", with most of those calls from {client}"));
            let cause = cause.unwrap_or_default();
            (Severity::Degraded, format!("is throttling {actions}{cause}"))
        }
        CloudState::Failing => (Severity::Failing, format!("is failing {actions}")),
        CloudState::Unreachable => (Severity::Failing, "cannot be reached".to_owned()),
        CloudState::Denied => (Severity::Failing, format!("denies {actions} for want of credentials or permission")),
    };
    Some(Concern { status, clouds: vec![cloud.name().to_owned()], text: format!("{} {text}", cloud.name()) })
}

fn troubled_actions(cloud: &CloudStatus) -> String {
    match (&cloud.troubled_actions[..], &cloud.last_error) {
        // A throttled call whose retry succeeded is no longer its action's latest.
        ([], Some(last)) if last.error.kind == Kind::Throttled => last.action.clone(),
        ([], _) => "calls".to_owned(),
        ([only], _) => only.clone(),
        (several, _) => format!("{} kinds of call", several.len()),
    }
}

/// Something to count on each cloud, and the words that follow the count.
struct Symptom {
    count: fn(&CloudStatus) -> u64,
    singular: &'static str,
    plural: &'static str,
}

const SYMPTOMS: [Symptom; 5] = [
    Symptom {
        count: |cloud| cloud.summary.unsettled_operations as u64,
        singular: "write has an unknown outcome",
        plural: "writes have an unknown outcome",
    },
    Symptom {
        count: |cloud| cloud.recent.increase(|totals| totals.requests.failed),
        singular: "request just failed",
        plural: "requests just failed",
    },
    Symptom {
        count: |cloud| cloud.recent.increase(|totals| totals.cached(None, |cache| cache.stale)),
        singular: "read was just answered stale",
        plural: "reads were just answered stale",
    },
    Symptom {
        count: |cloud| cloud.summary.unreadable_groups as u64,
        singular: "node group cannot be read",
        plural: "node groups cannot be read",
    },
    Symptom {
        count: |cloud| cloud.summary.degraded_classes as u64,
        singular: "node class is degraded",
        plural: "node classes are degraded",
    },
];

/// One concern for each kind of symptom, however many clouds show it.
fn symptoms(clouds: &[CloudStatus]) -> impl Iterator<Item = Concern> {
    SYMPTOMS.into_iter().filter_map(|Symptom { count, singular, plural }| {
        let total: u64 = clouds.iter().map(count).sum();
        let words = match total {
            0 => return None,
            1 => singular,
            _ => plural,
        };
        let affected = clouds.iter().filter(|cloud| count(cloud) > 0);
        let names: Vec<_> = affected.map(|cloud| cloud.name().to_owned()).collect();
        let text = format!("{total} {words} on {}", names.join(", "));
        Some(Concern { status: Severity::Degraded, clouds: names, text })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_restart_degrades_health() {
        let health = |recently| {
            Health::of(
                &[],
                &[],
                &[Restarted { task: "aws/inventory".into(), restarts: 1, recently }],
                None,
                None,
                DateTime::UNIX_EPOCH,
            )
        };
        assert_eq!((health(true).status, health(false).status), (Severity::Degraded, Severity::Ok));
        assert_eq!(health(true).summary, "the background task aws/inventory died and was restarted.");
    }
}
