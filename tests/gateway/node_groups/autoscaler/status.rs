//! What the API, the dashboard, the metrics and health say about autoscalers.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::{Value, json};

use super::super::fixture::{encoded, prepare, with_cloud};
use super::{Autoscaler, one, start_with, with_autoscaler};
use crate::harness::{Api, Setup, TestApp, eventually};

const AWS: Provider = Provider::Aws;

on_every_provider!(every_door_shows_an_autoscaler_without_a_cloud_call);

async fn listed(api: &Api) -> Vec<Value> {
    api.get("/v1/autoscalers").await.ok()["items"].as_array().unwrap().clone()
}

/// The list, once no group waits for the cloud.
async fn settled(api: &Api) -> Vec<Value> {
    let is_settled = |it: &Value| {
        let groups = it["node_groups"].as_array().unwrap();
        !groups.is_empty() && groups.iter().all(|group| group["state"] != "pending")
    };
    eventually(async || listed(api).await, |all| all.iter().all(is_settled)).await
}

/// Those about autoscalers. Listing them first brings health up to date.
async fn concerns(api: &Api) -> Vec<String> {
    listed(api).await;
    let stats = api.get("/v1/stats").await.ok();
    let texts = stats["health"]["concerns"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap());
    texts.filter(|text| text.contains("autoscaler")).map(str::to_owned).collect()
}

async fn page(api: &Api, path: &str) -> String {
    let reply = api.get(path).await;
    reply.expect(200);
    reply.text
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

fn of_cluster(name: &str, cluster: &str) -> GroupSpec {
    GroupSpec::sized(1).named(name).tag("cluster", cluster)
}

fn mixed(spec: GroupSpec) -> GroupSpec {
    GroupSpec { listed_types: vec![("m5.large".into(), Some(1)), ("m5.4xlarge".into(), Some(8))], ..spec }
}

async fn every_door_shows_an_autoscaler_without_a_cloud_call(provider: Provider) {
    let spec = GroupSpec::sized(3).bounds(1, 9).tag("cluster", "blue");
    let (app, _blue, [group]) = start_with(provider, [spec], "", "tags = { cluster = \"blue\" }", 1).await;
    let cloud = provider.name();
    group.api.delete("cache?kind=node-groups").await.expect(204);

    let [blue] = &listed(&app).await[..] else { panic!() };
    assert_eq!((&blue["name"], &blue["cloud"], &blue["silent"]), (&json!("blue"), &json!(cloud), &json!(false)));
    assert_eq!(blue["selector"], json!({"tags": {"cluster": "blue"}, "node_groups": null}));
    let shown = &blue["node_groups"][0];
    let facts = ["id", "state", "min_size", "max_size", "target_size", "shared_with"].map(|field| &shown[field]);
    assert_eq!(json!(facts), json!([group.id, "offered", 1, 9, 3, []]));
    assert_eq!(concerns(&app).await, [""; 0]);

    assert_has(&page(&app, "/autoscalers").await, &[">calling<", "cluster=blue", ">1 of 1<", "known by its port"]);
    assert_has(&page(&app, "/autoscaler?name=blue").await, &[">offered<", ">1 to 9<", " s ago<"]);
    let of_group = page(&app, &format!("/node-group?cloud={cloud}&id={}", encoded(&group.id))).await;
    assert_has(&of_group, &["href=\"/autoscaler?name=blue\""]);

    let labels = format!("cloud=\"{cloud}\",autoscaler=\"blue\"");
    let called = chrono::DateTime::parse_from_rfc3339(blue["last_call_at"].as_str().unwrap()).unwrap().timestamp();
    let offered = format!("fleetgate_autoscaler_node_groups{{{labels},state=\"offered\"}} 1");
    let last_call = format!("fleetgate_autoscaler_last_call_timestamp_seconds{{{labels}}} {called}");
    assert_has(&page(&app, "/metrics").await, &[&offered, &last_call]);
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn without_autoscalers_the_page_says_how_to_add_one() {
    let app = TestApp::start("").await;
    assert_eq!(app.get("/v1/autoscalers").await.ok(), json!({"items": [], "next_cursor": null}));
    assert_has(&page(&app, "/autoscalers").await, &["[autoscalers.NAME]"]);
    assert_eq!(app.get("/autoscaler?name=blue").await.status, 404);
}

#[tokio::test]
async fn a_group_of_two_autoscalers_is_marked_and_counted_once() {
    let (setup, ids) = prepare(AWS, [of_cluster("both", "blue"), of_cluster("own", "blue")], "").await;
    let mut setup = with_autoscaler(setup, "blue", AWS, "tags = { cluster = \"blue\" }");
    // The same id in another cloud is another group.
    setup = setup.cloud("other", "provider = \"aws\"\nregion = \"us-east-1\"\nnode_groups = [{ id = \"own\" }]");
    setup.settings += "[autoscalers.red]\ncloud = \"other\"\nlisten = \"127.0.0.1:0\"\n";
    let app = with_autoscaler(setup, "green", AWS, &format!("node_groups = [{:?}]", ids[0])).start().await;

    let all = settled(&app).await;
    let others = |autoscaler: usize, group: usize| &all[autoscaler]["node_groups"][group]["shared_with"];
    assert_eq!(json!([others(0, 0), others(0, 1), others(1, 0), others(2, 0)]), json!([["green"], [], ["blue"], []]));
    assert_eq!(concerns(&app).await, ["1 node group is shared between the autoscalers blue and green"]);
    assert_has(&page(&app, "/autoscalers").await, &[">1 group shared<"]);
    let shared = page(&app, "/autoscaler?name=blue&state=shared").await;
    assert!(shared.contains("It also belongs to green.") && !shared.contains("data-key=\"own\""));
    assert_has(&page(&app, "/node-group?cloud=aws&id=both").await, &["name=blue", "name=green", ">shared<"]);
    assert_has(&page(&app, "/metrics").await, &["shared_node_groups{cloud=\"aws\",autoscaler=\"green\"} 1"]);

    let first = app.get("/v1/autoscalers?limit=2").await.ok();
    let rest = app.get(format!("/v1/autoscalers?cursor={}", first["next_cursor"].as_str().unwrap())).await.ok();
    assert_eq!((&rest["items"][0]["name"], &rest["next_cursor"]), (&json!("red"), &Value::Null));
}

#[tokio::test]
async fn a_group_that_is_left_out_says_why() {
    let (setup, _) = prepare(AWS, [mixed(of_cluster("mixed", "blue")), of_cluster("plain", "blue")], "").await;
    let app = with_autoscaler(setup, "blue", AWS, "node_groups = [\"mixed\", \"plain\", \"typo\"]").start().await;
    let groups = settled(&app).await[0]["node_groups"].clone();
    assert_eq!(json!([0, 1, 2].map(|index| &groups[index]["state"])), json!(["left-out", "offered", "left-out"]));
    assert_eq!(groups[0]["target_size"], Value::Null);
    assert_has(groups[0]["reason"].as_str().unwrap(), &["different weights (1 and 8)"]);
    assert_eq!(concerns(&app).await, ["2 node groups are left out of the autoscaler blue"]);
    let html = page(&app, "/autoscaler?name=blue").await;
    assert_has(&html, &["different weights (1 and 8)", "The gateway does not serve it"]);
    assert!(!html.contains("id=typo"));
    assert_has(&page(&app, "/node-group?cloud=aws&id=mixed").await, &[">left out<", "different weights"]);
    assert_has(&page(&app, "/metrics").await, &["autoscaler=\"blue\",state=\"left-out\"} 2"]);
}

#[tokio::test]
async fn a_group_that_waits_for_the_cloud_is_no_concern() {
    let (setup, _) = prepare(AWS, [of_cluster("named", "blue")], "discover_tags = { cluster = \"*\" }").await;
    setup.sim.groups().create(AWS, of_cluster("tagged", "blue"));
    setup.sim.fail(AWS.read_action(), Fault::code(503, "ServiceUnavailable", "try again"));
    let app = with_autoscaler(setup, "blue", AWS, "node_groups = [\"named\", \"tagged\"]").start().await;
    assert_eq!(concerns(&app).await, [""; 0]);
    app.get("node-groups/named").await.expect(503);
    let groups = listed(&app).await[0]["node_groups"].clone();
    assert_eq!(json!([&groups[0]["state"], &groups[1]["state"]]), json!(["pending", "pending"]), "{groups}");
    assert_eq!(concerns(&app).await, [""; 0]);
}

#[tokio::test]
async fn silence_is_a_concern_only_after_a_call() {
    let (setup, _) = prepare(AWS, [GroupSpec::sized(1)], "").await;
    let app = with_autoscaler(setup, "blue", AWS, "").start().await;
    settled(&app).await;
    app.advance(400);
    assert_eq!(concerns(&app).await, [""; 0]);
    assert_has(&page(&app, "/autoscalers").await, &[">has not called<"]);
    assert_has(&page(&app, "/metrics").await, &["timestamp_seconds{cloud=\"aws\",autoscaler=\"blue\"} 0"]);

    let blue = Autoscaler::connect(&app, "blue").await;
    blue.group_ids().await;
    app.advance(200);
    assert_eq!(concerns(&app).await, [""; 0]);
    app.advance(101);
    // Health finds out by itself, with nobody looking at the autoscalers.
    let health = async || app.get("/v1/stats").await.ok()["health"].clone();
    let health = eventually(health, |health| health["status"] == "degraded").await;
    assert_eq!(health["summary"], "the autoscaler blue has not called for over 5 minutes.");
    assert_has(&page(&app, "/autoscalers").await, &[">silent<"]);
    blue.group_ids().await;
    assert_eq!(concerns(&app).await, [""; 0]);
}

#[tokio::test]
async fn a_mismatch_of_provider_ids_is_a_concern_that_names_no_hidden_node() {
    let (setup, ids) = prepare(Provider::Oci, [GroupSpec::sized(1), GroupSpec::sized(1)], "").await;
    let setup = setup.client("all", "").client("narrow", &format!("node_groups = [{:?}]", ids[0]));
    let app = with_autoscaler(setup, "blue", Provider::Oci, "").start().await;
    let all = app.as_client("all");
    settled(&all).await;
    let node = app.sim.groups().members(&ids[1]).remove(0);
    Autoscaler::connect(&app, "blue").await.group_of(&format!("oci://{node}")).await.unwrap();

    let concern = "the nodes of the autoscaler blue have other provider ids than the gateway lists";
    assert_eq!(concerns(&all).await, [concern]);
    assert_has(&page(&all, "/autoscaler?name=blue").await, &[&node, "provider_id_prefix"]);
    for path in ["/v1/autoscalers", "/autoscaler?name=blue"] {
        let text = page(&app.as_client("narrow"), path).await;
        assert!(text.contains("provider_id_prefix") && !text.contains(&node), "{text}");
    }
}

#[tokio::test]
async fn a_reader_sees_only_the_autoscalers_and_groups_in_its_scope() {
    let specs = [of_cluster("ours", "blue"), mixed(of_cluster("secret-group", "green"))];
    let (setup, _) = prepare(AWS, specs, "").await;
    let setup = with_cloud(setup, Provider::Tencent, &[], "");
    let setup = with_autoscaler(setup, "blue", AWS, "node_groups = [\"ours\", \"secret-group\", \"secret-typo\"]");
    let app = with_autoscaler(setup, "secret-green", AWS, "tags = { cluster = \"green\" }")
        .client("all", "")
        .client("by-tag", "tags = { cluster = \"blue\" }")
        .client("by-id", "node_groups = [\"ours\"]")
        .client("elsewhere", "clouds = [\"tencent\"]")
        .start()
        .await;
    assert_eq!(settled(&app.as_client("all")).await.len(), 2);
    assert_eq!(concerns(&app.as_client("all")).await.len(), 2);

    for (client, selected) in [("by-tag", json!([["ours"]])), ("by-id", json!([["ours"]])), ("elsewhere", json!([]))] {
        let api = app.as_client(client);
        let seen = listed(&api).await;
        assert_eq!(Value::from_iter(seen.iter().map(|it| it["selector"]["node_groups"].clone())), selected);
        assert_eq!(concerns(&api).await, [""; 0]);
        assert_eq!(api.get("/autoscaler?name=secret-green").await.status, 404);
        for path in ["/v1/autoscalers", "/autoscalers", "/autoscaler?name=blue"] {
            assert!(!api.get(path).await.text.contains("secret"), "{client} at {path}");
        }
        assert!(!page(&api, "/metrics").await.contains("autoscaler=\"secret"));
    }
    assert_eq!(app.as_client("elsewhere").get("/autoscalers?cloud=aws").await.status, 404);
}

#[tokio::test]
async fn text_from_the_cloud_stays_text() {
    let tag = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime";
    let (app, _blue, group) = one(AWS, GroupSpec::sized(1).named("<i>group").tag(tag, "<i>soon")).await;
    let of_group = format!("/node-group?cloud=aws&id={}", encoded(&group.id));
    for path in ["/autoscaler?name=blue", &of_group] {
        let html = page(&app, path).await;
        assert!(html.contains("&#60;i&#62;soon") && !html.contains("<i>"), "{html}");
    }
}

#[tokio::test]
async fn the_groups_of_an_autoscaler_are_paged() {
    let ids: Vec<_> = (0..60).map(|number| format!("group-{number:02}")).collect();
    let app = with_autoscaler(Setup::new().await.aws(""), "blue", AWS, &format!("node_groups = {ids:?}")).start().await;
    for (query, rows) in [("", 50), ("&page=2", 10), ("&q=GROUP-1", 10), ("&state=offered", 0)] {
        let html = page(&app, &format!("/autoscaler?name=blue{query}")).await;
        assert_eq!(html.matches("<tr data-key=").count(), rows, "{query}");
    }
    assert_has(&page(&app, "/autoscalers").await, &[">+56<"]);
}
