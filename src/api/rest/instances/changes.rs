//! The route of the instances' history.

use std::net::IpAddr;

use axum::response::Response;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::query::given;
use crate::api::rest::GlobalRead;
use crate::api::rest::list::page_size;
use crate::api::rest::reply::reply;
use crate::api::time::TimeRange;
use crate::api::{Problem, change_cursor};
use crate::error::Error;
use crate::model::instance::change::{AddressHolder, Change, ChangeFilter};
use crate::service::history::{History, HistoryReach, HistoryRequest};
use crate::service::instances::parse_id;
use crate::text::quoted;

/// One page of a list.
#[derive(Serialize, ToSchema)]
struct InstanceChangeList {
    items: Vec<Change>,
    /// Pass it as `cursor` to get the next page. Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
    /// With `address`: who had it between `since` and `until`, whether or not anything changed then.
    holders: Vec<AddressHolder>,
    /// The AWS clouds that were asked about.
    clouds: Vec<HistoryReach>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ChangeQuery {
    /// Only those of this cloud.
    #[param(example = "aws")]
    cloud: Option<String>,
    /// Only those of this instance.
    instance: Option<String>,
    /// Only those of the instances that have or had this IP address, also if they are gone.
    address: Option<String>,
    /// Only those that may have happened at this time or later. RFC 3339, a time of day in UTC, or a length of time ago.
    #[param(example = "1h")]
    since: Option<String>,
    /// Only those that may have happened by this time. It is written like `since`, and takes in
    /// the whole day, minute or second that it names.
    until: Option<String>,
    /// The most items in one page. No page has over 1,000.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// List changes to instances
///
/// Newest first: what differed between two reads of an instance, and its arrival and departure. Only clouds with an
/// `inventory` record them. It calls no cloud, and needs the read role.
#[utoipa::path(
    get, path = "/v1/changes", tag = "instances", params(ChangeQuery),
    responses(
        (status = 200, description = "One page of changes.", body = InstanceChangeList),
        (status = 422, description = "`unsupported`: the cloud that was named records no changes.")
    )
)]
pub async fn list_changes(request: GlobalRead<ChangeQuery>) -> Result<Response, Problem> {
    let query = &request.params;
    let named = match given(&query.cloud) {
        Some(name) => Some(request.use_cloud(name).await?.clone()),
        None => None,
    };
    named.as_deref().map(History::require_recorded).transpose()?;
    let clouds = named.map_or_else(|| request.visible_clouds(), |cloud| vec![cloud]);
    let wanted = HistoryRequest {
        client: &request.caller.name,
        lane: request.caller.lane,
        filter: query.filter(request.now())?,
        after: change_cursor::parse(given(&query.cursor).unwrap_or_default())?,
        limit: page_size(query.limit)?,
    };
    let page = request.state.fleet.history.list(&clouds, wanted).await?;
    let next_cursor = change_cursor::after(&page);
    let list = InstanceChangeList { items: page.changes, next_cursor, holders: page.holders, clouds: page.clouds };
    tokio::task::spawn_blocking(move || reply(&list, None)).await.map_err(Error::internal)?
}

impl ChangeQuery {
    fn filter(&self, now: DateTime<Utc>) -> Result<ChangeFilter, Error> {
        let TimeRange { since, until } = TimeRange::parse(&self.since, &self.until, now)?;
        let address = |text: &str| {
            let not_one = |_| Error::invalid(format!("`address` is {}, which is not an IP address", quoted(text)));
            text.parse::<IpAddr>().map_err(not_one)
        };
        Ok(ChangeFilter {
            instance: given(&self.instance).map(parse_id).transpose()?,
            address: given(&self.address).map(address).transpose()?,
            since,
            until,
        })
    }
}
