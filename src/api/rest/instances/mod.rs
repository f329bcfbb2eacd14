//! Routes of EC2 instances.

mod changes;
mod everywhere;
mod query;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::query::{Filtered, FilteredPage, filter_set};
use super::list::{MAX_LIMIT, Paging, list_schema};
use super::{AppState, CloudRead, JsonBody, Problem};
use crate::api::cache_headers::add_provenance;
use crate::api::current_request::note_instance_read;
use crate::api::rest::reply::reply_tagged;
use crate::api::snapshot::Snapshot;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::model::instance::{Details, FilterSet, InstanceId, Listing};
use crate::service::instances::{Instances, Lookup, MAX_IDS, parse_id};

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(get_instance))
        .routes(routes!(list_instances))
        .routes(routes!(search_instances))
        .routes(routes!(everywhere::find_instances))
        .routes(routes!(changes::list_changes))
        .route("/v1/clouds/{cloud}/instances/", axum::routing::get(empty_id))
}

list_schema!(InstanceList, Details);

/// What a search found.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `search_instances` writes")]
struct InstanceSearchResult {
    items: Vec<Details>,
    /// Pass it as `cursor` to get the next page. Always null for a search by ids.
    #[schema(required)]
    next_cursor: Option<String>,
    /// The ids that do not exist or fail a filter.
    missing: Vec<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes what `query` reads")]
struct FilterParameter {
    /// `NAME=VALUE,VALUE`, with EC2's names and meaning. Repeat it to require several. `\,` is a literal comma.
    #[param(example = json!(["instance-state-name=running,stopped"]), max_items = 50)]
    filter: Option<Vec<String>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes what `query` reads")]
struct ManagedParameter {
    /// Also list the instances that EC2 hides because another service manages them, such as EKS Auto Mode's nodes.
    include_managed: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"filters": [{"name": "instance-state-name", "values": ["running"]}]}))]
struct InstanceSearch {
    /// Only these instances. An empty list finds nothing; leave it out to search all.
    #[schema(example = json!(["i-0123456789abcdef0"]), max_items = 10000)]
    ids: Option<Vec<String>>,
    /// All must match.
    #[schema(max_items = 50)]
    filters: Option<Vec<InstanceFilter>>,
    /// Also find the instances that EC2 hides because another service manages them. A search by `ids` always does.
    include_managed: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct InstanceFilter {
    /// A filter name of DescribeInstances.
    #[serde(alias = "Name")]
    #[schema(example = "tag:team", min_length = 1, max_length = 255)]
    name: String,
    /// Any may match. `*` and `?` are wildcards.
    #[serde(alias = "Values")]
    #[schema(example = json!(["web"]), min_items = 1, max_items = 200)]
    values: Vec<String>,
}

/// Get one instance
///
/// Lookups from all callers are batched into few calls. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/instances/{id}", tag = "instances",
    params(("id" = String, Path, description = "The instance's id.", example = "i-0123456789abcdef0"), FilterParameter),
    responses(
        (status = 200, description = "The instance.", body = Details),
        (status = 404, description = "`not-found`: it does not exist. `no-match`: it fails a filter. `unknown-cloud`."),
    )
)]
async fn get_instance(request: CloudRead<Filtered>) -> Result<Response, Problem> {
    note_instance_read(true, &request.params.0);
    let id = parse_id(request.segment("id"))?;
    let served = request.cloud.aws()?.instances.lookup(id, &request.params.0, request.reader()).await?;
    let absence = match served.value {
        Lookup::Found(instance) => {
            return Ok(reply_tagged(instance.fingerprint, Some(served.provenance), instance.json().into()));
        }
        Lookup::NoMatch => Error::new(Code::NoMatch, format!("instance {id} does not match the filters")),
        Lookup::Absent | Lookup::Malformed => Error::new(
            Code::NotFound,
            format!("instance {id} does not exist; a new one can take a few seconds to appear"),
        ),
    };
    let mut response = Problem::from(absence).into_response();
    add_provenance(response.headers_mut(), served.provenance);
    Ok(response)
}

/// What a script sends when its variable is unset. It must not read as a listing, or as a missing instance.
async fn empty_id(_: CloudRead<FilteredPage>) -> Problem {
    Error::invalid("the instance id is empty; give one, or drop the last slash to list instances").into()
}

/// List instances
///
/// In the order of their ids. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds/{cloud}/instances", tag = "instances", params(FilterParameter, ManagedParameter, Paging),
    responses((status = 200, description = "One page of instances.", body = InstanceList))
)]
async fn list_instances(request: CloudRead<FilteredPage>) -> Result<Response, Problem> {
    let FilteredPage { filters, paging } = &request.params;
    note_instance_read(false, filters);
    request.list(paging, listing(&request.cloud.aws()?.instances, filters, request.reader())).await
}

/// Search instances by ids, filters or both
///
/// A search by ids is answered in one page, and takes neither `limit` nor `cursor`. It changes nothing,
/// and needs the read role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/instances/search", tag = "instances", params(Paging), request_body = InstanceSearch,
    responses((status = 200, description = "What was found, and which ids were not.", body = InstanceSearchResult))
)]
async fn search_instances(
    request: CloudRead<Paging>,
    JsonBody(search): JsonBody<InstanceSearch>,
) -> Result<Response, Problem> {
    let instances = &request.cloud.aws()?.instances;
    let filters = search.filters.into_iter().flatten().map(|filter| (filter.name, filter.values));
    let filters = filter_set(filters.collect())?.including_managed(search.include_managed.unwrap_or(false));
    note_instance_read(search.ids.is_some(), &filters);
    if let Some(ids) = search.ids {
        return search_by_ids(&request, instances, &ids, &filters).await;
    }
    let found = listing(instances, &filters, request.reader());
    request.list_search(&request.params, found, &format!("{filters:?}"), &missing_member([])).await
}

async fn search_by_ids(
    request: &CloudRead<Paging>,
    instances: &Arc<Instances>,
    ids: &[String],
    filters: &FilterSet,
) -> Result<Response, Problem> {
    if request.params.limit.is_some() || request.params.cursor.is_some() {
        return Err(Error::invalid("a search by ids is answered in one page; leave out `limit` and `cursor`").into());
    }
    if ids.len() > MAX_IDS {
        let detail = format!("a search takes at most {MAX_IDS} ids and this has {}; split it", ids.len());
        return Err(Error::new(Code::TooLarge, detail).into());
    }
    let ids: BTreeSet<InstanceId> = ids.iter().map(|id| parse_id(id)).collect::<Result<_, _>>()?;
    let ids = Vec::from_iter(ids);
    let (lookups, provenance) = instances.lookup_all(&ids, filters, request.reader()).await?;

    let missing = ids.iter().zip(&lookups).filter(|(_, lookup)| !matches!(lookup, Lookup::Found(_)));
    let missing = missing_member(missing.map(|(id, _)| id));
    let rows = Listing::new(lookups.into_iter().filter_map(Lookup::found).collect());
    let found: Snapshot = Snapshot { rows, provenance };
    let one_page = Paging { limit: Some(MAX_LIMIT), cursor: None };
    request.list_search(&one_page, async { Ok(found) }, "", &missing).await
}

fn missing_member<'a>(ids: impl IntoIterator<Item = &'a InstanceId>) -> String {
    let ids: serde_json::Value = ids.into_iter().map(InstanceId::as_str).collect();
    format!(",\"missing\":{ids}")
}

async fn listing(instances: &Arc<Instances>, filters: &FilterSet, reader: Reader) -> Result<Snapshot, Error> {
    let (rows, provenance) = instances.list(filters, reader).await?;
    Ok(Snapshot { rows, provenance })
}
