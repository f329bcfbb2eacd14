//! The words for what cannot be read or done. Each names the cause and what to do.

use super::slot::Slot;
use crate::cloud::{CloudError, Kind};
use crate::error::{Code, Error, Remedy};
use crate::flow::cache::LoadError;
use crate::model::node_group::Objection;
use crate::model::operation::{Operation, OperationState};
use crate::text::quoted;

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

/// The answer that an operation gives, as it now stands.
pub fn answer_of(operation: Operation) -> Result<Operation, WriteError> {
    let error = match (operation.state, &operation.error) {
        (OperationState::Applied | OperationState::Planned, _) => return Ok(operation),
        (_, Some(error)) => error.into(),
        (_, None) => Error::new(Code::InProgress, "this write is still running").with_remedy(Remedy::RepeatWithKey),
    };
    Err(WriteError { error, operation: Some(Box::new(operation)) })
}

pub fn absent() -> CloudError {
    CloudError::new(Kind::NotFound, "the cloud does not list it")
}

pub fn last_failure(slot: &Slot) -> CloudError {
    slot.state.lock().failure.as_ref().map_or_else(CloudError::no_answer, |failure| failure.value.clone())
}

pub fn unregistered(id: &str) -> Error {
    let advice = "add it to `node_groups` in the settings or tag it for discovery";
    Error::new(Code::NotFound, format!("node group {} is not registered; {advice}", quoted(id)))
        .with_remedy(Remedy::RegisterGroup)
}

pub fn unread(id: &str, error: CloudError) -> Error {
    if error.kind != Kind::NotFound {
        return error.into();
    }
    let detail = format!("node group {} was not found ({error}); check its id, the account and the region", quoted(id));
    Error { cloud: Some(Box::new(error)), ..Error::new(Code::NotFound, detail) }
}

pub fn objected(objection: Objection) -> Error {
    let remedy = match objection {
        Objection::WouldRemoveNodes { .. } => Some(Remedy::NameNodesOrForce),
        Objection::UnknownDelivery(_) => Some(Remedy::ForceTarget),
        Objection::UnknownDecrement(_) => Some(Remedy::ReplaceNode),
        Objection::NotMembers(_) => Some(Remedy::DecreaseTarget),
        _ => None,
    };
    let (code, detail) = match objection {
        Objection::AboveMax { target, max: Some(max) } => {
            (Code::AboveMaxSize, format!("a target size of {target} is above the group's maximum of {max}"))
        }
        Objection::AboveMax { max: None, .. } => {
            let advice = "give it a `max_size` in the settings or its registration";
            (Code::AboveMaxSize, format!("the group has no maximum size, so it is not grown; {advice}"))
        }
        Objection::BelowMin { target, min } => {
            (Code::BelowMinSize, format!("a target size of {target} is below the group's minimum of {min}"))
        }
        Objection::WouldRemoveNodes { target, delivered } => (
            Code::WouldRemoveNodes,
            format!(
                "a target size of {target} is below the {delivered} that its nodes provide, so the cloud would choose \
                 some to terminate"
            ),
        ),
        Objection::UnknownDelivery(node) => (
            Code::WouldRemoveNodes,
            format!(
                "the weight of node {} is not known, so a lower target size could have the cloud terminate nodes",
                quoted(&node)
            ),
        ),
        Objection::UnknownDecrement(node) => (
            Code::Unsupported,
            format!(
                "the weight of node {} is not known, so neither is the target size that its removal would leave; check \
                 that the gateway may describe instance types",
                quoted(&node)
            ),
        ),
        Objection::MayNotLeave { node, reason } => {
            let code = reason.code.map(|code| format!("{code}: ")).unwrap_or_default();
            let cause = format!("node {} shows as leaving, but may not be terminated", quoted(&node));
            (Code::CloudBusy, format!("{cause} ({code}{}); try again when its state has changed", reason.message))
        }
        Objection::NotMembers(ids) => {
            let named: Vec<_> = ids.iter().take(MAX_NAMED).map(|id| quoted(id)).collect();
            let more = ids.len().checked_sub(MAX_NAMED + 1).map(|more| format!(" and {} more", more + 1));
            let (named, more) = (named.join(", "), more.unwrap_or_default());
            (Code::NotAMember, format!("not in this group: {named}{more}"))
        }
        Objection::SizeChanged { expected, found } => (
            Code::TargetSizeChanged,
            format!("the target size is {found}, not the expected {expected}; read it and decide again"),
        ),
        Objection::Lagging => (
            Code::CloudBusy,
            "the cloud does not show the last write to this group yet; try again in a moment".to_owned(),
        ),
    };
    Error { remedy, ..Error::new(code, detail) }
}
