//! The stats, the metrics and the overview agree with each other and with what the cloud received.

use fleetgate::sim::{Fault, Launches};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{AWS, calls_at_rest, metrics, page, stats, tile, with_workers};
use crate::harness::{Setup, TestApp, eventually};

const DESCRIBE: &str = "DescribeInstances";

fn cache<'a>(stats: &'a Value, name: &str) -> &'a Value {
    stats["clouds"][0]["caches"].as_array().unwrap().iter().find(|cache| cache["name"] == name).unwrap()
}

#[tokio::test]
async fn counters_agree_with_the_calls_that_the_cloud_received() {
    let app = with_workers().await.client("agents", "").client("scaler", "role = \"write\"").start().await;
    let agents = app.as_client("agents");
    let scaler = app.as_client("scaler");
    let ids = app.sim.ec2().seed(60);
    app.sim.fail_next(DESCRIBE, 2, Fault::Throttle);
    for _ in 0..2 {
        for reply in join_all(ids.iter().map(|id| agents.get(format!("instances/{id}")).into_future())).await {
            reply.ok();
        }
    }
    agents.get("instances/nonsense").await.problem(400, "invalid-request");
    app.sim.fail_next(DESCRIBE, 1, Fault::Unavailable);
    scaler.get("/ec2?Action=DescribeInstances&Version=2016-11-15").await.expect(200);
    scaler.post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    let calls = calls_at_rest(&app, &agents).await;

    let stats = stats(&agents).await;
    let metrics = metrics(&agents).await;
    let overview = page(&agents, "/").await;
    for (action, outcomes) in stats["clouds"][0]["calls"].as_object().unwrap() {
        let outcomes = outcomes.as_object().unwrap();
        assert_eq!(outcomes.values().map(|count| count.as_u64().unwrap()).sum::<u64>(), app.sim.calls(action) as u64);
        for (outcome, count) in outcomes {
            let series = format!("cloud_calls_total{{cloud=\"aws\",action=\"{action}\",outcome=\"{outcome}\"}}");
            assert_eq!(Some(metrics[&series]), count.as_f64());
        }
    }
    let totals = &stats["totals"];
    let saved = 122 - calls;
    let names = ["requests", "requests_answered", "cloud_calls", "throttled_calls", "calls_saved"];
    assert_eq!(json!(names.map(|name| &totals[name])), json!([123, 122, calls, 2, saved]));
    assert_eq!(
        ["Requests", "Cloud calls", "Calls saved"].map(|label| tile(&overview, label)),
        [123, calls, saved].map(|n| n.to_string())
    );
    assert_eq!(
        cache(&stats, "instances"),
        &json!({"name": "instances", "hit": 60, "joined": 0, "stale": 0, "miss": 60, "entries": 63})
    );
    for (series, value) in [
        ("cache_requests_total{cloud=\"aws\",cache=\"instances\",result=\"hit\"}", 60.0),
        ("requests_total{cloud=\"aws\",result=\"refused\"}", 1.0),
        ("request_duration_seconds_count{cloud=\"aws\"}", 123.0),
        ("cloud_call_duration_seconds_count{cloud=\"aws\"}", calls as f64),
        ("batch_size_count{cloud=\"aws\"}", app.sim.calls(DESCRIBE) as f64 - 2.0),
        ("client_requests_total{cloud=\"aws\",client=\"scaler\"}", 2.0),
        ("client_own_calls_total{cloud=\"aws\",client=\"scaler\"}", 2.0),
    ] {
        assert_eq!(metrics[series], value, "{series}");
    }
    assert_eq!(
        stats["clients"][0],
        json!({"name": "agents", "requests": 121, "batched_ids": 60, "own_calls": 0, "rate_limited": 0})
    );
    assert!(metrics.keys().all(|series| !series.contains("\"i-") && !series.contains("/v1")));
}

#[tokio::test]
async fn an_outage_is_named_and_never_looks_like_success() {
    let app = TestApp::start("max_attempts = 1").await;
    let ids = app.sim.ec2().seed(2);
    assert_eq!(app.get("/v1/clouds").await.ok()["items"][0]["health"], "unknown");
    app.get(format!("instances/{}", ids[0])).await.ok();
    assert_eq!(stats(&app).await["health"]["summary"], "aws is healthy.");

    app.sim.fail("*", Fault::Unavailable);
    app.advance(31);
    assert!(app.get(format!("instances/{}", ids[0])).await.is_stale());
    app.get(format!("instances/{}", ids[1])).await.problem(503, "cloud-unavailable");
    let during = eventually(async || stats(&app).await, |stats| stats["totals"]["cloud_calls"] == 3).await;
    assert_eq!(during["health"]["summary"], "aws is failing DescribeInstances.");
    assert_eq!((&during["totals"]["hit_rate"], &during["totals"]["calls_saved"]), (&json!(0.0), &json!(-1)));
    assert_eq!(cache(&during, "instances")["stale"], 1);
    assert_eq!(during["health"]["concerns"][1]["text"], "1 request just failed on aws");
    assert!(page(&app, "/").await.contains("<strong>aws is failing DescribeInstances"));
    assert_eq!(metrics(&app).await["cloud_state{cloud=\"aws\",state=\"failing\"}"], 1.0);
    assert_eq!(app.get("/healthz").await.ok(), json!({"status": "ok", "restarted_tasks": {}}));
    assert_eq!(app.get("/readyz").await.ok(), json!({"ready": true}));

    // Time alone is no sign of recovery.
    app.advance(3600);
    assert_eq!(app.get("/v1/clouds").await.ok()["items"][0]["health"], "failing");
    app.sim.heal();
    app.get(format!("instances/{}", ids[1])).await.ok();
    eventually(async || stats(&app).await["health"].clone(), |health| health["status"] == "ok").await;
}

#[tokio::test]
async fn a_throttle_names_the_cloud_and_the_client_behind_it() {
    let app = Setup::new().await.aws("").cloud("calm", AWS).client("greedy", "").client("modest", "").start().await;
    app.sim.fail_next(DESCRIBE, 1, Fault::Throttle);
    for (client, cloud) in [("greedy", "aws"), ("greedy", "aws"), ("modest", "aws"), ("modest", "calm")] {
        app.as_client(client).on_cloud(cloud).get("instances").no_cache().await.ok();
    }
    let health = &stats(&app.as_client("modest")).await["health"];
    assert_eq!(health["summary"], "aws is throttling DescribeInstances, with most of those calls from greedy.");
}

#[tokio::test]
async fn each_window_forgets_what_is_older_than_it() {
    let app = TestApp::start("").await;
    let requests = async |window: &str| app.get(format!("/v1/stats{window}")).await.ok()["totals"]["requests"].clone();
    let windows = async || {
        json!([
            requests("?window=5m").await,
            requests("?window=1h").await,
            requests("?window=1d").await,
            requests("").await
        ])
    };
    app.get("instances").await.ok();
    assert_eq!(windows().await, json!([1, 1, 1, 1]));
    for (seconds, expected) in [(600, [0, 1, 1, 1]), (7200, [0, 0, 1, 1]), (86_400, [0, 0, 0, 1])] {
        app.advance(seconds);
        eventually(windows, |seen| *seen == json!(expected)).await;
    }
    app.get("/v1/stats?window=2h").await.problem(400, "invalid-request");
}

#[tokio::test]
async fn data_age_groups_off_target_and_unsettled_writes_are_reported() {
    let app = with_workers().await.start().await;
    app.sim.groups().set_launches("workers", Launches::Stall);
    app.post("node-groups/workers/increase", json!({"delta": 2})).await.ok();
    calls_at_rest(&app, &app).await;
    app.advance(20);
    let seen = metrics(&app).await;
    assert_eq!(seen["node_groups_off_target{cloud=\"aws\"}"], 1.0);
    assert!(page(&app, "/").await.contains("3 of 5"));

    app.sim.fail("SetDesiredCapacity", Fault::DropRequest);
    app.post("node-groups/workers/increase", json!({"delta": 1})).await.problem(504, "outcome-unknown");
    app.sim.fail("DescribeAutoScalingGroups", Fault::Denied);
    calls_at_rest(&app, &app).await;
    app.advance(100);
    let seen = metrics(&app).await;
    let stats = stats(&app).await;
    assert!((100.0..160.0).contains(&seen["data_age_seconds{cloud=\"aws\",kind=\"node-groups\"}"]));
    assert_eq!(seen["unsettled_operations{cloud=\"aws\"}"], 1.0);
    assert_eq!(stats["clouds"][0]["unsettled_operations"], 1);
    assert!(stats["health"].to_string().contains("1 write has an unknown outcome on aws"));
}
