//! Errors in words for people, with each remedy in terms of the dashboard's pages and forms.

use super::view::words;
use crate::error::{Error, Remedy};
use crate::model::operation::{OperationError, REPEAT_WARNING};

pub fn explain(error: &Error) -> String {
    let cause = words::sentence(&error.detail);
    match &error.remedy {
        Some(remedy) => format!("{cause} {}", advice(remedy)),
        None => cause,
    }
}

/// As stored with an operation, but for the idempotency key, which a page has no field for.
pub fn stored_detail(error: &OperationError) -> String {
    error.detail.replace(REPEAT_WARNING, "wait for the outcome before you try again")
}

fn advice(remedy: &Remedy) -> &'static str {
    match remedy {
        Remedy::RepeatWithKey => "Check on the Operations page how it ended before you try again.",
        Remedy::UseNewKey => "Load the form's page again, and fill it in anew.",
        Remedy::ListOperations => "The Operations page shows how it ended.",
        Remedy::ListClouds => "The overview lists the clouds.",
        Remedy::ListFreezes => "It may have been lifted already. The Node groups page lists those in force.",
        Remedy::LiftFreeze(_) => "An admin can lift the freeze with the button in its banner.",
        Remedy::RegisterGroup => "An admin can also register it on the API page.",
        Remedy::CreateNodeClass => "The Node classes page lists those that exist.",
        Remedy::NameNodesOrForce => "Instead, tick the nodes to remove, or let the cloud choose them.",
        Remedy::ForceTarget => "To accept that, let the cloud choose the nodes.",
        Remedy::ReplaceNode => "Or have the node replaced, which keeps the target size.",
        Remedy::DecreaseTarget => "A node that has no instance yet can be cancelled under Resize.",
    }
}
