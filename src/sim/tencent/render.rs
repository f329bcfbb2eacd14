//! Groups, instances, activities and launch configurations as Tencent writes them.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use crate::sim::groups::{Activity, ActivityKind, Group, Node, NodeState, Provider, View};
use crate::sim::world::{Time, tencent_id};

pub const STATUSES: [&str; 3] = ["RUNNING", "SUCCESSFUL", "FAILED"];
pub const VPC_ID: &str = "vpc-sim00001";

pub fn zone_number(zone: &str) -> &str {
    zone.rsplit('-').next().unwrap_or_default()
}

pub fn subnet_id(zone: &str) -> String {
    format!("subnet-sim0000{}", zone_number(zone))
}

pub fn configuration_id(group: &Group) -> String {
    tencent_id("asc", group.launch_key())
}

fn time(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn group(group: &Group, view: &View) -> Value {
    let spec = &group.spec;
    let size = |size: u32| (!spec.malformed).then_some(size);
    let tags = group.tags_with_template().into_iter().map(|(key, value)| json!({ "Key": key, "Value": value }));
    let mut rendered = json!({
        "AutoScalingGroupId": group.id,
        "AutoScalingGroupName": group.name(),
        "AutoScalingGroupStatus": spec.status.as_deref().unwrap_or("NORMAL"),
        "EnabledStatus": if spec.disabled { "DISABLED" } else { "ENABLED" },
        "InActivityStatus": if spec.busy || group.is_scaling() { "IN_ACTIVITY" } else { "NOT_IN_ACTIVITY" },
        "CreatedTime": time(group.created_at),
        "DefaultCooldown": 300,
        "MinSize": size(spec.min_size),
        "MaxSize": size(spec.max_size),
        "DesiredCapacity": size(view.desired),
        "InstanceCount": view.nodes.len(),
        "InServiceInstanceCount": view.nodes.iter().filter(|node| node.state == NodeState::Running).count(),
        "LaunchConfigurationId": configuration_id(group),
        "LaunchConfigurationName": group.launch_name(),
        "VpcId": VPC_ID,
        "SubnetIdSet": Provider::Tencent.zones().map(subnet_id),
        // A group in a VPC tells its zones only through its subnets.
        "ZoneSet": [],
        "TerminationPolicySet": ["OLDEST_INSTANCE"],
        "Tags": tags.collect::<Vec<_>>(),
    });
    if let Some(mode) = &spec.scaling_mode {
        rendered["ServiceSettings"] = json!({ "ScalingMode": mode, "ReplaceMonitorUnhealthy": false });
    }
    rendered
}

pub fn instance(group: &Group, node: &Node) -> Value {
    let state = node.wire_state.as_deref().unwrap_or(match node.state {
        NodeState::Creating => "CREATING",
        NodeState::Running => "IN_SERVICE",
        NodeState::Deleting => "TERMINATING",
        NodeState::Stopping => "STOPPING",
        NodeState::Stopped | NodeState::Retained => "STOPPED",
    });
    json!({
        "InstanceId": node.id,
        "AutoScalingGroupId": group.id,
        "AutoScalingGroupName": group.name(),
        "LaunchConfigurationId": configuration_id(group),
        "LifeCycleState": state,
        "HealthStatus": "HEALTHY",
        "ProtectedFromScaleIn": node.protected,
        "Zone": node.zone,
        "CreationType": "AUTO_CREATION",
        "AddTime": time(node.added_at),
        "InstanceType": node.instance_type,
    })
}

pub fn configuration(group: &Group) -> Value {
    let mut types: Vec<&str> = group.spec.listed_types.iter().map(|(name, _)| name.as_str()).collect();
    if types.is_empty() {
        types.push(group.instance_type());
    }
    let disk = |size: u32| json!({ "DiskType": "CLOUD_PREMIUM", "DiskSize": size });
    json!({
        "LaunchConfigurationId": configuration_id(group),
        "LaunchConfigurationName": group.launch_name(),
        "LaunchConfigurationStatus": "NORMAL",
        "InstanceType": types[0],
        "InstanceTypes": types,
        "UserData": group.encoded_user_data(),
        "SystemDisk": group.spec.disk_gib.map(disk),
        "DataDisks": group.spec.data_disk_gib.map(disk).as_slice(),
        "VersionNumber": 1,
    })
}

pub fn activity_type(activity: &Activity) -> &'static str {
    match activity.kind {
        ActivityKind::Launch | ActivityKind::Resize => "SCALE_OUT",
        ActivityKind::Remove => "REMOVE_INSTANCES",
        ActivityKind::Stop => "STOP_INSTANCES",
    }
}

pub fn activity(group: &Group, activity: &Activity, now: Time, with_details: bool) -> Value {
    let (status, failure) = (activity.status(now, STATUSES), activity.failure(now));
    let code = match activity.kind {
        ActivityKind::Launch => {
            group.spec.launch_failure_code.as_deref().unwrap_or("ResourceInsufficient.SpecifiedInstanceType")
        }
        _ => "InternalError",
    };
    let details = failure.filter(|_| with_details).map(|message| {
        let zone = Provider::Tencent.zones()[0];
        json!({ "Code": code, "Message": message, "Zone": zone, "InstanceType": group.instance_type() })
    });
    let instances = activity.nodes.iter().map(|id| json!({ "InstanceId": id, "InstanceStatus": status }));
    json!({
        "ActivityId": tencent_id("asa", activity.serial),
        "AutoScalingGroupId": group.id,
        "ActivityType": activity_type(activity),
        "StatusCode": status,
        "StatusMessage": failure.unwrap_or_default(),
        "StatusMessageSimplified": failure.unwrap_or_default(),
        "DetailedStatusMessageSet": details.as_slice(),
        "RelatedInstanceSet": instances.collect::<Vec<_>>(),
        "CreatedTime": time(activity.started),
        "StartTime": time(activity.started),
        "EndTime": (activity.ends <= now).then(|| time(activity.ends)),
    })
}
