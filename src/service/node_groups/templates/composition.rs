//! For resource limits: the sizes of a group's members, and of the nodes that it may launch.

use std::collections::HashMap;

use super::parts::{Parts, no_instance_type};
use crate::cloud::{CloudError, Kind};
use crate::flow::Reader;
use crate::model::node_group::{
    Composition, Estimate, Group, LaunchChoice, LaunchDetails, Machine, MachineSpec, NodeSize,
};

/// How far a count goes to learn what a group would launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateNeed {
    /// An expired template is looked up again.
    Fresh,
    /// An expired template will do, since renewing those of all groups can take minutes.
    Any,
    /// The members are enough, so a missing template is not looked up.
    Optional,
}

struct Candidate {
    instance_type: Option<String>,
    size: NodeSize,
}

pub async fn with_sizes(
    parts: &Parts,
    group: &Group,
    need: TemplateNeed,
    estimate: Estimate,
) -> Result<Composition, CloudError> {
    // A tag states one size for every type of the group, so it may only make a limit stricter.
    let with_tags = |machine: Machine| estimate.choose(group.hints.apply(machine.clone()), &machine);
    let candidates = match candidates(parts, group, need).await {
        Err(_) if need == TemplateNeed::Optional => Vec::new(),
        candidates => candidates?,
    };
    let mut members = Vec::new();
    for (kind, count) in count_members(group)? {
        let machine = member_machine(parts, group, kind.instance_type, &candidates).await?;
        members.push((NodeSize { machine: with_tags(machine), weight: kind.weight }, count));
    }
    let sizes = candidates.into_iter().map(|candidate| candidate.size);
    let candidates = sizes.map(|size| NodeSize { machine: with_tags(size.machine), ..size }).collect();
    Ok(Composition { members, candidates })
}

async fn candidates(parts: &Parts, group: &Group, need: TemplateNeed) -> Result<Vec<Candidate>, CloudError> {
    let mut candidates = Vec::new();
    let mut why_none = no_instance_type();
    for choice in group.choices().iter() {
        let details = details_for(parts, choice, need).await?;
        for spec in choice.machines(&details) {
            let machine = match parts.machine(&spec, group, Reader::WRITER).await {
                // A type that the cloud does not offer is never launched.
                Err(error) if error.kind == Kind::NotFound => {
                    why_none = error;
                    continue;
                }
                machine => machine?.value,
            };
            let weight = choice.weight.or(group.target_unit.weight_of(&machine)).ok_or_else(unknown_weight)?;
            let machine = details.cpu_options.apply(machine);
            let instance_type = spec.instance_type().map(str::to_owned);
            candidates.push(Candidate { instance_type, size: NodeSize { machine, weight } });
        }
    }
    if candidates.is_empty() { Err(why_none) } else { Ok(candidates) }
}

async fn details_for(parts: &Parts, choice: &LaunchChoice, need: TemplateNeed) -> Result<LaunchDetails, CloudError> {
    if need != TemplateNeed::Fresh
        && let Some(launch) = choice.lookup()
    {
        match parts.cached_launch_details(launch) {
            Some(details) => return Ok(details),
            None if need == TemplateNeed::Optional => return Err(no_instance_type()),
            None => {}
        }
    }
    Ok(parts.launch_details(choice, Reader::WRITER).await?.value)
}

/// A member whose type the cloud does not name, or no longer describes, counts as a new node.
async fn member_machine(
    parts: &Parts,
    group: &Group,
    instance_type: Option<&str>,
    candidates: &[Candidate],
) -> Result<Machine, CloudError> {
    let like_new = || candidates.first().map(|first| first.size.machine.clone());
    let Some(name) = instance_type else { return like_new().ok_or_else(no_instance_type) };
    if let Some(same) = candidates.iter().find(|candidate| candidate.instance_type.as_deref() == Some(name)) {
        return Ok(same.size.machine.clone());
    }
    match parts.machine(&MachineSpec::Type(name.to_owned()), group, Reader::WRITER).await {
        Ok(machine) => Ok(machine.value),
        Err(error) if error.kind == Kind::NotFound => like_new().ok_or(error),
        Err(error) => Err(error),
    }
}

/// Enough to count nodes, with no lookup. None if a weight is missing.
pub fn without_sizes(group: &Group) -> Option<Composition> {
    let of_weight = |weight| NodeSize { machine: Machine::default(), weight };
    let members = count_members(group).ok()?.into_iter().map(|(kind, count)| (of_weight(kind.weight), count));
    let candidates = group.choices().iter().map(|choice| choice.weight.map(of_weight)).collect::<Option<_>>()?;
    Some(Composition { members: members.collect(), candidates })
}

#[derive(PartialEq, Eq, Hash)]
struct MemberKind<'a> {
    instance_type: Option<&'a str>,
    weight: u32,
}

fn count_members(group: &Group) -> Result<HashMap<MemberKind<'_>, u32>, CloudError> {
    let mut counts = HashMap::new();
    for node in group.nodes.iter().filter(|node| node.is_live()) {
        if node.weight_unknown {
            return Err(unknown_weight());
        }
        let kind = MemberKind { instance_type: node.instance_type.as_deref(), weight: node.weight };
        *counts.entry(kind).or_default() += 1;
    }
    Ok(counts)
}

fn unknown_weight() -> CloudError {
    CloudError::new(Kind::Unsupported, "how much of the group's target size a node meets is not known")
}
