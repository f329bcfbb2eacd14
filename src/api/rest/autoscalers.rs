//! The autoscalers that the gateway serves. Listing them calls no cloud.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::list::{Paging, list_schema};
use super::{AppState, GlobalRead, Problem};
use crate::api::snapshot::Snapshot;
use crate::model::node_group::GroupSelector;
use crate::status::{AutoscalerStatus, GroupState, GroupStatus};

pub fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(list_autoscalers))
}

list_schema!(AutoscalerList, Autoscaler);

/// List autoscalers
///
/// Each Cluster Autoscaler in the caller's scope and its node groups, in the order of their names. A caller that is
/// limited to some groups sees only those, and only the autoscalers that have one. Needs the read role.
#[utoipa::path(
    get, path = "/v1/autoscalers", tag = "status", params(Paging),
    responses((status = 200, description = "One page of autoscalers.", body = AutoscalerList))
)]
async fn list_autoscalers(request: GlobalRead<Paging>) -> Result<Response, Problem> {
    let autoscalers = async {
        let autoscalers = request.state.status.autoscalers.current(&request.caller).await?;
        Snapshot::of(autoscalers.iter().map(Autoscaler::from), None)
    };
    request.list(&request.params, autoscalers).await
}

/// One Cluster Autoscaler that the gateway serves.
#[derive(Serialize, ToSchema)]
struct Autoscaler {
    /// Also its name as a client, in operations, stats and logs.
    #[schema(example = "blue")]
    name: String,
    #[schema(example = "aws")]
    cloud: String,
    /// The address that it calls, as in the settings.
    #[schema(example = "127.0.0.1:8086")]
    listen: String,
    /// Whether it must present a client certificate. Otherwise its port alone identifies it.
    mutual_tls: bool,
    /// The name that its certificate must hold. Null if any certificate of the authority will do.
    #[schema(required, example = "blue")]
    certificate_name: Option<String>,
    selector: AutoscalerSelector,
    /// Null if it has not called since the gateway started.
    #[schema(required)]
    last_call_at: Option<DateTime<Utc>>,
    /// It has called, but not in the last five minutes.
    silent: bool,
    /// Set while its cluster's nodes have other provider ids than their instances are listed with.
    #[schema(required)]
    provider_id_mismatch: Option<String>,
    /// In the order of their ids.
    node_groups: Vec<AutoscalerGroup>,
}

/// Which of the served groups an autoscaler has: all of them when both fields are null.
#[derive(Serialize, ToSchema)]
struct AutoscalerSelector {
    /// A group must have them all. `*` matches any value.
    #[schema(required, example = json!({"k8s.io/cluster-autoscaler/blue": "*"}))]
    tags: Option<BTreeMap<String, String>>,
    #[schema(required, value_type = Option<Vec<String>>)]
    node_groups: Option<BTreeSet<String>>,
}

/// A node group as its autoscaler is told of it. Sizes count nodes, and are null unless it is `offered`.
#[derive(Serialize, ToSchema)]
struct AutoscalerGroup {
    #[schema(example = "workers")]
    id: String,
    /// The display name, where it is not the id.
    #[schema(required)]
    name: Option<String>,
    state: AutoscalerGroupState,
    /// Why it is not `offered`.
    #[schema(required)]
    reason: Option<String>,
    #[schema(required, example = 1)]
    min_size: Option<u32>,
    #[schema(required, example = 10)]
    max_size: Option<u32>,
    #[schema(required, example = 3)]
    target_size: Option<u32>,
    /// The other autoscalers that have it. They would undo each other's changes.
    shared_with: Vec<String>,
    warnings: Vec<String>,
}

/// The autoscaler is told only of `offered` groups. A `pending` one waits for an answer from the cloud, and a
/// `left-out` one for someone to act.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
enum AutoscalerGroupState {
    Offered,
    Pending,
    LeftOut,
}

impl From<&AutoscalerStatus> for Autoscaler {
    fn from(status: &AutoscalerStatus) -> Self {
        let settings = status.settings();
        Self {
            name: settings.name.clone(),
            cloud: settings.cloud.clone(),
            listen: settings.listen.to_string(),
            mutual_tls: settings.tls.is_some(),
            certificate_name: settings.certificate_name.clone(),
            selector: match status.selector() {
                GroupSelector::All => AutoscalerSelector { tags: None, node_groups: None },
                GroupSelector::Tags(tags) => AutoscalerSelector { tags: Some(tags), node_groups: None },
                GroupSelector::Ids(ids) => AutoscalerSelector { tags: None, node_groups: Some(ids) },
            },
            last_call_at: status.last_call,
            silent: status.is_silent,
            provider_id_mismatch: status.id_mismatch.clone(),
            node_groups: status.groups.iter().map(|group| AutoscalerGroup::from(&**group)).collect(),
        }
    }
}

impl From<&GroupStatus> for AutoscalerGroup {
    fn from(group: &GroupStatus) -> Self {
        let report = &group.report;
        let sizes = report.sizes.as_ref().ok();
        Self {
            id: report.id.clone(),
            name: group.name().map(str::to_owned),
            state: match group.state() {
                GroupState::Offered => AutoscalerGroupState::Offered,
                GroupState::Pending => AutoscalerGroupState::Pending,
                GroupState::LeftOut => AutoscalerGroupState::LeftOut,
            },
            reason: report.sizes.as_ref().err().map(|omission| omission.reason.clone()),
            min_size: sizes.map(|sizes| sizes.min),
            max_size: sizes.map(|sizes| sizes.max),
            target_size: sizes.map(|sizes| sizes.target),
            shared_with: group.shared_with().map(str::to_owned).collect(),
            warnings: report.warnings.clone(),
        }
    }
}
