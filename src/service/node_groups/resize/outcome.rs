//! The state that a write ends in, and what its caller is told.

use crate::error::{Code, Error, Remedy};
use crate::model::node_group::PlanError;
use crate::model::operation::{NodeOutcome, Operation, OperationState, REPEAT_WARNING, WriteRecord};
use crate::text::quoted;

/// The most nodes that an error names.
const MAX_NAMED: usize = 5;

/// A write that was not applied, or not wholly.
#[derive(Debug)]
pub struct WriteError {
    pub error: Error,
    /// Absent if the request never got as far as being an operation.
    pub operation: Option<Box<Operation>>,
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self { error, operation: None }
    }
}

/// The answer to a repeated request: its operation, as it now stands.
pub fn replay(operation: Operation) -> Result<Operation, WriteError> {
    let error = match (operation.state, &operation.error) {
        (OperationState::Applied | OperationState::Planned, _) => return Ok(operation),
        (_, Some(error)) => error.into(),
        (_, None) => Error::new(Code::InProgress, "this write is still running").with_remedy(Remedy::RepeatWithKey),
    };
    Err(WriteError { error, operation: Some(Box::new(operation)) })
}

/// Ends a write that `cause` stopped, in whatever state its calls have left it. Returns what its
/// caller is told.
pub fn conclude(write: &mut WriteRecord, cause: Error) -> Error {
    let state = write.state_so_far();
    let operation = &mut write.operation;
    operation.state = state;
    if matches!(state, OperationState::Applied | OperationState::Partial) {
        operation.target_size = write.tracking.reached;
    }
    let error = match state {
        OperationState::Unknown => {
            let what = cause.cloud.as_ref().map_or(cause.detail, |cloud| cloud.to_string());
            let detail = format!(
                "the write may have taken effect ({what}); the gateway finds out by reading the group, \
                 so {REPEAT_WARNING}"
            );
            Error { code: Code::OutcomeUnknown, detail, remedy: None, ..cause }
        }
        OperationState::Partial => {
            let left = operation.nodes.iter().filter(|node| node.outcome == NodeOutcome::NotRemoved).count();
            let detail = format!("{left} of {} nodes were not removed: {cause}", operation.nodes.len());
            Error { code: Code::PartlyApplied, detail, ..cause }
        }
        _ => cause,
    };
    operation.error = (state != OperationState::Applied).then(|| (&error).into());
    error
}

pub fn plan_refused(error: PlanError) -> Error {
    match error {
        PlanError::AboveMax { target, max: Some(max) } => {
            let detail = format!("a target size of {target} is above the group's maximum of {max}");
            Error::new(Code::AboveMaxSize, detail)
        }
        PlanError::AboveMax { max: None, .. } => {
            let detail = "the group has no maximum size, so it is not grown; \
                 give it a `max_size` in the settings or its registration";
            Error::new(Code::AboveMaxSize, detail)
        }
        PlanError::BelowMin { target, min } => {
            let detail = format!("a target size of {target} is below the group's minimum of {min}");
            Error::new(Code::BelowMinSize, detail)
        }
        PlanError::WouldRemoveNodes { target, delivered } => {
            let detail = format!(
                "a target size of {target} is below the {delivered} that its nodes provide, \
                 so the cloud would choose some to terminate"
            );
            Error::new(Code::WouldRemoveNodes, detail).with_remedy(Remedy::NameNodesOrForce)
        }
        PlanError::UnknownDelivery(node) => {
            let detail = format!(
                "the weight of node {} is not known, so a lower target size could have the cloud \
                 terminate nodes",
                quoted(&node)
            );
            Error::new(Code::WouldRemoveNodes, detail).with_remedy(Remedy::ForceTarget)
        }
        PlanError::UnknownDecrement(node) => {
            let detail = format!(
                "the weight of node {} is not known, so neither is the target size that its removal \
                 would leave; check that the gateway may describe instance types",
                quoted(&node)
            );
            Error::new(Code::Unsupported, detail).with_remedy(Remedy::ReplaceNode)
        }
        PlanError::MayNotLeave { node, reason } => {
            let code = reason.code.map(|code| format!("{code}: ")).unwrap_or_default();
            let detail = format!(
                "node {} shows as leaving, but may not be terminated ({code}{}); \
                 try again when its state has changed",
                quoted(&node),
                reason.message
            );
            Error::new(Code::CloudBusy, detail)
        }
        PlanError::NotMembers(ids) => {
            let named: Vec<_> = ids.iter().take(MAX_NAMED).map(|id| quoted(id)).collect();
            let mut detail = format!("not in this group: {}", named.join(", "));
            if ids.len() > MAX_NAMED {
                detail += &format!(" and {} more", ids.len() - MAX_NAMED);
            }
            Error::new(Code::NotAMember, detail).with_remedy(Remedy::DecreaseTarget)
        }
        PlanError::Stopped(node) => {
            let detail = format!("node {} is stopped or on standby, so it is left alone", quoted(&node));
            Error::new(Code::NotAMember, detail)
        }
        PlanError::SizeChanged { expected, found } => {
            let detail = format!("the target size is {found}, not the expected {expected}; read it and decide again");
            Error::new(Code::TargetSizeChanged, detail)
        }
        PlanError::Lagging => {
            let detail = "the cloud does not show the last write to this group yet; try again in a moment";
            Error::new(Code::CloudBusy, detail)
        }
    }
}
