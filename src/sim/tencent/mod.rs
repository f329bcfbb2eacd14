//! Tencent Cloud's Auto Scaling over the shared group model, with the CVM and VPC reads that describe a node.

mod reads;
mod render;
mod signature;

use serde_json::{Value, json};

pub use self::signature::{TENCENT_SECRET_ID, TENCENT_SECRET_KEY, TENCENT_TEMPORARY_SECRET_ID, TENCENT_TOKEN};
use super::groups::{Objection, Provider, Removing, Writer};
use super::wire::{Answer, Refusal, Reply, Request};
use super::world::{World, tencent_id};

pub const TENCENT_REGION: &str = "ap-guangzhou";

const ROOT_ACCOUNT: &str = "100000000001";
const USER: &str = "100000000002";
const MAX_DESIRED: u64 = 2000;

type Outcome = Result<Value, Refusal>;

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    let service = signature::verify(request, world.now)?;
    let version = match service {
        "as" => "2018-04-19",
        "sts" => "2018-08-13",
        _ => "2017-03-12",
    };
    if request.header("x-tc-version") != Some(version) {
        return Err(refusal("NoSuchVersion", "The API version does not exist."));
    }
    if request.header("x-tc-region").is_none_or(str::is_empty) {
        return Err(missing("Region"));
    }
    if !request.json.is_object() {
        return Err(refusal("InvalidParameter", "The body is not a JSON object."));
    }
    let mut response = match (service, request.action.as_str()) {
        ("as", "DescribeAutoScalingGroups") => reads::groups(world, request),
        ("as", "DescribeAutoScalingInstances") => reads::instances(world, request),
        ("as", "DescribeLaunchConfigurations") => reads::configurations(world, request),
        ("as", "DescribeAutoScalingActivities") => reads::activities(world, request),
        ("as", "ModifyDesiredCapacity" | "ModifyAutoScalingGroup") => resize(world, request),
        ("as", "RemoveInstances" | "StopAutoScalingInstances") => remove(world, request),
        ("cvm", "DescribeInstanceTypeConfigs") => reads::types(request),
        ("cvm", "DescribeZones") => Ok(reads::zones()),
        ("sts", "GetCallerIdentity") => Ok(caller_identity(world)),
        ("vpc", "DescribeSubnets") => Ok(reads::subnets(request)),
        (_, action) => Err(refusal("InvalidAction", format!("The action {action} does not exist in {service}."))),
    }?;
    response["RequestId"] = request.id.as_str().into();
    Ok(Reply::json(&json!({ "Response": response })))
}

fn caller_identity(world: &World) -> Value {
    let account = world.account.as_deref().unwrap_or(ROOT_ACCOUNT);
    let arn = format!("qcs::cam:{account}:uin/{USER}");
    json!({ "Arn": arn, "AccountId": account, "UserId": USER, "PrincipalId": USER, "Type": "CAMUser" })
}

fn resize(world: &mut World, request: &Request) -> Outcome {
    let mut writer = writer(world, request)?;
    let desired = integer(request, "DesiredCapacity")?.ok_or_else(|| missing("DesiredCapacity"))?;
    let spec = &writer.group.spec;
    if spec.disabled {
        return Err(refusal("ResourceUnavailable.AutoScalingGroupDisabled", "The scaling group is disabled."));
    }
    if spec.status.as_deref().is_some_and(|status| status != "NORMAL") {
        return Err(refusal("ResourceUnavailable.AutoScalingGroupAbnormalStatus", "The scaling group is abnormal."));
    }
    if desired > MAX_DESIRED {
        return Err(refusal("LimitExceeded.DesiredCapacityLimitExceeded", "The desired capacity exceeds the limit."));
    }
    if !(spec.min_size..=spec.max_size).contains(&(desired as u32)) {
        return Err(refusal("InvalidParameterValue.Size", "The desired capacity is outside the group's bounds."));
    }
    writer.resize(desired as u32);
    Ok(json!({}))
}

fn remove(world: &mut World, request: &Request) -> Outcome {
    let mut writer = writer(world, request)?;
    let ids = request.params.list("InstanceIds");
    if ids.is_empty() {
        return Err(missing("InstanceIds"));
    }
    if ids.len() > writer.switches.tencent_max_removals {
        return Err(too_many("InstanceIds"));
    }
    check_ids(&ids, "ins-", "InvalidParameterValue.InvalidInstanceId")?;
    let is_protected = |id: &&str| writer.group.node(id).is_some_and(|node| node.protected);
    if writer.switches.tencent_protection_blocks_removal && ids.iter().any(is_protected) {
        return Err(refusal("FailedOperation.NoActivityToGenerate", "An instance is protected from removal."));
    }
    let how = match request.action.as_str() {
        "StopAutoScalingInstances" => Removing::ByStopping,
        _ if writer.switches.tencent_removal_keeps_size => Removing::AndReplace,
        _ => Removing::AndShrink,
    };
    let activity = writer.remove(&ids, how).map_err(|objection| match objection {
        Objection::Busy => refusal("ResourceUnavailable.AutoScalingGroupInActivity", "The group is in an activity."),
        Objection::NotMember(id) => {
            refusal("ResourceNotFound.InstancesNotInAutoScalingGroup", format!("{id} is not in the scaling group."))
        }
        Objection::AlreadyLeaving(id) => {
            refusal("ResourceUnavailable.InstanceInOperation", format!("{id} is in another operation."))
        }
        Objection::BelowMinimum => {
            refusal("ResourceInsufficient.AutoScalingGroupBelowMinSize", "The group would fall below its minimum.")
        }
    })?;
    Ok(json!({ "ActivityId": tencent_id("asa", activity.serial) }))
}

fn writer<'a>(world: &'a mut World, request: &'a Request) -> Result<Writer<'a>, Refusal> {
    let id = request.params.get("AutoScalingGroupId").ok_or_else(|| missing("AutoScalingGroupId"))?;
    check_group_ids(&[id])?;
    world.writer(Provider::Tencent, id, request).ok_or_else(|| no_group(id))
}

fn integer(request: &Request, name: &str) -> Result<Option<u64>, Refusal> {
    let value = &request.json[name];
    match value.as_u64() {
        None if !value.is_null() => Err(refusal("InvalidParameter", format!("`{name}` must be an unsigned integer."))),
        number => Ok(number),
    }
}

fn check_group_ids(ids: &[&str]) -> Result<(), Refusal> {
    check_ids(ids, "asg-", "InvalidParameterValue.InvalidAutoScalingGroupId")
}

fn check_ids(ids: &[&str], prefix: &str, code: &str) -> Result<(), Refusal> {
    match ids.iter().find(|id| !id.starts_with(prefix)) {
        Some(id) => Err(refusal(code, format!("The id `{id}` is not valid."))),
        None => Ok(()),
    }
}

/// Tencent sends its errors with status 200.
pub(super) fn refusal(code: &str, message: impl Into<String>) -> Refusal {
    Refusal::new(code, message).status(200)
}

fn missing(name: &str) -> Refusal {
    refusal("MissingParameter", format!("The request is missing the required parameter `{name}`."))
}

fn too_many(name: &str) -> Refusal {
    refusal("InvalidParameterValue.LimitExceeded", format!("`{name}` exceeds its limit."))
}

fn no_group(id: &str) -> Refusal {
    refusal("ResourceNotFound.AutoScalingGroupNotFound", format!("The scaling group {id} does not exist."))
}
