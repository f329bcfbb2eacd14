//! The reading of the queue, its failures, and what is shown of it.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn junk_is_counted_and_deleted_and_costs_no_call() {
    let (app, ids) = fleet(1).await;
    let mut elsewhere = state_change(&ids[0], "stopped");
    elsewhere["region"] = json!("eu-west-1");
    let dry_run = json!({ "errorCode": "Client.DryRunOperation", "requestParameters": { "instanceId": ids[0] } });
    let unknown = event("aws.ec2", "EBS Volume Notification", json!({}));
    send(&app, [elsewhere, event("aws.ec2", "AWS API Call via CloudTrail", dry_run), unknown]);
    send(&app, ["hello".into(), "{}".into(), "x".repeat(1 << 20), state_change("i-*", "stopped").to_string()]);
    until_drained(&app).await;
    assert_eq!((counts(&app).await, app.sim.calls(DESCRIBE)), ([0, 3, 4], 0));
}

#[tokio::test]
async fn another_accounts_event_is_ignored_once_the_own_account_is_known() {
    let app = with_queue("").await.start().await;
    let mut foreign = state_change("i-01234567", "stopped");
    foreign["account"] = json!("999999999999");
    let send_one = async || {
        send(&app, [&foreign]);
        counts(&app).await
    };
    eventually(send_one, |[_, ignored, _]| *ignored > 0).await;
}

#[tokio::test]
async fn a_failing_queue_degrades_health_and_not_the_cloud_and_is_read_again_when_it_is_back() {
    for (fault, state) in [(Fault::Denied, "denied"), (Fault::Unavailable, "failing"), (Fault::Garbled, "failing")] {
        let setup = with_queue("inventory = \"1000s\"").await;
        let ids = [setup.sim.ec2().launch(InstanceSpec::default())];
        setup.sim.fail(RECEIVE, fault);
        let app = setup.start().await;
        await_inventory(&app).await;
        assert!(until_state(&app, state).await["last_error"].as_str().unwrap().starts_with(RECEIVE));
        let stats = app.get("/v1/stats").await.ok();
        let cloud = &stats["clouds"][0];
        assert_eq!(stats["health"]["status"], "degraded");
        assert!(stats["health"]["summary"].as_str().unwrap().starts_with("the event queue of aws"));
        assert_eq!((&cloud["cloud"]["health"], &cloud["cloud"]["last_error"]), (&json!("healthy"), &Value::Null));
        assert!(!cloud["calls"].to_string().contains(RECEIVE) && !cloud["budgets"].to_string().contains(RECEIVE));

        app.sim.heal();
        stop(&app, &ids[0]);
        send(&app, [state_change(&ids[0], "stopped")]);
        until_listed(&app, STOPPED, &ids).await;
        assert_eq!(app.get("/v1/stats").await.ok()["health"]["status"], "ok");
    }
}

#[tokio::test]
async fn a_missing_queue_is_asked_for_ever_less_often_until_it_exists() {
    let setup = with_queue("").await;
    setup.sim.sqs().delete(QUEUE);
    let app = setup.start().await;
    until_state(&app, "missing").await;
    let tick = async || {
        app.advance(1);
        app.sim.log(RECEIVE)
    };
    let log = eventually(tick, |log| log.len() >= 6).await;
    assert!((log[5].at - log[4].at).num_seconds() >= 14);

    app.sim.sqs().create(QUEUE);
    let tick = async || {
        app.advance(1);
        queue_stats(&app).await
    };
    eventually(tick, |queue| queue["state"] == "healthy").await;
}

#[tokio::test]
async fn a_message_whose_delete_failed_comes_back_and_is_deleted_then() {
    let app = with_queue("").await.start().await;
    app.sim.sqs().fail_deletes(QUEUE, 1);
    send(&app, ["one", "two", "three"]);
    assert!(until_state(&app, "failing").await["last_error"].as_str().unwrap().starts_with(DELETE));
    assert_eq!(app.sim.sqs().messages(QUEUE), Some(1));
    app.advance(30);
    until_drained(&app).await;
    assert_eq!(until_state(&app, "healthy").await["unreadable"], 4);
}

#[tokio::test]
async fn an_idle_queue_has_one_long_poll_even_under_a_short_timeout() {
    let app = with_queue("timeout = \"500ms\"").await.start().await;
    until_calls(&app, RECEIVE, 2).await;
    until_state(&app, "healthy").await;
    let waits: Vec<_> =
        app.sim.log(RECEIVE).iter().map(|call| call.params.get("WaitTimeSeconds") == Some("10")).collect();
    assert_eq!(waits, [false, true]);
}

#[tokio::test]
async fn a_queue_that_hangs_holds_up_neither_the_start_nor_the_stop() {
    let setup = with_queue("timeout = \"1h\"").await;
    let gate = setup.sim.hold_next(RECEIVE);
    let app = setup.start().await;
    gate.arrived().await;
    assert_eq!(queue_stats(&app).await["state"], "unknown");
    assert!(tokio::time::timeout(Duration::from_secs(20), app.stop()).await.is_ok());
}

#[tokio::test]
async fn the_stats_the_metrics_and_the_overview_show_the_queue() {
    let app = with_queue("").await.start().await;
    let mut late = state_change("i-01234567", "stopped");
    late["time"] = json!(app.setup.clock.now() - Duration::from_secs(40));
    send(&app, [late]);
    until_drained(&app).await;
    let queue = queue_stats(&app).await;
    assert!(
        (40.0..100.0).contains(&queue["delay_seconds"].as_f64().unwrap()) && queue["last_receive_seconds"].is_f64()
    );
    let metrics = app.get("/metrics").await.text;
    for line in [
        "fleetgate_event_queue_state{cloud=\"aws\",state=\"healthy\"} 1",
        "fleetgate_events_total{cloud=\"aws\",result=\"used\"} 1",
        "fleetgate_event_delay_seconds_count{cloud=\"aws\"} 1",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    assert!(app.get("/").await.text.contains("Event queues"));

    let without = TestApp::start("").await;
    assert_eq!(queue_stats(&without).await, Value::Null);
    assert!(!without.get("/").await.text.contains("Event queues"));
}

#[tokio::test]
async fn check_finds_the_queue_and_receives_nothing() {
    let setup = with_queue("").await;
    let assert_verdict = async |verdict: &str| {
        let output = setup.command("check").output().await.unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.contains(&format!("{verdict:9}sqs:GetQueueAttributes")), "{text}");
        assert_eq!(output.status.success(), verdict == "ok");
    };
    assert_verdict("ok").await;
    setup.sim.fail_next("GetQueueAttributes", 1, Fault::Denied);
    assert_verdict("MISSING").await;
    setup.sim.sqs().delete(QUEUE);
    assert_verdict("FAILED").await;
    assert_eq!(setup.sim.calls(RECEIVE), 0);
}
