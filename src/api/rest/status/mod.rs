//! Routes that say how the gateway and its clouds are doing. None of them calls a cloud.

mod events;
mod inventory;
mod stats;
mod traffic;

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::stats::{CloudSummary, Stats};
use super::list::{Paging, list_schema};
use super::{AppState, GlobalRead, Problem};
use crate::api::problem::ProblemBody;
use crate::api::rest::reply::reply;
use crate::api::snapshot::Snapshot;
use crate::error::{Code, Error};
use crate::status::{Period, Severity};

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_clouds))
        .routes(routes!(get_stats))
        .routes(routes!(traffic::list_queries))
        .routes(routes!(traffic::list_requests))
        .routes(routes!(check_health))
        .routes(routes!(check_readiness))
}

list_schema!(CloudList, CloudSummary);

/// List clouds
///
/// Each cloud in the caller's scope and its health, in the order of their names. Needs the read role.
#[utoipa::path(
    get, path = "/v1/clouds", tag = "clouds", params(Paging),
    responses((status = 200, description = "One page of clouds.", body = CloudList))
)]
async fn list_clouds(request: GlobalRead<Paging>) -> Result<Response, Problem> {
    let clouds = async {
        let report = request.state.status.report(&request.caller, None);
        Snapshot::of(report.clouds.iter().map(CloudSummary::from), None)
    };
    request.list(&request.params, clouds).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StatsQuery {
    /// What the counts cover; the time since the gateway started when absent.
    #[param(inline, example = "5m")]
    window: Option<Period>,
}

/// Get the figures that the dashboard shows
///
/// Covers the clouds in the caller's scope. Needs the read role.
#[utoipa::path(
    get, path = "/v1/stats", tag = "status", params(StatsQuery),
    responses((status = 200, description = "The figures.", body = Stats))
)]
async fn get_stats(request: GlobalRead<StatsQuery>) -> Result<Response, Problem> {
    reply(&Stats::from(request.state.status.report(&request.caller, request.params.window)), None)
}

/// The state of the gateway's own process.
#[derive(Serialize, ToSchema)]
struct Liveness {
    /// `degraded` for five minutes after a background task died, and otherwise `ok`.
    status: Severity,
    /// How often each kind of background task has died and been restarted.
    #[schema(example = json!({"inventory": 1}))]
    restarted_tasks: BTreeMap<String, u64>,
}

/// Check that the gateway is alive
///
/// Does not depend on any cloud, and needs no token.
#[utoipa::path(
    get, path = "/healthz", tag = "status", responses((status = 200, description = "It is alive.", body = Liveness))
)]
async fn check_health(State(state): State<AppState>) -> Json<Liveness> {
    let mut liveness = Liveness { status: Severity::Ok, restarted_tasks: BTreeMap::new() };
    for dead in state.fleet.shared.tasks.restarted() {
        // Anyone may ask, so the name of the task's cloud is left out.
        let kind = dead.task.split_once('/').map_or(dead.task.as_str(), |(_, kind)| kind);
        *liveness.restarted_tasks.entry(kind.to_owned()).or_default() += dead.restarts;
        if dead.recently {
            liveness.status = Severity::Degraded;
        }
    }
    Json(liveness)
}

/// The answer of a gateway that takes requests.
#[derive(Serialize, ToSchema)]
struct Readiness {
    #[schema(example = true)]
    ready: bool,
}

/// Check that the gateway takes requests
///
/// A gateway on SQLite is ready whenever it answers. A replica is ready once it is active or has reached the active one,
/// and stays so through a takeover. Does not depend on any cloud, and needs no token.
#[utoipa::path(
    get, path = "/readyz", tag = "status",
    responses(
        (status = 200, description = "It is ready.", body = Readiness),
        (status = 503, description = "This replica cannot reach an active one.", body = ProblemBody, content_type = "application/problem+json"),
    )
)]
async fn check_readiness(State(state): State<AppState>) -> Result<Json<Readiness>, Problem> {
    if state.status.replicas.lock().as_ref().is_some_and(|replicas| !replicas.is_ready) {
        let detail = "this replica is not active, and has not reached the one that is; its log says why";
        return Err(Error::new(Code::StorageUnavailable, detail).into());
    }
    Ok(Json(Readiness { ready: true }))
}
