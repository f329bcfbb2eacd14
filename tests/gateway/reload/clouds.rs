//! Clouds that stay, change, come and go.

use fleetgate::sim::{InstanceSpec, ReservationSpec};
use futures::FutureExt;
use serde_json::json;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::*;
use crate::harness::eventually;
use crate::instances::DESCRIBE;

const LASTING: &str = "timeout = \"1h\"\ncache = { ttl = \"1h\" }";
const IN_AWS: &str = "[clouds.aws]";

/// The clouds `aws` and `other`, on an open gateway, and the path of one instance.
async fn two_clouds() -> (TestApp, String) {
    let setup = Setup::new().await.aws(LASTING).cloud("other", &format!("provider = \"aws\"\n{LASTING}"));
    let id = setup.sim.ec2().launch(InstanceSpec::default());
    (setup.start_from_file().await, format!("instances/{id}"))
}

#[tokio::test]
async fn only_a_cloud_whose_settings_changed_loses_its_cache_and_its_counts() {
    let (mut app, instance) = two_clouds().await;
    let calls_after_reading = async |app: &TestApp| {
        app.get(&instance).await.ok();
        app.on_cloud("other").get(&instance).await.ok();
        app.sim.calls(DESCRIBE)
    };
    assert_eq!(calls_after_reading(&app).await, 2);
    app.reload_with(IN_AWS, "# The same, in other words.\n[clouds.aws]\nrefresh = \"1m\"").await;
    assert_eq!(calls_after_reading(&app).await, 2);

    app.reload_with("refresh = \"1m\"", "refresh = \"2m\"").await;
    assert_eq!(calls_after_reading(&app).await, 3);
    let metrics = app.get("/metrics").await.text;
    for (cloud, count) in [("aws", 1), ("other", 3)] {
        for line in [
            format!("fleetgate_requests_total{{cloud=\"{cloud}\",result=\"answered\"}} {count}\n"),
            format!("fleetgate_client_requests_total{{cloud=\"{cloud}\",client=\"anonymous\"}} {count}\n"),
        ] {
            assert!(metrics.contains(&line), "{line}");
        }
    }
}

#[tokio::test]
async fn clouds_come_and_go_and_one_that_has_gone_is_not_called() {
    let (mut app, instance) = two_clouds().await;
    app.reload_with("[clouds.other]", "[clouds.another]\ninventory = \"10s\"").await;
    app.on_cloud("other").get(&instance).await.problem(404, "unknown-cloud");
    app.on_cloud("another").get("instances").await.ok();
    let clouds = app.get("/v1/clouds").await.ok();
    assert_eq!([&clouds["items"][0]["name"], &clouds["items"][1]["name"]], ["another", "aws"]);

    app.reload_with("[clouds.another]\ninventory = \"10s\"", "[clouds.other]").await;
    app.sim.reset_calls();
    app.advance(60);
    app.on_cloud("other").get(&instance).await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_restart_waits_for_the_clouds_requests_and_holds_up_no_other_cloud_or_token() {
    let setup = prepare().await.cloud("slow", &format!("provider = \"aws\"\n{LASTING}"));
    let mut app = setup.start_from_file().await;
    let slow = app.as_client("admin").on_cloud("slow");
    let reply = app.sim.hold_next(DESCRIBE);
    let earlier = slow.get("instances").spawn();
    reply.arrived().await;

    give_ci(&app.setup, &["next"]);
    app.edit("[clouds.slow]", "[clouds.slow]\nmax_attempts = 2");
    let mut reload = Box::pin(app.reload());
    assert!((&mut reload).now_or_never().is_none());
    eventually(async || status_as(&app, "next").await, |status| *status == 200).await;
    let later = [slow.get("instances").spawn(), slow.get("/ec2/slow?Action=DescribeInstances").spawn()];
    app.as_client("next").get("instances").await.ok();
    give_ci(&app.setup, &["third"]);
    eventually(async || status_as(&app, "next").await, |status| *status == 401).await;
    assert!((&mut reload).now_or_never().is_none() && !later.iter().any(|request| request.is_finished()));

    reply.release();
    reload.await;
    for request in later.into_iter().chain([earlier]) {
        assert_eq!(request.await.unwrap().status, 200);
    }
}

#[tokio::test]
async fn no_request_fails_and_no_claim_is_lost_while_a_cloud_is_restarted_again_and_again() {
    let (mut app, instance) = two_clouds().await;
    let id = app.sim.ec2().add_reservation(ReservationSpec { total: 5000, available: 5000, ..Default::default() });
    let api = app.on_cloud("aws");
    let claim = async || {
        api.post(format!("reservations/{id}/claims"), json!({"count": 1, "ttl_seconds": 600})).await.expect(201)
    };
    claim().await;
    for round in 1..=10 {
        app.edit(IN_AWS, &format!("{IN_AWS}\nmax_attempts = {round}"));
        let traffic = (0..8).map(async |_| {
            for _ in 0..5 {
                api.get(&instance).await.ok();
                claim().await;
            }
        });
        tokio::join!(app.reload(), futures::future::join_all(traffic));
        app.setup.settings = app.setup.settings.replace(&format!("\nmax_attempts = {round}"), "");
        assert_eq!(refusal(&api).await, None);
    }
    assert_eq!(api.get(format!("reservations/{id}")).await.ok()["available"], 5000 - 401);
}

#[tokio::test]
async fn a_change_that_would_strand_a_freeze_or_mix_two_accounts_is_refused() {
    let (mut app, instance) = two_clouds().await;
    app.get(&instance).await.ok();
    app.post("/v1/freezes", json!({"cloud": "aws", "reason": "incident"})).await.expect(201);
    let mut database = SqliteConnectOptions::new().filename(app.setup.database()).connect().await.unwrap();
    let unconfirmed = "SELECT count(*) FROM cloud_identities WHERE account IS NULL";
    let count = async || sqlx::query_scalar::<_, i64>(unconfirmed).fetch_one(&mut database).await.unwrap();
    eventually(count, |count| *count == 0).await;

    let other_account = format!("{IN_AWS}\nrole_arn = \"arn:aws:iam::555555555555:role/other\"");
    for (old, new, cause) in [
        ("us-east-1", "eu-west-1", "state carry-over aws"),
        (IN_AWS, "[clouds.prod]", "state rename aws prod"),
        (IN_AWS, &other_account, "account 555555555555"),
    ] {
        app.reload_with(old, new).await;
        assert!(health(&app).await.contains(cause), "{}", health(&app).await);
        app.reload_with(new, old).await;
        app.get(&instance).await.ok();
    }
    assert_eq!((refusal(&app).await, app.sim.calls(DESCRIBE)), (None, 1));
}

#[tokio::test]
async fn a_cloud_that_cannot_be_started_again_refuses_requests_until_a_retry_works() {
    let (mut app, instance) = two_clouds().await;
    app.get(&instance).await.ok();
    let mut database = SqliteConnectOptions::new().filename(app.setup.database()).connect().await.unwrap();
    sqlx::query("ALTER TABLE proxied_writes RENAME TO hidden").execute(&mut database).await.unwrap();
    app.reload_with(IN_AWS, "[clouds.aws]\nproxy = {}").await;
    for path in [&instance, "node-groups"] {
        assert!(app.get(path).await.problem(503, "cloud-unavailable").contains("could not be restarted"));
    }
    assert_eq!(refusal(&app).await.unwrap(), "clouds");
    app.on_cloud("other").get(&instance).await.ok();

    sqlx::query("ALTER TABLE hidden RENAME TO proxied_writes").execute(&mut database).await.unwrap();
    app.advance(30);
    eventually(async || refusal(&app).await, Option::is_none).await;
    app.get(&instance).await.ok();
}

#[tokio::test]
async fn a_cloud_that_cannot_be_started_again_keeps_no_other_on_its_old_settings() {
    let (mut app, _) = two_clouds().await;
    let mut database = SqliteConnectOptions::new().filename(app.setup.database()).connect().await.unwrap();
    sqlx::query("ALTER TABLE proxied_writes RENAME TO hidden").execute(&mut database).await.unwrap();
    app.edit("[clouds.other]", "[clouds.second]");
    app.reload_with(IN_AWS, "[clouds.aws]\nproxy = {}").await;
    assert_eq!(refusal(&app).await.unwrap(), "clouds");
    app.on_cloud("second").get("instances").await.ok();
}

#[tokio::test]
async fn a_group_id_that_its_provider_refuses_leaves_the_cloud_running() {
    let setup = Setup::new().await;
    let credentials = setup.sim.write_tencent_credentials(setup.folder.path()).unwrap();
    let lines = format!("provider = \"tencent\"\nregion = \"ap-guangzhou\"\ncredentials_file = {credentials:?}");
    let mut app = setup.cloud("tencent", &lines).start_from_file().await;
    app.reload_with("", "defaults.node_groups = [{ id = \"workers\" }]\n").await;
    assert!(health(&app).await.contains("in `node_groups`"), "{}", health(&app).await);
    app.on_cloud("tencent").get("node-groups").await.ok();
}
