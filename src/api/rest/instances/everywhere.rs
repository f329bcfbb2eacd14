//! The route that searches all of the caller's clouds.

use axum::response::Response;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::api::query::given;
use crate::api::rest::GlobalRead;
use crate::api::rest::list::Paging;
use crate::api::search::{AnsweredCloud, UnansweredCloud};
use crate::api::snapshot::Snapshot;
use crate::api::{Problem, current_request};
use crate::model::instance::Details;
use crate::service::search::Query;

/// An instance, and the cloud that has it.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `find_instances` writes")]
struct FoundInstance {
    #[schema(example = "aws")]
    cloud: String,
    #[serde(flatten)]
    instance: Details,
}

/// One page of what a search found. All pages name the same clouds.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `find_instances` writes")]
struct FoundInstanceList<'a> {
    items: Vec<FoundInstance>,
    /// Pass it as `cursor` to get the next page. Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
    /// How `q` was understood, in words.
    #[schema(example = "the address 10.1.2.3")]
    searched_for: String,
    answered: Vec<AnsweredCloud<'a>>,
    /// Unless this is empty, there may be more matches.
    unanswered: Vec<UnansweredCloud<'a>>,
    /// The ids in `q` that no cloud has. Null if an unanswered cloud may have one.
    #[schema(required)]
    missing: Option<Vec<String>>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Ids, an address, a DNS name, tags as in `team=web env=prod`, `tag:KEY`, part of the `Name` tag, or `*` for all.
    #[param(example = "10.0.1.*", min_length = 1)]
    q: String,
    /// Only in this cloud.
    cloud: Option<String>,
    /// The most items in one page; 1,000 when absent.
    #[param(minimum = 1, maximum = 10000, example = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before. It is good for five minutes.
    cursor: Option<String>,
}

/// Find instances in every cloud
///
/// Searches all of the caller's AWS clouds at once, and lists by cloud and id. A cloud that fails or is slow is named in
/// `unanswered`; the search fails only if none answers. Needs the read role.
#[utoipa::path(
    get, path = "/v1/instances", tag = "instances",
    params(
        SearchQuery,
        ("Cache-Control" = Option<String>, Header, nullable = false, description = "`max-age=N` or `no-cache`, for every cloud."),
    ),
    responses(
        (status = 200, description = "One page of instances.", body = FoundInstanceList),
        (status = 422, description = "`unsupported`: there is no AWS cloud to search."),
        (status = 502, description = "`cloud-error` or `cloud-denied`: no cloud answered."),
        (status = 504, description = "`timeout`: no cloud answered."),
    )
)]
pub async fn find_instances(request: GlobalRead<SearchQuery>) -> Result<Response, Problem> {
    let SearchQuery { q, cloud, limit, cursor } = &request.params;
    let clouds = request.clouds_to_search(given(cloud))?;
    for cloud in &clouds {
        request.count_request(cloud);
    }
    let query = Query::parse(q)?;
    current_request::note_instance_read(query.is_by_ids(), query.first_try());
    let found = async {
        let Snapshot { rows, provenance } = request.search(&clouds, query, request.reader()).await?;
        let found: Snapshot = Snapshot { rows, provenance };
        Ok(found)
    };
    request.list(&Paging { limit: *limit, cursor: cursor.clone() }, found).await
}
