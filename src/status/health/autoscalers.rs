//! What is wrong with the autoscalers: one concern for each kind of trouble, however many have it.
//!
//! One that has never called may not be deployed yet, and a group that waits for the cloud needs
//! nobody to act, so neither is a concern.

use std::collections::{BTreeSet, HashSet};

use super::{Concern, MAX_NAMED, Severity};
use crate::status::autoscalers::{AutoscalerStatus, GroupState, SILENCE_LIMIT};

pub fn concerns(all: &[AutoscalerStatus]) -> impl Iterator<Item = Concern> {
    [mismatched(all), shared(all), silent(all), left_out(all)].into_iter().flatten()
}

fn mismatched(all: &[AutoscalerStatus]) -> Option<Concern> {
    let affected: Vec<_> = all.iter().filter(|status| status.id_mismatch.is_some()).collect();
    concern(&affected, format!("the nodes of {} have other provider ids than the gateway lists", names(&affected)))
}

fn shared(all: &[AutoscalerStatus]) -> Option<Concern> {
    let affected: Vec<_> = all.iter().filter(|status| status.count_shared() > 0).collect();
    let groups = affected.iter().flat_map(|status| &status.groups);
    let count = groups.filter(|group| group.is_shared() && group.is_of_first_owner()).count();
    concern(&affected, format!("{} shared between {}", groups_are(count), names(&affected)))
}

fn silent(all: &[AutoscalerStatus]) -> Option<Concern> {
    let affected: Vec<_> = all.iter().filter(|status| status.is_silent).collect();
    let verb = if affected.len() == 1 { "has" } else { "have" };
    let minutes = SILENCE_LIMIT.as_secs() / 60;
    concern(&affected, format!("{} {verb} not called for over {minutes} minutes", names(&affected)))
}

fn left_out(all: &[AutoscalerStatus]) -> Option<Concern> {
    let affected: Vec<_> = all.iter().filter(|status| status.count(GroupState::LeftOut) > 0).collect();
    let mut groups = HashSet::new();
    for status in &affected {
        let left_out = status.groups.iter().filter(|group| group.state() == GroupState::LeftOut);
        groups.extend(left_out.map(|group| (&status.settings().cloud, &group.report.id)));
    }
    concern(&affected, format!("{} left out of {}", groups_are(groups.len()), names(&affected)))
}

fn concern(affected: &[&AutoscalerStatus], text: String) -> Option<Concern> {
    let clouds: BTreeSet<_> = affected.iter().map(|status| status.settings().cloud.clone()).collect();
    (!affected.is_empty()).then(|| Concern { status: Severity::Degraded, clouds: Vec::from_iter(clouds), text })
}

fn groups_are(count: usize) -> String {
    format!("{count} {}", if count == 1 { "node group is" } else { "node groups are" })
}

fn names(autoscalers: &[&AutoscalerStatus]) -> String {
    let names: Vec<_> = autoscalers.iter().map(|status| status.settings().name.as_str()).collect();
    match &names[..] {
        [only] => format!("the autoscaler {only}"),
        [others @ .., last] if names.len() <= MAX_NAMED => format!("the autoscalers {} and {last}", others.join(", ")),
        _ => format!("{} autoscalers", names.len()),
    }
}
