//! Routes of the audit trail and of freezes.

mod freezes;
mod once;

use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::once::Written;
use super::list::{Paging, Snapshot, list_schema};
use super::{AppState, GlobalRead, Problem};
use crate::model::operation::{Operation, OperationFilter, OperationState};

/// In one listing, however it is paged. `before` reaches further back.
const MAX_LISTED: u32 = 10_000;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_operations))
        .routes(routes!(get_operation))
        .routes(routes!(freezes::list_freezes, freezes::create_freeze))
        .routes(routes!(freezes::delete_freeze))
}

list_schema!(OperationList, Operation);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OperationQuery {
    /// Only those of this cloud.
    #[param(example = "aws")]
    cloud: Option<String>,
    /// Only those of this group.
    #[serde(alias = "group")]
    #[param(example = "workers")]
    node_group: Option<String>,
    /// Only those of this client.
    #[param(example = "autoscaler")]
    client: Option<String>,
    /// Only those in this state.
    state: Option<OperationState>,
    /// Only those older than the operation with this id.
    before: Option<String>,
    /// The most items in one page; 1,000 when absent.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before. It is good for five minutes.
    cursor: Option<String>,
}

/// List operations
///
/// The audit trail of resizes, removals, registrations, resource limits and freezes, newest first. One listing holds
/// 10,000 at most; `before` reaches further back. Needs the read role.
#[utoipa::path(
    get, path = "/v1/operations", tag = "operations", params(OperationQuery),
    responses((status = 200, description = "One page of operations.", body = OperationList))
)]
async fn list_operations(request: GlobalRead<OperationQuery>) -> Result<Response, Problem> {
    let (query, fleet) = (&request.params, &request.state.fleet);
    let typed = |text: &Option<String>| text.as_deref().map(|text| text.trim().to_owned());
    let filter = OperationFilter {
        visible_clouds: request.scope(),
        cloud: typed(&query.cloud),
        node_group: typed(&query.node_group),
        client: typed(&query.client),
        state: query.state,
    };
    if let Some(cloud) = &filter.cloud {
        request.caller.cloud(fleet, cloud)?;
    }
    let before = typed(&query.before);
    let snapshot = async { Snapshot::of(fleet.operations.list(&filter, before.as_deref(), MAX_LISTED).await?, None) };
    request.list(&Paging { limit: query.limit, cursor: query.cursor.clone() }, snapshot).await
}

/// Read an operation
///
/// As it now stands: one that was `unknown` settles, and one that was `applied` can still fail. Needs the read role.
#[utoipa::path(
    get, path = "/v1/operations/{id}", tag = "operations",
    params(("id" = String, Path, description = "The operation's id.", example = "op-5f0c2a9b7d1e4c3a8b6d0f21")),
    responses((status = 200, description = "The operation.", body = Operation))
)]
async fn get_operation(request: GlobalRead) -> Result<Response, Problem> {
    let operation = request.state.fleet.operations.get(request.segment("id"), request.scope().as_deref()).await?;
    request.reply(&operation, None)
}
