//! What one caller asks for must not cost the others their answers, their cursors or the gateway's memory.

use super::*;
use crate::harness::Setup;

#[tokio::test]
async fn one_clients_first_pages_expire_only_its_own_cursors() {
    let setup = Setup::new().await.aws("inventory = \"1000s\"").client("flood", "").client("quiet", "");
    setup.sim.ec2().seed(12);
    let app = setup.start().await;
    let flood = app.as_client("flood");
    let quiet = app.as_client("quiet");
    let token = |reply: Reply| reply.text.split(['<', '>']).find(|part| part.starts_with("v1.")).unwrap().to_owned();
    let over_ec2 = "/ec2/aws?Action=DescribeInstances&MaxResults=5";
    let cursor = quiet.get("instances?limit=1").await.ok()["next_cursor"].as_str().unwrap().to_owned();
    let next_token = token(quiet.get(over_ec2).await);

    let mut own = Vec::new();
    for n in 0..1030 {
        own.push(flood.get(format!("instances?limit=1&filter=owner-id=*,{n}")).await.ok()["next_cursor"].clone());
        token(flood.get(format!("{over_ec2}&Filter.1.Name=owner-id&Filter.1.Value.1=*&Filter.1.Value.2={n}")).await);
    }
    quiet.get(format!("instances?cursor={cursor}")).await.ok();
    assert_eq!(quiet.get(format!("{over_ec2}&NextToken={next_token}")).await.status, 200);
    let resume = |n: usize| flood.get(format!("instances?filter=owner-id=*,{n}&cursor={}", own[n].as_str().unwrap()));
    resume(0).await.problem(400, "cursor-expired");
    resume(1029).await.ok();
}

#[tokio::test]
async fn expired_lookups_are_freed_without_further_traffic() {
    let app = TestApp::start("").await;
    let ids = [app.sim.ec2().seed(20), (0..20).map(unknown_id).collect()].concat();
    search(&app, &ids).await.ok();
    assert_eq!(entries(&app, "instances").await, 40);
    app.advance(60);
    eventually(async || entries(&app, "instances").await, |entries| *entries == 20).await;
    app.advance(600);
    eventually(async || entries(&app, "instances").await, |entries| *entries == 0).await;
}

/// 200 patterns that must each be followed to the end of a long value, and never match.
fn costly_filter() -> Value {
    let values: Vec<_> = (0..200).map(|n| format!("{}{n}", "*a?".repeat(80))).collect();
    json!([{ "name": "tag-key", "values": values }])
}

#[tokio::test]
async fn matching_ends_at_the_timeout_and_holds_up_nobody_else() {
    let lines = "inventory = \"1000s\"\ntimeout = \"3s\"\nbudget = { rate = 1000, burst = 1000 }";
    let setup = Setup::new().await.aws(lines).client("flood", "").client("quiet", "");
    let spec = (0..50).fold(InstanceSpec::default(), |spec, n| spec.tag(&format!("{}-{n:?}x", "a".repeat(120)), ""));
    let ids: Vec<_> = (0..300).map(|_| setup.sim.ec2().launch(spec.clone())).collect();
    setup.sim.ec2().configure(|ec2| ec2.short_pages = Some(20));
    let app = setup.start().await;
    let flood = app.as_client("flood");
    let quiet = app.as_client("quiet");
    eventually(async || quiet.get("instances?limit=1").await.status, |status| *status == 200).await;

    let bodies = [json!({ "filters": costly_filter() }), json!({ "filters": costly_filter(), "ids": ids })];
    let costly: Vec<_> =
        bodies.iter().cycle().take(8).map(|it| flood.post("instances/search", it.clone()).spawn()).collect();
    assert_eq!(ids_of(&quiet.get("instances?filter=tag-key=*-7x").await.ok()).len(), 300);
    for reply in costly {
        assert!(reply.await.unwrap().problem(504, "timeout").contains("wildcards"));
    }
}
