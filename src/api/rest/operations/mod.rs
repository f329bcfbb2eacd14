//! Routes of operations, the audit trail and freezes.

mod audit;
mod freezes;

use async_trait::async_trait;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::list::page_size;
use super::waiting::{Look, PreferParameter, Wait, Watched};
use super::{AppState, GlobalRead, Problem, RestRequest};
use crate::api::cursors::not_a_cursor;
use crate::api::query::given;
use crate::api::rest::reply::reply;
use crate::api::time::TimeRange;
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::model::operation::{Operation, OperationFilter, OperationState};
use crate::service::operations::OperationSelection;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_operations))
        .routes(routes!(get_operation))
        .routes(routes!(audit::list_audit_entries))
        .routes(routes!(freezes::list_freezes, freezes::create_freeze))
        .routes(routes!(freezes::delete_freeze))
}

/// One page of a list.
#[derive(Serialize, ToSchema)]
struct OperationList {
    items: Vec<Operation>,
    /// Pass it as `cursor` to get the next page. Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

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
    /// Only the removals that named this instance, by its id or its Kubernetes provider id.
    instance: Option<String>,
    /// Only those that began at this time or later. RFC 3339, a time of day in UTC, or a length of time ago.
    #[param(example = "1h")]
    since: Option<String>,
    /// Only those that began by this time. It is written like `since`, and takes in the whole day, minute or
    /// second that it names.
    until: Option<String>,
    /// Only those older than the operation with this id.
    before: Option<String>,
    /// The most items in one page; 1,000 when absent.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List operations
///
/// Resizes, removals, registrations, resource limits and freezes, newest first. Each page shows its
/// operations as they stand when it is read. Needs the read role.
#[utoipa::path(
    get, path = "/v1/operations", tag = "operations", params(OperationQuery),
    responses((status = 200, description = "One page of operations.", body = OperationList))
)]
async fn list_operations(request: GlobalRead<OperationQuery>) -> Result<Response, Problem> {
    let query = &request.params;
    let operations = &request.state.fleet.operations;
    let trimmed = |text: &Option<String>| text.as_deref().map(|text| text.trim().to_owned());
    let filter = OperationFilter {
        cloud: trimmed(&query.cloud),
        node_group: trimmed(&query.node_group),
        client: trimmed(&query.client),
        state: query.state,
    };
    if let Some(cloud) = &filter.cloud {
        request.use_cloud(cloud).await?;
    }
    let TimeRange { since, until } = TimeRange::parse(&query.since, &query.until, request.now())?;
    let instance = given(&query.instance).map(|typed| request.instance_id(typed)).transpose()?;
    let selection = OperationSelection { filter: &filter, groups: &[], since, until, instance: instance.as_deref() };
    let limit = page_size(query.limit)?;
    let client = &request.caller.name;
    // The times as typed, since one like `1h` is another time for each page.
    let typed = format!("{client} {filter:?} {:?}", [&query.before, &query.since, &query.until, &instance]);
    let query_digest = hex::encode(Fingerprint::of(typed.as_bytes()));

    let visibility = request.visibility();
    // One more than a page shows whether another page follows.
    let list = async |before| operations.list(client, &visibility, selection, before, limit as u32 + 1).await;
    let mut items = match query.cursor.as_deref().filter(|cursor| !cursor.is_empty()) {
        Some(cursor) => match list(Some(last_operation_of(cursor, &query_digest)?)).await {
            Err(error) if error.code == Code::NotFound => return Err(cursor_expired().into()),
            listed => listed?,
        },
        None => list(query.before.as_deref().map(str::trim)).await?,
    };
    let next_cursor = (items.len() > limit).then(|| format!("{}.{query_digest}", items[limit - 1].id));
    items.truncate(limit);
    reply(&OperationList { items, next_cursor }, None)
}

/// A cursor is the id of its page's last operation and a digest of the query, so nothing is held for it.
fn last_operation_of<'a>(cursor: &'a str, query_digest: &str) -> Result<&'a str, Error> {
    match cursor.trim().split_once('.') {
        Some((id, digest)) if digest == query_digest => Ok(id),
        Some(_) => Err(cursor_expired()),
        None => Err(not_a_cursor()),
    }
}

fn cursor_expired() -> Error {
    let detail = "this cursor's operation is no longer kept, or the filters are not its first page's; start again";
    Error::new(Code::CursorExpired, detail)
}

/// Read an operation
///
/// As it now stands: one that was `unknown` settles, and one that was `applied` can still fail. Needs the read role.
#[utoipa::path(
    get, path = "/v1/operations/{id}", tag = "operations",
    params(
        ("id" = String, Path, description = "The operation's id.", example = "op-5f0c2a9b7d1e4c3a8b6d0f21"),
        PreferParameter
    ),
    responses((status = 200, description = "The operation.", body = Operation))
)]
async fn get_operation(request: GlobalRead, wait: Option<Wait>) -> Result<Response, Problem> {
    let first = operation_reply(&request).await?;
    let Some(wait) = wait else { return Ok(first) };
    Ok(wait.for_change(first, request.into_inner(), OperationInPath).await)
}

async fn operation_reply(request: &RestRequest) -> Result<Response, Problem> {
    let operation = request.state.fleet.operations.get(request.segment("id"), Some(&request.visibility())).await?;
    reply(&operation, None)
}

struct OperationInPath;

#[async_trait]
impl Watched for OperationInPath {
    async fn look(&self, request: &RestRequest) -> Result<Look, Problem> {
        let changed = Box::pin(request.state.fleet.operations.next_change(request.segment("id")));
        Ok(Look { reply: operation_reply(request).await?, changed })
    }
}
