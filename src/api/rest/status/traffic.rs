//! Routes that say what clients ask, and which of their requests went wrong.

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::Problem;
use crate::api::cursors::not_a_cursor;
use crate::api::query::given;
use crate::api::rest::GlobalRead;
use crate::api::rest::list::{Paging, list_schema, page_size};
use crate::api::rest::reply::reply;
use crate::api::snapshot::Snapshot;
use crate::api::time::TimeRange;
use crate::status::{
    MAX_REQUESTS_PER_PAGE, NotableRequest, Period, QueryFilter, QueryOrder, QueryStats, RequestFilter, RequestOutcome,
};

list_schema!(QueryList, QueryStats);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QueriesQuery {
    /// Only those of this client.
    client: Option<String>,
    /// Only those of this cloud.
    #[param(example = "aws")]
    cloud: Option<String>,
    /// What the counts cover; the time since the gateway started when absent.
    #[param(inline, example = "5m")]
    window: Option<Period>,
    /// `calls` when absent.
    #[param(inline)]
    order: Option<QueryOrder>,
    /// The most items in one page; 1,000 when absent.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before. It is good for five minutes.
    cursor: Option<String>,
}

/// List what clients ask
///
/// Each client's kinds of request, the most costly or the most frequent first, with the setting that would save calls.
/// It calls no cloud, and needs the read role.
#[utoipa::path(
    get, path = "/v1/queries", tag = "status", params(QueriesQuery),
    responses((status = 200, description = "One page of queries.", body = QueryList))
)]
pub async fn list_queries(request: GlobalRead<QueriesQuery>) -> Result<Response, Problem> {
    let query = &request.params;
    let cloud = given(&query.cloud).map(|name| request.require_visible(name)).transpose()?;
    let filter = QueryFilter { client: given(&query.client), cloud, order: query.order.unwrap_or_default() };
    let queries = async { Snapshot::of(request.state.status.queries(&request.caller, &filter, query.window), None) };
    request.list(&Paging { limit: query.limit, cursor: query.cursor.clone() }, queries).await
}

/// One page of a list.
#[derive(Serialize, ToSchema)]
struct RequestList {
    items: Vec<NotableRequest>,
    /// Pass it as `cursor` to get the next page. Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RequestsQuery {
    /// Only that with this `X-Request-Id`, or those with this `cloud_request_id`.
    id: Option<String>,
    /// Only those of this client.
    client: Option<String>,
    /// Only those of this cloud.
    #[param(example = "aws")]
    cloud: Option<String>,
    /// Only those that ended this way.
    outcome: Option<RequestOutcome>,
    /// Only those that ended at this time or later. RFC 3339, a time of day in UTC, or a length of time ago.
    #[param(example = "1h")]
    since: Option<String>,
    /// Only those that ended by this time. It is written like `since`, and takes in the whole day, minute or
    /// second that it names.
    until: Option<String>,
    /// The most items in one page. No page has over 1,000.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List failed, refused and slow requests
///
/// Newest first. The gateway keeps each client's latest 200 of each outcome in memory, and before those one for each
/// minute and kind. It calls no cloud, and needs the read role.
#[utoipa::path(
    get, path = "/v1/requests", tag = "status", params(RequestsQuery),
    responses((status = 200, description = "One page of requests.", body = RequestList))
)]
pub async fn list_requests(request: GlobalRead<RequestsQuery>) -> Result<Response, Problem> {
    let query = &request.params;
    let TimeRange { since, until } = TimeRange::parse(&query.since, &query.until, request.now())?;
    let filter = RequestFilter {
        id: given(&query.id),
        client: given(&query.client),
        cloud: given(&query.cloud).map(|name| request.require_visible(name)).transpose()?,
        outcome: query.outcome,
        since,
        until,
        before: given(&query.cursor).map(str::parse).transpose().map_err(|_| not_a_cursor())?,
    };
    let limit = page_size(query.limit)?.min(MAX_REQUESTS_PER_PAGE);
    let page = request.state.status.notable_requests.list(&request.caller, &filter, limit);
    reply(&RequestList { items: page.requests, next_cursor: page.next.map(|next| next.to_string()) }, None)
}
