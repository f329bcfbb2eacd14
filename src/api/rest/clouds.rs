//! Routes that concern a whole cloud.

use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::StoredResponse;
use super::{AppState, CloudAdmin, Problem};
use crate::service::CacheKind;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(invalidate_cache)).routes(routes!(refresh_cloud))
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Invalidation {
    /// Which cache; all when absent.
    #[param(example = "instances")]
    kind: Option<CacheKind>,
    /// One entry of that cache; all when absent.
    #[param(example = "i-0123456789abcdef0")]
    id: Option<String>,
}

/// Make the next read ask the cloud
///
/// Never drops the reservation ledger, claims or records of writes. Needs the admin role.
#[utoipa::path(
    delete, path = "/v1/clouds/{cloud}/cache", tag = "clouds", params(Invalidation),
    responses((status = 204, description = "Invalidated."))
)]
async fn invalidate_cache(request: CloudAdmin<Invalidation>) -> Result<StoredResponse, Problem> {
    let key = request.key_for(&())?;
    let cloud = request.cloud.clone();
    let author = request.plain_author();
    let Invalidation { kind, id } = request.params.clone();
    let invalidate =
        async move { cloud.invalidate(&author, kind, id.as_deref()).await.map(|_| StoredResponse::NO_CONTENT) };
    request.once(key, invalidate).await
}

/// Read everything of this cloud again
///
/// Answers when the node groups and reservations have been read. Instances and images are read when next asked for.
/// Needs the admin role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/refresh", tag = "clouds",
    responses((status = 204, description = "Refreshed."))
)]
async fn refresh_cloud(request: CloudAdmin) -> Result<StoredResponse, Problem> {
    let cloud = request.cloud.clone();
    let author = request.plain_author();
    let refresh = async move { cloud.refresh(&author).await.map(|()| StoredResponse::NO_CONTENT) };
    let key = request.key_for(&())?;
    request.once(key, refresh).await
}
