//! What a caller asks for, and the checks on it that need no read.

use std::collections::HashSet;

use crate::cloud::groups::GroupProvider;
use crate::error::{Code, Error, Remedy};
use crate::model::node_group::{Change, instance_id_of};
use crate::model::operation::{NodeOutcome, NodeResult, Operation, OperationKind, OperationState, Preview};
use crate::service::author::Author;
use crate::service::node_groups::context::CloudContext;

pub const MAX_REMOVED_NODES: usize = 500;
/// Clouds count in signed 32 bits, and no group comes near this.
const MAX_SIZE: u32 = 1_000_000;

#[derive(Clone, Debug)]
pub struct WriteRequest {
    pub group: String,
    /// Nodes are named by instance id or by Kubernetes provider id.
    pub change: Change,
    pub expected_target_size: Option<u32>,
    /// What a dry run of this change showed. The write does that or nothing.
    pub preview: Option<Preview>,
    /// Makes every check against a fresh read, but changes and records nothing.
    pub dry_run: bool,
}

impl WriteRequest {
    /// Afterwards each node is named once, by its instance id.
    pub(super) fn validated(mut self, provider: &dyn GroupProvider) -> Result<Self, Error> {
        if self.expected_target_size.is_some_and(|size| i32::try_from(size).is_err()) {
            return Err(Error::invalid(format!("`expected_target_size` must be from 0 to {}", i32::MAX)));
        }
        match &mut self.change {
            Change::SetTarget { target, .. } if *target > MAX_SIZE => {
                return Err(Error::invalid(format!("the target size must be from 0 to {MAX_SIZE}")));
            }
            Change::Increase(delta) | Change::DecreaseTarget(delta) if !(1..=MAX_SIZE).contains(delta) => {
                return Err(Error::invalid(format!("`delta` must be from 1 to {MAX_SIZE}")));
            }
            Change::Remove { ids, .. } => *ids = distinct_instances(ids, provider)?,
            _ => {}
        }
        Ok(self)
    }

    pub(super) fn to_operation(&self, context: &CloudContext, author: &Author, group: &str) -> Operation {
        let (kind, summary) = describe(&self.change);
        let mut operation = context.operation(kind, author, Some(group), summary);
        operation.state = OperationState::Pending;
        if let Change::Remove { ids, .. } = &self.change {
            let untouched = |id: &String| NodeResult { id: id.clone(), outcome: NodeOutcome::NotRemoved };
            operation.nodes = ids.iter().map(untouched).collect();
        }
        operation
    }
}

fn distinct_instances(nodes: &[String], provider: &dyn GroupProvider) -> Result<Vec<String>, Error> {
    if nodes.is_empty() {
        return Err(Error::invalid("`ids` is empty; name the nodes to remove"));
    }
    if nodes.len() > MAX_REMOVED_NODES {
        return Err(Error::new(Code::TooLarge, format!("at most {MAX_REMOVED_NODES} nodes are removed at once")));
    }
    let mut seen = HashSet::new();
    let mut distinct = Vec::new();
    for id in nodes.iter().map(|node| instance_id_of(node)) {
        if let Err(cause) = provider.check_instance_id(id) {
            return Err(Error::invalid(format!("in `ids`: {cause}")).with_remedy(Remedy::DecreaseTarget));
        }
        if seen.insert(id) {
            distinct.push(id.to_owned());
        }
    }
    Ok(distinct)
}

fn describe(change: &Change) -> (OperationKind, String) {
    match change {
        Change::SetTarget { target, force } => {
            let forced = if *force { ", forced" } else { "" };
            (OperationKind::SetTargetSize, format!("set the target size to {target}{forced}"))
        }
        Change::Increase(delta) => (OperationKind::Increase, format!("increase by {delta}")),
        Change::DecreaseTarget(delta) => (OperationKind::DecreaseTarget, format!("decrease the target by {delta}")),
        Change::Cancel { at_most, .. } => {
            (OperationKind::DecreaseTarget, format!("cancel up to {at_most} of the undelivered capacity"))
        }
        Change::Remove { ids, decrement, .. } => {
            let verb = if *decrement { "remove" } else { "replace" };
            let plural = if ids.len() == 1 { "" } else { "s" };
            (OperationKind::RemoveNodes, format!("{verb} {} node{plural}", ids.len()))
        }
    }
}
