//! What one reader asks for and is refused says nothing about the cloud, so it must not raise an alarm.

use fleetgate::sim::Fault;
use fleetgate::testing::Settings;
use serde_json::{Value, json};

use super::{ec2, fault};
use crate::harness::TestApp;
use crate::instances::DESCRIBE;

async fn state(app: &TestApp) -> Value {
    app.get("/v1/clouds").await.ok()["items"][0]["health"].clone()
}

async fn healthy() -> TestApp {
    let app = TestApp::start("max_attempts = 1").await;
    app.get("instances").await.ok();
    assert_eq!(state(&app).await, "healthy");
    app
}

#[tokio::test]
async fn a_forwarded_action_that_is_denied_fails_for_its_caller_alone() {
    let app = healthy().await;
    for (action, form) in [("DescribeVpcs", "DescribeVpcs"), (DESCRIBE, "DescribeInstances&DryRun=true")] {
        app.sim.fail_next(action, 1, Fault::Denied);
        assert_eq!(fault(&ec2(&app, form).await), (403, "UnauthorizedOperation".into()));
        assert_eq!(state(&app).await, "healthy", "{form}");
        assert_eq!(app.get("/v1/stats").await.ok()["health"]["status"], "ok");
    }
    let metrics = app.get("/metrics").await.text;
    assert!(metrics.contains(r#"action="DescribeVpcs",outcome="denied"} 1"#), "{metrics}");
}

#[tokio::test]
async fn no_request_that_a_reader_words_makes_the_cloud_denied_or_failing() {
    for failure in [Fault::Denied, Fault::Unavailable] {
        let app = healthy().await;
        app.sim.reset_calls();
        app.sim.fail("*", failure.clone());
        let resolve = |term| app.post("images/resolve", json!({ "terms": [term] }));
        for (action, request) in [
            ("DescribeTags", app.get("/ec2?Action=DescribeTags")),
            ("GetParameter", resolve(json!({ "ssm_parameter": "/team/secret" }))),
            ("DescribeImages", resolve(json!({ "name": "*" }))),
            ("DescribeCapacityReservations", app.get("reservations")),
        ] {
            let reply = request.await;
            assert!(reply.status >= 403 && app.sim.calls(action) == 1, "{action}: {}", reply.text);
            assert_eq!(state(&app).await, "healthy", "{action} with {failure:?}");
        }
    }
}

#[tokio::test]
async fn the_gateways_own_denial_shows_and_a_forwarded_one_does_not_hide_it() {
    let app = healthy().await;
    app.sim.fail(DESCRIBE, Fault::Denied);
    app.get("instances").no_cache().await.problem(502, "cloud-denied");
    assert_eq!(ec2(&app, "DescribeInstances&DryRun=true").await.status, 403);
    assert_eq!(state(&app).await, "denied");
}

#[test]
fn the_shipped_policy_allows_every_action_that_is_forwarded_by_default() {
    let policy: Value = serde_json::from_str(include_str!("../../../docs/iam/aws-read.json")).unwrap();
    let statements = policy["Statement"].as_array().unwrap();
    let allowed: Vec<_> = statements.iter().flat_map(|statement| statement["Action"].as_array().unwrap()).collect();
    let settings = Settings::load(None).unwrap();
    let mut forwarded = Vec::from_iter(settings.clouds["aws"].ec2_actions.names());
    assert!(!forwarded.is_empty());
    forwarded.retain(|action| !allowed.contains(&&json!(format!("ec2:{action}"))));
    assert_eq!(forwarded, [""; 0]);
}
