use std::time::Duration;

use super::{Bench, texts};
use crate::sim::{Fault, GroupSpec, Provider};

const RUN_TWO: &str = "ImageId=ami-0000000a&MinCount=1&MaxCount=2&ClientToken=once";

#[tokio::test]
async fn a_launch_whose_reply_was_lost_is_not_repeated() {
    let bench = Bench::start().await;
    bench.sim.fail_next("RunInstances", 1, Fault::DropReply);
    assert_eq!(bench.query(format!("Action=RunInstances&{RUN_TWO}")).await, None);
    let launched = bench.sim.ec2().instance_ids();
    assert_eq!(launched.len(), 2);
    assert_eq!(texts(&bench.ec2("RunInstances", RUN_TWO).await, "instanceId"), launched);
    assert_eq!(bench.code("RunInstances", &format!("{RUN_TWO}&KeyName=ops")).await, "IdempotentParameterMismatch");
    assert_eq!(bench.sim.ec2().instance_ids(), launched);
    assert_eq!(bench.sim.calls("RunInstances"), 3);
}

#[tokio::test]
async fn states_change_with_the_clock() {
    let bench = Bench::start().await;
    bench.sim.ec2().configure(|ec2| {
        ec2.boot = Duration::from_secs(300);
        ec2.stop = Duration::from_secs(600);
    });
    let id = bench.run_instance().await;
    let named = format!("InstanceId.1={id}");
    assert_eq!(bench.code("StopInstances", &named).await, "IncorrectInstanceState");
    bench.advance(300);
    assert_eq!(bench.state(&id).await, "running");
    for (action, via, to) in [
        ("StopInstances", "stopping", "stopped"),
        ("StartInstances", "pending", "running"),
        ("TerminateInstances", "shutting-down", "terminated"),
    ] {
        assert_eq!(bench.code(action, &named).await, "");
        assert_eq!(bench.state(&id).await, via);
        bench.advance(600);
        assert_eq!(bench.state(&id).await, to);
        assert_eq!(texts(&bench.ec2(action, &named).await, "name"), [to, to]);
    }
}

#[tokio::test]
async fn an_instance_that_is_terminated_while_booting_never_runs() {
    let bench = Bench::start().await;
    bench.sim.ec2().configure(|ec2| ec2.boot = Duration::from_secs(300));
    let id = bench.run_instance().await;
    bench.ec2("TerminateInstances", &format!("InstanceId.1={id}")).await;
    bench.advance(300);
    assert_eq!(bench.state(&id).await, "terminated");
}

#[tokio::test]
async fn one_unknown_id_fails_the_whole_write() {
    let bench = Bench::start().await;
    let id = bench.run_instance().await;
    let both = format!("InstanceId.1={id}&InstanceId.2=i-0000000a");
    assert_eq!(bench.code("TerminateInstances", &both).await, "InvalidInstanceID.NotFound");
    assert_eq!(bench.state(&id).await, "running");
}

#[tokio::test]
async fn a_group_replaces_a_member_that_ec2_terminates() {
    let bench = Bench::start().await;
    let group = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(1));
    let before = bench.sim.groups().members(&group);
    bench.ec2("TerminateInstances", &format!("InstanceId.1={}", before[0])).await;
    let after = bench.sim.groups().members(&group);
    assert!(after.len() == 1 && after != before, "{after:?}");
    assert_eq!(bench.state(&before[0]).await, "terminated");
}
