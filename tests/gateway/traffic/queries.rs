//! Each client's queries, the calls that they cause, and the advice about them.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;

use super::*;
use crate::ec2_query::signatures::signed;
use crate::harness::{Setup, TestApp, eventually, token_of};

const LISTING: &str = "GET /v1/clouds/{cloud}/instances";

#[tokio::test]
async fn a_query_has_its_filters_names_its_agent_its_hits_and_the_calls_that_it_caused() {
    let app = Setup::new().await.aws(QUICK).client("discovery", "").client("agents", "").start().await;
    let ids = app.sim.ec2().seed(3);
    let (discovery, agents) = (app.as_client("discovery"), app.as_client("agents"));
    agents.get(format!("instances/{}", ids[0])).await.ok();
    for _ in 0..4 {
        agents.get(format!("instances/{}", ids[0])).await.ok();
    }
    for (team, features) in [("a", "A,B"), ("b", "B,A"), ("a", "C"), ("b", "")] {
        let listing = discovery.get(format!("instances?filter=tag:team={team}&filter=instance-type=m5.large"));
        listing.header("user-agent", &format!("Boto3/1.40 ua/2.1 os/linux m/{features} sd/2")).await.ok();
    }

    let expected = json!({
        "client": "discovery", "cloud": "aws", "action": LISTING, "by_id": false,
        "filters": ["instance-type", "tag:team"], "user_agent": "Boto3/1.40 sd/2",
        "requests": 4, "failed": 0, "hit_rate": 0.5, "cloud_calls": 2.0, "advice": null,
    });
    let costliest = items(&agents, "/v1/queries").await;
    assert_eq!((&costliest[0], costliest.len(), app.sim.total_calls()), (&expected, 2, 3));
    let lookup = &items(&agents, "/v1/queries?order=requests").await[0];
    assert_eq!(lookup["action"], "GET /v1/clouds/{cloud}/instances/{id}");
    assert_eq!(json!([lookup["by_id"], lookup["hit_rate"], lookup["cloud_calls"]]), json!([true, 0.8, 1.0]));
    assert_eq!(column(&items(&agents, "/v1/queries?client=agents").await, "client"), ["agents"]);
    let page = agents.get("/queries?client=discovery").await.text;
    assert!(page.contains("filtered by instance-type, tag:team") && !page.contains("by id"), "{page}");
    assert_eq!(app.sim.total_calls(), 3);
}

#[tokio::test]
async fn a_batch_is_divided_by_the_ids_in_it_and_retries_count() {
    let settings = "batch = { idle = \"10s\", max_wait = \"10s\", max_items = 4 }\ntimeout = \"60s\"";
    let app = Setup::new().await.aws(settings).client("three", "").client("one", "").start().await;
    let ids = app.sim.ec2().seed(5);
    // A call in flight keeps the next batch open until it is full.
    let first = app.sim.hold_next(DESCRIBE);
    let opener = app.as_client("one").get(format!("instances/{}", ids[4])).spawn();
    first.arrived().await;
    app.sim.fail_next(DESCRIBE, 1, Fault::Unavailable);
    let three = app.as_client("three").post("instances/search", json!({ "ids": &ids[..3] })).spawn();
    app.as_client("one").get(format!("instances/{}", ids[3])).await.ok();
    first.release();
    for request in [opener, three] {
        request.await.unwrap().ok();
    }

    let queries = items(&app.as_client("one"), "/v1/queries").await;
    let calls = Vec::from_iter(queries.iter().map(|query| json!([query["client"], query["cloud_calls"]])));
    assert_eq!((calls, app.sim.total_calls()), (vec![json!(["one", 1.5]), json!(["three", 1.5])], 3));
}

#[tokio::test]
async fn ec2_actions_and_writes_are_queries_too_and_background_calls_are_nobodys() {
    let setup = Setup::new().await;
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(3).named("workers").bounds(1, 10));
    let settings = "allow_writes = true\ninventory = \"1h\"\nnode_groups = [{ id = \"workers\" }]";
    let app = setup.aws(settings).client("tool", "role = \"write\"").start().await;
    let tool = app.as_client("tool");
    let filters = "Filter.1.Name=vpc-id&Filter.1.Value.1=vpc-1&Filter.2.Name=state&Filter.2.Value.1=available";
    signed(&app, "tool", &format!("Action=DescribeSubnets&Version=2016-11-15&{filters}")).await.ok();
    signed(&app, "tool", "Action=DescribeInstances&Version=2016-11-15").await.ok();
    tool.post("node-groups/workers/increase", json!({ "delta": 1 })).await.ok();

    let queries = items(&tool, "/v1/queries").await;
    let of = |action: &str| queries.iter().find(|query| query["action"] == action).unwrap();
    assert_eq!(
        json!([of("DescribeSubnets")["filters"], of("DescribeSubnets")["cloud_calls"]]),
        json!([["state", "vpc-id"], 1.0])
    );
    assert_eq!((&of(DESCRIBE)["cloud_calls"], app.sim.calls(DESCRIBE) > 0), (&json!(0.0), true));
    assert!(of("POST /v1/clouds/{cloud}/node-groups/{id}/increase")["cloud_calls"].as_f64().unwrap() >= 2.0);
}

#[tokio::test]
async fn every_route_of_a_cloud_counts_under_its_documented_name() {
    let app = TestApp::start(QUICK).await;
    let document = app.get("/openapi.json").await.ok();
    let mut expected = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.contains("{cloud}")) {
        // An id that is also a word of the route must not confuse it.
        let filled = ["{id}", "{name}", "{claim}"]
            .iter()
            .fold(path.replace("{cloud}", "aws"), |it, id| it.replace(id, "clouds"));
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            app.request(&method, &filled).await;
            expected.push(format!("{method} {path}"));
        }
    }
    let queries = items(&app, "/v1/queries").await;
    let mut counted = column(&queries, "action");
    counted.sort_unstable();
    expected.sort_unstable();
    assert_eq!(counted, expected);
}

#[tokio::test]
async fn advice_names_the_setting_that_would_save_the_calls() {
    let setup = Setup::new().await.aws(QUICK).client("strict", "max_age = \"0s\"");
    let names = ["many", "fresh", "remote", "slow", "agents"];
    let app = names.iter().fold(setup, |setup, name| setup.client(name, "")).start().await;
    let ids = app.sim.ec2().seed(40);
    for (number, id) in ids.iter().enumerate() {
        app.as_client("agents").get(format!("instances/{id}")).await.ok();
        app.as_client("many").get(format!("instances?filter=tag:n={number}")).await.ok();
    }
    for number in 0..5 {
        app.as_client("strict").get("instances?filter=tag:a=b").await.ok();
        app.as_client("fresh").get("instances?filter=tag:a=b").no_cache().await.ok();
        app.as_client("remote").get(format!("instances?filter=key-name=k{number}")).await.ok();
        app.as_client("slow").get("instances?filter=tag:c=d").await.ok();
        app.advance(40);
    }
    for (client, advice) in [
        ("many", "these 40 filters would share one crawl with `inventory`"),
        ("agents", "with `inventory`, one crawl would answer these lookups"),
        ("strict", "this client's `max_age` refuses every cached answer"),
        ("fresh", "its `Cache-Control` header refuses every cached answer"),
        ("remote", "only EC2 can evaluate one of these filters, so no inventory can answer it"),
        ("slow", "its answer expires before it is asked again; `cache.ttl` is 30s"),
    ] {
        let queries = items(&app.as_client(client), &format!("/v1/queries?client={client}")).await;
        assert_eq!(column(&queries, "advice"), [advice]);
    }
}

#[tokio::test]
async fn a_first_read_is_blamed_on_no_lifetime() {
    let app = Setup::new().await.aws(QUICK).client("brisk", "max_age = \"10s\"").client("once", "").start().await;
    let ids = app.sim.ec2().seed(4100);
    for id in &ids[..5] {
        app.as_client("brisk").get(format!("instances/{id}")).await.ok();
    }
    app.as_client("once").get("instances?limit=1").await.ok();
    let queries = items(&app.as_client("once"), "/v1/queries?order=requests").await;
    assert_eq!(column(&queries, "advice"), ["with `inventory`, one crawl would answer these lookups", "null"]);
    assert_eq!(queries[1]["cloud_calls"], 5.0);
}

#[tokio::test]
async fn with_an_inventory_the_same_filters_cost_no_call_and_get_no_advice() {
    let app = TestApp::start("inventory = \"1h\"").await;
    app.get("instances").await.ok();
    for number in 0..10 {
        app.get(format!("instances?filter=tag:n={number}")).await.ok();
    }
    let query = &items(&app, "/v1/queries?order=requests").await[0];
    assert_eq!(json!([query["requests"], query["cloud_calls"], query["advice"]]), json!([10, 0.0, null]));
}

#[tokio::test]
async fn a_client_has_a_hundred_queries_of_its_own_and_idle_ones_give_way() {
    let app = Setup::new().await.aws("cache = { ttl = \"1h\" }").client("flood", "").client("calm", "").start().await;
    let (flood, calm) = (app.as_client("flood"), app.as_client("calm"));
    let ask = async |api: &Api, agent: &str| api.get("instances").header("user-agent", agent).await.ok();
    for number in 0..110 {
        ask(&flood, &format!("agent/{number}")).await;
    }
    ask(&calm, "calm/1").await;
    let queries = items(&calm, "/v1/queries?client=flood&order=requests").await;
    assert_eq!(
        (queries.len(), &queries[0]["action"], &queries[0]["requests"]),
        (101, &json!("(other queries)"), &json!(10))
    );
    assert_eq!(column(&items(&calm, "/v1/queries?client=calm").await, "user_agent"), ["calm/1"]);

    app.advance(600);
    eventually(async || items(&calm, "/v1/queries?window=5m").await, Vec::is_empty).await;
    ask(&flood, "late/1").await;
    assert_eq!(column(&items(&calm, "/v1/queries?window=5m").await, "user_agent"), ["late/1"]);
    assert_eq!(items(&calm, "/v1/queries?client=flood&window=1h").await.len(), 101);
}

#[tokio::test]
async fn a_reader_sees_the_queries_of_its_scope_and_never_a_token() {
    let setup = Setup::new().await.aws("").cloud("other", OTHER_AWS).client("all", "");
    let app = setup.client("near", "clouds = [\"aws\"]").client("team", "node_groups = [\"web\"]").start().await;
    let all = app.as_client("all");
    all.get("instances").header("user-agent", &format!("tool {}", token_of("all"))).await.ok();
    all.on_cloud("other").get("instances").header("user-agent", "<script>").await.ok();
    app.as_client("team").get("instances").await.ok();

    let near = app.as_client("near");
    assert_eq!(column(&items(&near, "/v1/queries").await, "cloud"), ["aws", "aws"]);
    near.get("/v1/queries?cloud=other").await.problem(404, "unknown-cloud");
    assert_eq!(column(&items(&app.as_client("team"), "/v1/queries").await, "client"), ["team"]);
    for path in ["/v1/queries", "/queries"] {
        let text = all.get(path).await.text;
        assert!(text.contains("it holds a token") && !text.contains(&token_of("all")), "{text}");
    }
    assert!(all.get("/queries").await.text.contains("&#60;script&#62;"));
}
