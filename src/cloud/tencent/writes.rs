//! Resizes and removals. Tencent's writes have no precondition and no idempotency token.

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, ApiAction};
use super::group::non_empty;
use crate::cloud::groups::Receipt;
use crate::cloud::{CloudError, Kind, WriteConditions};
use crate::model::node_group::{Group, ScalingMode};

const RESIZE: ApiAction = ApiAction::auto_scaling("ModifyDesiredCapacity");
const REMOVE: ApiAction = ApiAction::auto_scaling("RemoveInstances");
const STOP: ApiAction = ApiAction::auto_scaling("StopAutoScalingInstances");

pub enum Removal {
    Destroy,
    Stop,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Accepted {
    activity_id: Option<String>,
}

pub fn removal(group: &Group, decrement: bool) -> Result<Removal, CloudError> {
    let reason = match group.scaling_mode {
        _ if !decrement => "Tencent Cloud lowers the size with every removal; remove the nodes, then increase the size",
        Some(ScalingMode::Classic) => return Ok(Removal::Destroy),
        Some(ScalingMode::WakeUpStopped) => return Ok(Removal::Stop),
        Some(ScalingMode::Unknown) | None => {
            "the group's scaling mode is unknown, so it is not known whether its nodes should be destroyed or stopped; \
             set the mode in the group's service settings"
        }
    };
    Err(CloudError::new(Kind::Unsupported, reason))
}

pub async fn resize(
    api: &Api,
    group: &Group,
    target: u32,
    conditions: WriteConditions<'_>,
) -> Result<Receipt, CloudError> {
    send(api, RESIZE, &json!({ "AutoScalingGroupId": group.id, "DesiredCapacity": target }), conditions).await
}

pub async fn remove(
    api: &Api,
    group: &Group,
    nodes: &[String],
    how: Removal,
    conditions: WriteConditions<'_>,
) -> Result<Receipt, CloudError> {
    let mut request = json!({ "AutoScalingGroupId": group.id, "InstanceIds": nodes });
    if let Removal::Destroy = how {
        return send(api, REMOVE, &request, conditions).await;
    }
    request["StoppedMode"] = "STOP_CHARGING".into();
    match send(api, STOP, &request, conditions).await {
        // Tencent rejected the call and stopped nothing, so a second call repeats no write.
        Err(error) if error.has_code("ResourceUnavailable.InstanceNotSupportStopCharging") => {
            tracing::warn!(group = ?group.id, ?nodes, "these nodes will still be charged for while they are stopped");
            request["StoppedMode"] = "KEEP_CHARGING".into();
            send(api, STOP, &request, conditions).await
        }
        result => result,
    }
}

async fn send(
    api: &Api,
    action: ApiAction,
    request: &Value,
    conditions: WriteConditions<'_>,
) -> Result<Receipt, CloudError> {
    let success = api.write::<Accepted>(action, request, conditions).await?;
    Ok(Receipt { request_id: Some(success.request_id), follow_up: non_empty(success.body.activity_id) })
}
