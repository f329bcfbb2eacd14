use super::{Bench, texts};
use crate::sim::{Fault, GroupSpec, Provider, Rule, Sim, SimOptions, Throttle};

#[tokio::test]
async fn each_fault_is_applied_or_not_as_documented() {
    let bench = Bench::start().await;
    let cases = [
        (Fault::Throttle, false, Some("<Code>Throttling<")),
        (Fault::Unavailable, false, Some("<Code>ServiceUnavailable<")),
        (Fault::Denied, false, Some("<Code>AccessDenied<")),
        (Fault::code(400, "Odd", "a<b"), false, Some("a&lt;b")),
        (Fault::DropRequest, false, None),
        (Fault::ErrorAfterApply, true, Some("<Code>InternalFailure<")),
        (Fault::DropReply, true, None),
        (Fault::Truncated, true, Some("<SetDesiredCapacityResponse")),
        (Fault::Garbled, true, Some("<html>")),
    ];
    for (fault, applied, expected) in cases {
        let group = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(0));
        bench.sim.fail_next("SetDesiredCapacity", 1, fault.clone());
        let reply = bench.resize(&group, 1).await;
        assert_eq!(reply.map(|body| body.contains(expected.unwrap())), expected.map(|_| true), "{fault:?}");
        assert_eq!(bench.sim.groups().desired(&group), u32::from(applied), "{fault:?}");
    }
    assert_eq!(bench.sim.calls("SetDesiredCapacity"), 9);
}

#[tokio::test]
async fn a_rule_counts_only_the_calls_that_it_matches() {
    let bench = Bench::start().await;
    bench.sim.inject(Rule::new("*", Fault::Unavailable).containing("MaxResults").after(1).times(2));
    for params in ["", "MaxResults=5", "", "MaxResults=5", "MaxResults=5", "MaxResults=5"] {
        bench.describe(params).await;
    }
    let statuses: Vec<_> = bench.sim.log("DescribeInstances").iter().map(|call| call.status.unwrap()).collect();
    assert_eq!(statuses, [200, 200, 200, 503, 503, 200]);
}

#[tokio::test]
async fn random_faults_repeat_with_their_seed() {
    let bench = Bench::start().await;
    let mut runs = [Vec::new(), Vec::new()];
    for failed in &mut runs {
        bench.sim.inject(Rule::new("*", Fault::Throttle).randomly(0.5, 7));
        for _ in 0..30 {
            failed.push(bench.describe("").await.contains("RequestLimitExceeded"));
        }
        bench.sim.heal();
    }
    assert_eq!(runs[0], runs[1]);
    assert!(runs[0].contains(&true) && runs[0].contains(&false));
}

#[tokio::test]
async fn ec2_has_a_bucket_for_each_action_and_auto_scaling_only_one() {
    let bench = Bench::start().await;
    bench.sim.set_throttle("*", Some(Throttle { burst: 1, rate: 0.001 }));
    bench.describe("").await;
    bench.describe("").await;
    bench.query("Action=DescribeRegions".into()).await;
    bench.scaling("DescribeAutoScalingGroups", "").await;
    bench.scaling("DescribeScalingActivities", "").await;
    bench.advance(1000);
    bench.describe("").await;
    let codes: Vec<_> = bench.sim.log("*").into_iter().map(|call| call.error_code.unwrap_or_default()).collect();
    assert_eq!(codes, ["", "RequestLimitExceeded", "", "", "Throttling", ""]);
}

#[tokio::test]
async fn a_held_reply_shows_the_world_as_it_was_on_arrival() {
    let bench = Bench::start().await;
    let ids = bench.sim.ec2().seed(1);
    let gate = bench.sim.hold_next("DescribeInstances");
    let (held, ()) = tokio::join!(bench.describe(""), async {
        gate.arrived().await;
        bench.sim.ec2().remove(&ids[0]);
        assert!(texts(&bench.describe("").await, "instanceId").is_empty());
        gate.release();
    });
    assert_eq!(texts(&held, "instanceId"), ids);
}

#[tokio::test]
async fn a_held_request_is_applied_after_its_caller_has_gone() {
    let bench = Bench::start().await;
    let group = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(1));
    let gate = bench.sim.hold_next_request("SetDesiredCapacity");
    tokio::select! {
        reply = bench.resize(&group, 2) => panic!("answered with {reply:?}"),
        () = gate.arrived() => {}
    }
    assert_eq!(bench.sim.groups().desired(&group), 1);
    gate.release();
    gate.finished().await;
    assert_eq!(bench.sim.groups().desired(&group), 2);
}

#[tokio::test]
async fn healing_closes_a_hung_call_without_applying_it() {
    let bench = Bench::start().await;
    let group = bench.sim.groups().create(Provider::Aws, GroupSpec::sized(1));
    bench.sim.fail("*", Fault::Hang);
    let gate = bench.sim.hold_next("*");
    let (reply, ()) = tokio::join!(bench.resize(&group, 2), async {
        gate.arrived().await;
        gate.release();
        bench.sim.heal();
    });
    assert_eq!((reply, bench.sim.groups().desired(&group)), (None, 1));
}

#[tokio::test]
async fn only_loopback_is_served() {
    let refused = Sim::start(SimOptions { listen: ([0, 0, 0, 0], 0).into(), ..SimOptions::default() }).await;
    assert!(refused.err().unwrap().to_string().contains("only on loopback"));
}
