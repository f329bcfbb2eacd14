//! The route of the audit trail.

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::Problem;
use crate::api::cursors::not_a_cursor;
use crate::api::query::given;
use crate::api::rest::GlobalRead;
use crate::api::rest::list::page_size;
use crate::api::rest::reply::reply;
use crate::api::time::TimeRange;
use crate::model::audit::{AuditCursor, AuditEntry, AuditFilter, Topic};
use crate::service::audit;

/// One page of a list.
#[derive(Serialize, ToSchema)]
struct AuditList {
    items: Vec<AuditEntry>,
    /// Pass it as `cursor` to get the next page. Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Only those of this cloud.
    #[param(example = "aws")]
    cloud: Option<String>,
    /// Only those of this client.
    client: Option<String>,
    /// Only those of this topic.
    #[param(inline)]
    topic: Option<Topic>,
    /// Only those of this node group's or reservation's id, or this node class's name.
    subject: Option<String>,
    /// Only those that named or touched this instance, by its id or its Kubernetes provider id.
    instance: Option<String>,
    /// Only those of this time or later. RFC 3339, a time of day in UTC, or a length of time ago.
    #[param(example = "1h")]
    since: Option<String>,
    /// Only those up to this time. It is written like `since`, and takes in the whole day, minute or
    /// second that it names.
    until: Option<String>,
    /// The most items in one page. No page has over 1,000.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List who changed what
///
/// Newest first: operations, writes through the proxy, and changes to node classes, reservations, caches and settings.
/// It calls no cloud, and needs the read role.
#[utoipa::path(
    get, path = "/v1/audit", tag = "operations", params(AuditQuery),
    responses((status = 200, description = "One page of the audit trail.", body = AuditList))
)]
pub async fn list_audit_entries(request: GlobalRead<AuditQuery>) -> Result<Response, Problem> {
    let query = &request.params;
    let TimeRange { since, until } = TimeRange::parse(&query.since, &query.until, request.now())?;
    let filter = AuditFilter {
        cloud: given(&query.cloud).map(|name| request.require_visible(name)).transpose()?.map(str::to_owned),
        client: given(&query.client).map(str::to_owned),
        topic: query.topic,
        subjects: given(&query.subject).map(str::to_owned).into_iter().collect(),
        instance: given(&query.instance).map(|typed| request.instance_id(typed)).transpose()?,
        since,
        until,
    };
    let cursor = given(&query.cursor).map_or(Ok(AuditCursor::NEWEST), str::parse).map_err(|()| not_a_cursor())?;
    let shared = &request.state.fleet.shared;
    let page =
        audit::list(shared, &request.caller.name, &request.visibility(), &filter, cursor, page_size(query.limit)?)
            .await?;
    let items = page.entries.into_iter().map(|(_, entry)| entry).collect();
    reply(&AuditList { items, next_cursor: page.next.map(|next| next.to_string()) }, None)
}
