//! Suspended processes that keep a group from its target.
//!
//! Auto Scaling accepts a new size all the same.

use aws_sdk_autoscaling::types::{AutoScalingGroup, SuspendedProcess};

use crate::model::node_group::Fault;

const LAUNCH: &str = "Launch";
const TERMINATE: &str = "Terminate";

pub fn status(group: &AutoScalingGroup) -> Option<String> {
    let names: Vec<_> = [LAUNCH, TERMINATE].into_iter().filter(|name| suspended(group, name).is_some()).collect();
    (!names.is_empty()).then(|| format!("Suspended: {}", names.join(", ")))
}

pub fn launch_block(group: &AutoScalingGroup) -> Option<Fault> {
    let reason = suspended(group, LAUNCH)?.suspension_reason().unwrap_or("no reason is given");
    Some(Fault {
        code: Some("LaunchSuspended".into()),
        message: format!("the group's Launch process is suspended ({reason}); resume it"),
        out_of_capacity: false,
    })
}

fn suspended<'a>(group: &'a AutoScalingGroup, name: &str) -> Option<&'a SuspendedProcess> {
    group.suspended_processes().iter().find(|process| process.process_name() == Some(name))
}
