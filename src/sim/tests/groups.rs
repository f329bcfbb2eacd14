use std::time::Duration;

use super::{Bench, texts};
use crate::sim::{GroupSpec, InstanceState, Launches, NodeState, Provider, RemovalCause, RepeatedRemoval};

const MINUTE: Duration = Duration::from_secs(60);

impl Bench {
    async fn shown_size(&self) -> String {
        texts(&self.scaling("DescribeAutoScalingGroups", "").await.unwrap(), "DesiredCapacity").concat()
    }

    /// The error code, or nothing.
    async fn remove(&self, node: &str) -> String {
        let params = format!("InstanceId={node}&ShouldDecrementDesiredCapacity=true");
        texts(&self.scaling("TerminateInstanceInAutoScalingGroup", &params).await.unwrap(), "Code").concat()
    }
}

#[tokio::test]
async fn nodes_arrive_boot_and_leave_by_the_clock() {
    let bench = Bench::start().await;
    let groups = bench.sim.groups();
    for provider in Provider::ALL {
        let spec =
            GroupSpec { launch_delay: MINUTE, boot_delay: MINUTE, terminate_delay: MINUTE, ..GroupSpec::sized(0) };
        let id = groups.create(provider, spec);
        let states_after = |seconds| {
            bench.advance(seconds);
            groups.nodes(&id).iter().map(|node| node.state).collect::<Vec<_>>()
        };
        groups.set_desired(&id, 1);
        assert_eq!(states_after(0), []);
        assert_eq!(states_after(60), [NodeState::Creating]);
        assert_eq!(states_after(60), [NodeState::Running]);
        groups.set_desired(&id, 0);
        assert_eq!(states_after(0), [NodeState::Deleting]);
        assert_eq!(groups.removals(&id)[0].cause, RemovalCause::ScaleIn);
        assert_eq!(states_after(60), []);
        groups.set_desired(&id, 1);
        assert_eq!(states_after(120), [NodeState::Running], "one jump covers both delays");
    }
}

#[tokio::test]
async fn a_removed_member_lingers_in_ec2_for_an_hour() {
    let bench = Bench::start().await;
    let id = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(1));
    let node = bench.sim.groups().members(&id).remove(0);
    assert_eq!(bench.remove(&node).await, "");
    assert_eq!(bench.sim.ec2().instance(&node).unwrap().state, InstanceState::Terminated);
    bench.advance(3600);
    assert!(bench.sim.ec2().instance(&node).is_none());
}

#[tokio::test]
async fn reads_lag_behind_writes() {
    let bench = Bench::start().await;
    let id = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(5));
    bench.sim.groups().update(&id, |spec| (spec.read_lag, spec.desired) = (10 * MINUTE, 6));
    bench.advance(300);
    bench.resize(&id, 7).await;
    for expected in ["5", "6", "7"] {
        assert_eq!(bench.shown_size().await, expected);
        bench.advance(300);
    }
}

#[tokio::test]
async fn a_repeated_removal_follows_the_switch_and_is_on_record() {
    let bench = Bench::start().await;
    let groups = bench.sim.groups();
    let cases = [
        (RepeatedRemoval::Refused, "ValidationError", &[4][..]),
        (RepeatedRemoval::Ignored, "", &[4]),
        (RepeatedRemoval::DecrementsAgain, "", &[4, 3]),
    ];
    for (switch, code, sizes) in cases {
        groups.configure(|switches| switches.repeated_removal = switch);
        let id = groups.create(Provider::Aws, GroupSpec { terminate_delay: MINUTE, ..GroupSpec::sized(5) });
        let node = groups.members(&id).remove(0);
        assert_eq!([bench.remove(&node).await, bench.remove(&node).await], ["", code]);
        assert_eq!(groups.writes(&id).iter().map(|write| write.desired_after).collect::<Vec<_>>(), sizes);
        assert_eq!(groups.removals(&id).len(), sizes.len(), "a second decrement costs a second node");
    }
}

#[tokio::test]
async fn a_late_decrement_launches_no_replacement() {
    let bench = Bench::start().await;
    let groups = bench.sim.groups();
    groups.configure(|switches| switches.late_decrement = true);
    let id = groups.create(Provider::Aws, GroupSpec { terminate_delay: MINUTE, ..GroupSpec::sized(3) });
    let members = groups.members(&id);
    bench.remove(&members[0]).await;
    assert_eq!(bench.shown_size().await, "3");
    bench.advance(60);
    assert_eq!(bench.shown_size().await, "2");
    assert_eq!(groups.members(&id), members[1..]);
}

#[tokio::test]
async fn cancelling_capacity_that_never_came_removes_nothing() {
    let bench = Bench::start().await;
    let groups = bench.sim.groups();
    let id = groups.create(Provider::Aws, GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(2) });
    bench.resize(&id, 5).await;
    assert_eq!(groups.deliver(&id, 1).len(), 1);
    bench.resize(&id, 3).await;
    assert_eq!((groups.members(&id).len(), groups.removals(&id)), (3, vec![]));
}

#[tokio::test]
async fn the_bounds_hold_against_resizes_and_removals() {
    let bench = Bench::start().await;
    let id = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(2).bounds(2, 3));
    assert!(bench.resize(&id, 4).await.unwrap().contains("above max value 3"));
    assert!(bench.resize(&id, 1).await.unwrap().contains("below min value 2"));
    assert_eq!(bench.remove(&bench.sim.groups().members(&id)[0]).await, "ValidationError");
    assert_eq!(bench.sim.groups().writes(&id), []);
}
