//! Groups, instances, activities and launch configurations as Auto Scaling writes them.

use super::STATUSES;
use crate::sim::groups::{Activity, ActivityKind, Group, LaunchSource, Node, NodeState, Provider, View};
use crate::sim::types::instance_type;
use crate::sim::world::{Time, aws_id, uuid};
use crate::sim::xml::{Escaped, Xml, timestamp};
use crate::sim::{AWS_ACCOUNT, AWS_REGION};

pub fn group(xml: &mut Xml, group: &Group, view: &View, with_instances: bool) {
    let (name, spec, unique) = (&group.id, &group.spec, uuid(group.serial));
    let arn =
        format!("arn:aws:autoscaling:{AWS_REGION}:{AWS_ACCOUNT}:autoScalingGroup:{unique}:autoScalingGroupName/{name}");
    xml.text("AutoScalingGroupName", name).text("AutoScalingGroupARN", arn);
    if !spec.malformed {
        xml.text("MinSize", spec.min_size).text("MaxSize", spec.max_size).text("DesiredCapacity", view.desired);
    }
    xml.optional("DesiredCapacityType", spec.capacity_type.as_ref());
    match group.launch_source() {
        LaunchSource::Template | LaunchSource::Configuration => launch(xml, group),
        _ => mixed_policy(xml, group),
    }
    xml.list("AvailabilityZones", "member", Provider::Aws.zones(), |xml, zone| {
        xml.markup(Escaped(zone));
    });
    if with_instances {
        xml.list("Instances", "member", &view.nodes, |xml, node| instance(xml, group, node, "Healthy"));
    }
    xml.list("Tags", "member", group.tags_with_template(), |xml, (key, value)| {
        xml.text("ResourceId", name).text("ResourceType", "auto-scaling-group");
        xml.text("Key", key).text("Value", value).text("PropagateAtLaunch", true);
    });
    xml.list("SuspendedProcesses", "member", &spec.suspended_processes, |xml, process| {
        let reason = format!("User suspended at {}", timestamp(group.created_at));
        xml.text("ProcessName", process).text("SuspensionReason", reason);
    });
    xml.text("CreatedTime", timestamp(group.created_at)).optional("Status", spec.status.as_ref());
    xml.markup(
        "<DefaultCooldown>300</DefaultCooldown><HealthCheckType>EC2</HealthCheckType>\
         <HealthCheckGracePeriod>0</HealthCheckGracePeriod><LoadBalancerNames/><TargetGroupARNs/>\
         <EnabledMetrics/><TerminationPolicies><member>OldestInstance</member></TerminationPolicies>\
         <NewInstancesProtectedFromScaleIn>false</NewInstancesProtectedFromScaleIn>",
    );
}

fn launch(xml: &mut Xml, group: &Group) {
    if group.launch_source() == LaunchSource::Configuration {
        xml.text("LaunchConfigurationName", group.launch_name());
    } else {
        xml.nest("LaunchTemplate", |xml| template(xml, group));
    }
}

fn template(xml: &mut Xml, group: &Group) {
    xml.text("LaunchTemplateId", aws_id("lt", group.launch_key())).text("LaunchTemplateName", group.launch_name());
    xml.text("Version", &group.spec.template_version);
}

fn mixed_policy(xml: &mut Xml, group: &Group) {
    xml.markup("<MixedInstancesPolicy><LaunchTemplate>");
    xml.nest("LaunchTemplateSpecification", |xml| template(xml, group));
    match (group.launch_source(), instance_type(Provider::Aws, group.instance_type())) {
        (LaunchSource::MixedOverride, _) => xml.list("Overrides", "member", overrides(group), |xml, (name, weight)| {
            xml.text("InstanceType", name).optional("WeightedCapacity", weight);
            if let Some(template) = &group.spec.override_template {
                xml.fields("LaunchTemplateSpecification", &[("LaunchTemplateName", template)]);
            }
        }),
        (LaunchSource::MixedRequirements, least) => xml.list("Overrides", "member", least, |xml, least| {
            xml.nest("InstanceRequirements", |xml| {
                xml.fields("VCpuCount", &[("Min", &least.cpus)]);
                xml.fields("MemoryMiB", &[("Min", &(least.memory_gib * 1024))]);
                if let Some(types) = &group.spec.accelerator_types {
                    xml.fields("AcceleratorCount", &[("Min", &1)]);
                    xml.list("AcceleratorTypes", "member", types, |xml, name| {
                        xml.markup(Escaped(name));
                    });
                }
            });
        }),
        _ => xml.markup("<Overrides/>"),
    };
    xml.markup("</LaunchTemplate></MixedInstancesPolicy>");
}

fn overrides(group: &Group) -> Vec<(String, Option<u32>)> {
    if !group.spec.listed_types.is_empty() {
        return group.spec.listed_types.clone();
    }
    [group.instance_type(), "m5.2xlarge"].map(|name| (name.to_owned(), weight(group))).into()
}

fn weight(group: &Group) -> Option<u32> {
    Some(group.weight()).filter(|weight| *weight > 1)
}

pub fn instance(xml: &mut Xml, group: &Group, node: &Node, health: &str) {
    let state = node.wire_state.as_deref().unwrap_or(match node.state {
        NodeState::Creating => "Pending",
        NodeState::Running => "InService",
        NodeState::Deleting => "Terminating",
        NodeState::Stopping => "EnteringStandby",
        NodeState::Stopped => "Standby",
        NodeState::Retained => "Terminating:Retained",
    });
    xml.text("InstanceId", &node.id).text("InstanceType", &node.instance_type).text("AvailabilityZone", node.zone);
    xml.text("LifecycleState", state).text("HealthStatus", health).text("ProtectedFromScaleIn", node.protected);
    xml.optional("WeightedCapacity", weight(group).filter(|_| !group.spec.hides_weights));
    launch(xml, group);
}

pub fn activity(xml: &mut Xml, group: &str, activity: &Activity, now: Time) {
    let verb = if activity.kind == ActivityKind::Launch { "Launching a new" } else { "Terminating" };
    let description = match activity.nodes.first() {
        Some(node) => format!("{verb} EC2 instance: {node}"),
        None => format!("{verb} EC2 instance.  Status Reason: {}", activity.failure(now).unwrap_or_default()),
    };
    let (started, is_over) = (timestamp(activity.started), activity.ends <= now);
    xml.text("ActivityId", uuid(activity.serial)).text("AutoScalingGroupName", group).text("Description", description);
    xml.text("Cause", format!("At {started} a user request changed the group.")).text("StartTime", started);
    xml.optional("EndTime", is_over.then(|| timestamp(activity.ends))).text("Progress", if is_over { 100 } else { 0 });
    xml.text("StatusCode", activity.status(now, STATUSES)).optional("StatusMessage", activity.failure(now));
}

pub fn configuration(xml: &mut Xml, group: &Group) {
    xml.text("LaunchConfigurationName", group.launch_name()).text("InstanceType", group.instance_type());
    xml.text("ImageId", aws_id("ami", 0)).text("CreatedTime", timestamp(group.created_at));
    xml.optional("UserData", group.encoded_user_data());
    xml.list("BlockDeviceMappings", "member", group.spec.block_devices(), |xml, (name, size)| {
        xml.text("DeviceName", name).fields("Ebs", &[("VolumeSize", &size)]);
    });
    xml.markup("<SecurityGroups/><EbsOptimized>false</EbsOptimized>");
}
