use std::time::Duration;

use super::{Bench, texts};
use crate::sim::InstanceSpec;

#[tokio::test]
async fn short_and_empty_pages_still_list_everything_once() {
    let bench = Bench::start().await;
    let ids = bench.sim.ec2().seed(20);
    bench.sim.ec2().configure(|ec2| (ec2.short_pages, ec2.empty_pages) = (Some(7), true));
    let (mut pages, mut token) = (Vec::new(), Some(String::new()));
    while let Some(current) = token {
        let reply = bench.describe(&format!("MaxResults=10&NextToken={}", current.replace('+', "%2B"))).await;
        pages.push(texts(&reply, "instanceId"));
        token = texts(&reply, "nextToken").pop();
    }
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [0, 7, 0, 7, 0, 6]);
    assert_eq!(pages.concat(), ids);
}

#[tokio::test]
async fn not_found_names_every_missing_id_or_only_one() {
    let bench = Bench::start().await;
    let both = "InstanceId.1=i-0000000a&InstanceId.2=i-0000000b";
    let all = "The instance IDs 'i-0000000a, i-0000000b' do not exist";
    assert_eq!(texts(&bench.describe(both).await, "Message"), [all]);
    bench.sim.ec2().configure(|ec2| ec2.not_found_names_one = true);
    assert_eq!(texts(&bench.describe(both).await, "Message"), ["The instance ID 'i-0000000a' does not exist"]);
}

#[tokio::test]
async fn a_new_instance_is_unknown_until_it_is_visible() {
    let bench = Bench::start().await;
    let id = bench.sim.ec2().launch(InstanceSpec { visible_after: Duration::from_secs(300), ..Default::default() });
    let by_id = format!("InstanceId.1={id}");
    assert_eq!(texts(&bench.describe(&by_id).await, "Code"), ["InvalidInstanceID.NotFound"]);
    bench.advance(300);
    assert_eq!(texts(&bench.describe(&by_id).await, "instanceId"), [id]);
}

#[tokio::test]
async fn an_id_omitted_once_is_in_the_second_reply() {
    let bench = Bench::start().await;
    let ids = bench.sim.ec2().seed(2);
    bench.sim.ec2().configure(|ec2| ec2.omit_once = [ids[0].clone()].into());
    assert_eq!(texts(&bench.describe("").await, "instanceId"), ids[1..]);
    assert_eq!(texts(&bench.describe("").await, "instanceId"), ids);
}

#[tokio::test]
async fn an_impaired_zone_spares_only_calls_that_name_instances_elsewhere() {
    let bench = Bench::start().await;
    let launch = |zone: &str| bench.sim.ec2().launch(InstanceSpec { zone: zone.into(), ..Default::default() });
    let (impaired, healthy) = (launch("us-east-1a"), launch("us-east-1b"));
    bench.sim.ec2().configure(|ec2| ec2.impaired_zone = Some("us-east-1a".into()));
    for params in [String::new(), format!("InstanceId.1={healthy}&InstanceId.2={impaired}")] {
        assert_eq!(texts(&bench.describe(&params).await, "Code"), ["Unavailable"]);
    }
    assert_eq!(texts(&bench.describe(&format!("InstanceId.1={healthy}")).await, "instanceId"), [healthy]);
}

#[tokio::test]
async fn repeated_filter_names_must_all_match() {
    let bench = Bench::start().await;
    bench.sim.ec2().launch(InstanceSpec::default().tag("a", ""));
    let both = bench.sim.ec2().launch(InstanceSpec::default().tag("a", "").tag("b", ""));
    let filters = "Filter.1.Name=tag-key&Filter.1.Value.1=a&Filter.2.Name=tag-key&Filter.2.Value.1=b";
    assert_eq!(texts(&bench.describe(filters).await, "instanceId"), [both]);
}
