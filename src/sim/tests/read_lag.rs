use std::time::Duration;

use super::{Bench, texts};
use crate::sim::{InstanceSpec, InstanceState};

async fn lagging_by_300_seconds() -> Bench {
    let bench = Bench::start().await;
    bench.sim.ec2().configure(|ec2| ec2.read_lag = Duration::from_secs(300));
    bench
}

#[tokio::test]
async fn reads_replay_each_change_late_while_writes_see_the_truth() {
    let bench = lagging_by_300_seconds().await;
    let id = bench.run_instance().await;
    bench.advance(100);
    assert_eq!(bench.code("StopInstances", &format!("InstanceId.1={id}")).await, "");
    bench.advance(100);
    bench.sim.ec2().remove(&id);
    for expected in ["InvalidInstanceID.NotFound", "running", "stopped", "InvalidInstanceID.NotFound"] {
        assert_eq!(bench.state(&id).await, expected);
        let is_listed = texts(&bench.describe("").await, "instanceId").contains(&id);
        assert_eq!(is_listed, !expected.ends_with("NotFound"));
        bench.advance(100);
    }
}

#[tokio::test]
async fn a_listing_is_unchanged_until_the_lag_has_passed() {
    let bench = lagging_by_300_seconds().await;
    let ids = bench.sim.ec2().seed(8);
    let without_request_id = |reply: String| reply.split_once("</requestId>").unwrap().1.to_owned();
    let before = without_request_id(bench.describe("").await);
    assert_eq!(texts(&bench.describe("").await, "instanceId"), ids);

    bench.sim.ec2().remove(&ids[0]);
    bench.sim.ec2().update(&ids[3], |spec| spec.state = InstanceState::Terminated);
    bench.ec2("CreateTags", &format!("ResourceId.1={}&Tag.1.Key=late", ids[4])).await;
    bench.sim.ec2().remove(&ids[7]);
    bench.sim.ec2().launch(InstanceSpec::default());
    assert_eq!(without_request_id(bench.describe("").await), before);
    let tagged = "Filter.1.Name=tag-key&Filter.1.Value.1=late";
    assert!(texts(&bench.describe(tagged).await, "instanceId").is_empty());

    bench.advance(300);
    assert_eq!(texts(&bench.describe("").await, "instanceId"), bench.sim.ec2().instance_ids());
    assert_eq!(texts(&bench.describe(tagged).await, "instanceId"), ids[4..5]);
}

#[tokio::test]
async fn a_timed_change_lags_from_when_it_was_due() {
    let bench = lagging_by_300_seconds().await;
    bench.sim.ec2().configure(|ec2| ec2.boot = Duration::from_secs(100));
    let id = bench.run_instance().await;
    bench.advance(300);
    assert_eq!(bench.state(&id).await, "pending");
    bench.advance(100);
    assert_eq!(bench.state(&id).await, "running");
}
