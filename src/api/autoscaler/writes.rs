//! The RPCs that write.

use std::sync::Arc;

use super::messages::{DeleteNodesRequest, ResizeRequest};
use crate::api::current_request::note_operation;
use crate::error::Error;
use crate::model::operation::Operation;
use crate::service::author::Author;
use crate::service::node_groups::WriteError;
use crate::service::node_groups::autoscaler::{Autoscaler, ClusterNode};

pub async fn increase(autoscaler: Arc<Autoscaler>, author: Author, request: ResizeRequest) -> Result<(), Error> {
    if request.delta <= 0 {
        return Err(Error::invalid(format!("an increase needs a positive delta, not {}", request.delta)));
    }
    noted(autoscaler.increase(author, &request.id, request.delta.unsigned_abs()).await)
}

pub async fn decrease_target(autoscaler: Arc<Autoscaler>, author: Author, request: ResizeRequest) -> Result<(), Error> {
    if request.delta >= 0 {
        return Err(Error::invalid(format!("a decrease needs a negative delta, not {}", request.delta)));
    }
    noted(autoscaler.decrease_target(author, &request.id, request.delta.unsigned_abs()).await)
}

pub async fn delete_nodes(
    autoscaler: Arc<Autoscaler>,
    author: Author,
    request: DeleteNodesRequest,
) -> Result<(), Error> {
    let nodes: Vec<ClusterNode> = request.nodes.into_iter().map(Into::into).collect();
    noted(autoscaler.delete_nodes(author, &request.id, &nodes).await)
}

/// The reply has no room for the operation, so only the request's line in the log names it.
fn noted(outcome: Result<Option<Operation>, WriteError>) -> Result<(), Error> {
    let (operation, result) = match outcome {
        Ok(operation) => (operation, Ok(())),
        Err(WriteError { error, operation }) => (operation.map(|boxed| *boxed), Err(error)),
    };
    if let Some(operation) = &operation {
        note_operation(operation);
    }
    result
}
