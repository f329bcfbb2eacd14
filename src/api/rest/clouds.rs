//! Routes that concern a whole cloud.

use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::operations::Written;
use super::{AppState, CloudAdmin, Problem};
use crate::service::CacheKind;

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(invalidate_cache)).routes(routes!(refresh_cloud))
}

#[derive(Deserialize, IntoParams)]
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
async fn invalidate_cache(request: CloudAdmin<Invalidation>) -> Result<Written, Problem> {
    let CloudAdmin { context, cloud, params } = request;
    let invalidate = async move { cloud.invalidate(params.kind, params.id.as_deref()).map(|()| Written::NO_CONTENT) };
    context.once(context.key_for(&())?, invalidate).await
}

/// Read everything of this cloud again
///
/// Answers when the node groups and reservations have been read. Instances and images are read when next asked for.
/// Needs the admin role.
#[utoipa::path(
    post, path = "/v1/clouds/{cloud}/refresh", tag = "clouds",
    responses((status = 204, description = "Refreshed."))
)]
async fn refresh_cloud(request: CloudAdmin) -> Result<Written, Problem> {
    let cloud = request.cloud.clone();
    request.once(request.key_for(&())?, async move { cloud.refresh().await.map(|()| Written::NO_CONTENT) }).await
}
