//! Many callers, few calls, and each caller its own answer.

use fleetgate::sim::{Fault, InstanceState};

use super::*;
use crate::harness::{Setup, eventually};

#[tokio::test]
async fn a_thousand_callers_cost_two_calls_and_none_when_they_ask_again() {
    let app = TestApp::start(&batches_of(500)).await;
    let ids = app.sim.ec2().seed(1000);
    assert_each_got_its_own(&crowd(&app, &ids, || ()).await, &ids);
    assert_eq!(app.sim.calls(DESCRIBE), 2);

    let again = join_all(ids.iter().map(|id| app.get(format!("instances/{id}")).into_future())).await;
    assert_each_got_its_own(&again, &ids);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_serial_caller_never_waits_for_a_window() {
    // A single window would outlast the client's own timeout.
    let app = TestApp::start(&batches_of(500)).await;
    for id in app.sim.ec2().seed(30) {
        assert_eq!(app.get(format!("instances/{id}")).await.ok()["id"], id);
    }
    assert_eq!(app.sim.calls(DESCRIBE), 30);
}

#[tokio::test]
async fn an_instance_carries_its_own_reservation_owner_and_requester() {
    let app = TestApp::start("").await;
    let spec = InstanceSpec {
        requester_id: Some("940372691376".into()),
        public: true,
        second_interface: true,
        ..Default::default()
    };
    let ids = [app.sim.ec2().launch(spec.tag("Name", "<a> & \"é\"")), launch(&app, "web")];
    search(&app, &ids).await.ok();

    let managed = app.get(format!("instances/{}", ids[0])).await.ok();
    let plain = app.get(format!("instances/{}", ids[1])).await.ok();
    assert_eq!((&managed["requester_id"], &plain["requester_id"]), (&json!("940372691376"), &Value::Null));
    assert_ne!(managed["reservation_id"], plain["reservation_id"]);
    assert_eq!(managed["owner_id"], "123456789012");
    assert_eq!(managed["tags"], json!({ "Name": "<a> & \"é\"" }));
    assert_eq!((managed["public_ip"].is_string(), plain["public_ip"].is_null()), (true, true));
    assert_eq!(managed["network_interfaces"].as_array().unwrap().len(), 2);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn three_callers_of_one_id_send_it_once() {
    let app = TestApp::start("").await;
    let ids = vec![launch(&app, "web"); 3];
    assert_each_got_its_own(&crowd(&app, &ids, || ()).await, &ids);
    let log = app.sim.log(DESCRIBE);
    assert_eq!((log.len(), log[0].params.list("InstanceId")), (1, vec![ids[0].as_str()]));
}

#[tokio::test]
async fn unknown_ids_never_spoil_a_batch() {
    for (unknown, names_one, calls) in [(1, false, 2), (1, true, 2), (100, false, 2), (100, true, 5)] {
        let app = TestApp::start(&batches_of(500)).await;
        app.sim.ec2().configure(|ec2| ec2.not_found_names_one = names_one);
        let known = app.sim.ec2().seed(500 - unknown);
        let ids: Vec<_> = known.iter().cloned().chain((0..unknown).map(unknown_id)).collect();
        let replies = crowd(&app, &ids, || ()).await;
        assert_each_got_its_own(&replies[..known.len()], &known);
        for reply in &replies[known.len()..] {
            reply.problem(404, "not-found");
        }
        assert_eq!(app.sim.calls(DESCRIBE), calls, "{unknown} unknown, the error names one: {names_one}");
    }
}

#[tokio::test]
async fn an_id_that_ec2_calls_malformed_or_an_error_that_names_nobody_costs_one_more_call() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(20);
    app.sim.ec2().configure(|ec2| ec2.malformed_ids = [ids[3].clone()].into());
    assert_eq!(search(&app, &ids[..10]).await.ok()["missing"], json!([ids[3]]));
    assert_eq!(app.sim.calls(DESCRIBE), 2);

    app.sim.fail_next(
        DESCRIBE,
        1,
        Fault::code(400, "InvalidInstanceID.NotFound", "The instance ID 'i-0badbad0' does not exist"),
    );
    assert_eq!(ids_of(&search(&app, &ids[10..]).await.ok()), sorted(ids[10..].to_vec()));
    assert_eq!(app.sim.calls(DESCRIBE), 4);
}

#[tokio::test]
async fn a_bad_id_never_reaches_the_cloud() {
    let app = TestApp::start("").await;
    for id in ["*", "i-XYZ", "%20", "i-0123456789ABCDEF0", "i-0000000a,i-0000000b", "i-0000000%3F"] {
        assert!(app.get(format!("instances/{id}")).await.problem(400, "invalid-request").contains("8 or 17"));
    }
    app.get("instances/").await.problem(400, "invalid-request");
    for id in ["", "*"] {
        search(&app, &[launch(&app, "web"), id.to_owned()]).await.problem(400, "invalid-request");
    }
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn a_throttled_batch_backs_off_as_one() {
    let app = TestApp::start(&batches_of(500)).await;
    let ids = app.sim.ec2().seed(500);
    assert_each_got_its_own(&crowd(&app, &ids, || app.sim.fail_next(DESCRIBE, 3, Fault::Throttle)).await, &ids);
    let sizes: Vec<_> = app.sim.log(DESCRIBE).iter().map(|call| call.params.list("InstanceId").len()).collect();
    assert_eq!(sizes, [500; 4]);
}

#[tokio::test]
async fn throttling_that_outlasts_max_attempts_is_reported_as_throttling() {
    let app = TestApp::start("max_attempts = 2").await;
    let ids = app.sim.ec2().seed(100);
    app.sim.fail(DESCRIBE, Fault::Throttle);
    let reply = search(&app, &ids).await;
    reply.problem(503, "cloud-throttled");
    assert_eq!((reply.json["cloud_code"].as_str(), reply.header("retry-after")), (Some("RequestLimitExceeded"), "2"));
    assert_eq!(reply.json["cloud_request_id"], app.sim.log(DESCRIBE)[1].request_id);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn ids_that_a_reply_omits_are_asked_for_once_more_together() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(50);
    app.sim.ec2().configure(|ec2| {
        ec2.omit_once = ids[..3].iter().cloned().collect();
        ec2.omit_always = ids[3..5].iter().cloned().collect();
    });
    let found = search(&app, &ids).await.ok();
    assert_eq!((ids_of(&found).len(), &found["missing"]), (48, &json!(sorted(ids[3..5].to_vec()))));
    let log = app.sim.log(DESCRIBE);
    assert_eq!((log.len(), log[1].params.list("InstanceId").len()), (2, 5));
}

#[tokio::test]
async fn no_call_is_one_that_ec2_would_reject_as_illegal() {
    let app = TestApp::start("").await;
    let known: Vec<_> = (0..450).map(|_| launch(&app, "web")).collect();
    search(&app, &known).await.ok();
    // Gone since they were cached, so the filtered call fails for them and falls back to an id filter.
    known[..50].iter().for_each(|id| app.sim.ec2().remove(id));
    app.sim.ec2().configure(|ec2| ec2.not_found_names_one = true);
    let filters = json!([{ "name": "tenancy", "values": ["default", "a", "b", "c", "d"] }]);
    let found = app.post("instances/search", json!({ "ids": known, "filters": filters })).await.ok();
    assert_eq!(ids_of(&found), sorted(known[50..].to_vec()));

    let log = app.sim.log(DESCRIBE);
    let values =
        |call: &fleetgate::sim::Call| call.params.filters().iter().map(|(_, values)| values.len()).sum::<usize>();
    assert_eq!(log.iter().map(values).collect::<Vec<_>>(), [0, 5, 5, 200, 200, 63]);
    assert!(
        log.iter().all(|call| call.params.list("InstanceId").is_empty() || call.params.get("MaxResults").is_none())
    );
}

#[tokio::test]
async fn the_others_are_answered_when_the_first_caller_leaves() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(10);
    let gate = app.sim.hold_next(DESCRIBE);
    let first = app.post("instances/search", json!({ "ids": ids })).spawn();
    gate.arrived().await;
    let others: Vec<_> = ids.iter().map(|id| app.get(format!("instances/{id}")).spawn()).collect();
    first.abort();
    assert!(first.await.unwrap_err().is_cancelled());
    gate.release();
    assert_each_got_its_own(&join_all(others).await.into_iter().flatten().collect::<Vec<_>>(), &ids);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn no_call_carries_more_than_max_items() {
    let app = TestApp::start("budget = { rate = 5, burst = 1 }").await;
    let ids = app.sim.ec2().seed(2001);
    search(&app, &ids[..1]).await.ok();
    assert_eq!(ids_of(&search(&app, &ids[1..]).await.ok()).len(), 2000);
    let sizes: Vec<_> = app.sim.log(DESCRIBE).iter().map(|call| call.params.list("InstanceId").len()).collect();
    assert_eq!(sizes, [1, 500, 500, 500, 500]);
}

#[tokio::test]
async fn one_record_answers_every_common_filter() {
    let app = TestApp::start("").await;
    let id =
        app.sim.ec2().launch(InstanceSpec { state: InstanceState::Terminated, ..Default::default() }.tag("a", "x,y"));
    let get = |query: &str| app.get(format!("instances/{id}?{query}"));
    get("filter=instance-state-name=running,running").await.problem(404, "no-match");
    get("filter=instance-state-name=terminated,terminated").await.ok();
    get("filter=instance-state-name=running,%20terminated&filter=tag:a=x%5C,y").await.ok();
    get("filter=tag:a=x,y").await.problem(404, "no-match");
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    app.get(format!("instances/{}?filter=tag:a=x", unknown_id(1))).await.problem(404, "not-found");
}

#[tokio::test]
async fn a_filter_unknown_here_is_judged_by_ec2_until_the_instance_changes() {
    let app = TestApp::start("").await;
    let id = app.sim.ec2().launch(InstanceSpec { key_name: Some("ops".into()), ..Default::default() });
    let get = |query: &str| app.get(format!("instances/{id}?filter={query}"));
    for _ in 0..2 {
        assert_eq!(get("key-name=ops").await.ok()["key_name"], "ops");
    }
    get("key-name=dev").await.problem(404, "no-match");
    assert!(get("colour=red").await.problem(400, "invalid-request").contains("colour"));
    assert_eq!(app.sim.calls(DESCRIBE), 4);

    app.sim.ec2().update(&id, |spec| spec.key_name = Some("dev".into()));
    app.get("instances").await.ok();
    get("key-name=ops").await.problem(404, "no-match");
}

#[tokio::test]
async fn ids_are_followed_through_pages_that_nobody_asked_for() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(25);
    app.sim.ec2().configure(|ec2| ec2.forced_page_size = Some(10));
    assert_eq!(ids_of(&search(&app, &ids).await.ok()), sorted(ids));
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn a_search_takes_ids_as_typed_and_states_its_limit() {
    let app = TestApp::start("").await;
    let id = launch(&app, "web");
    assert_eq!(search(&app, &[]).await.ok(), json!({ "items": [], "next_cursor": null, "missing": [] }));
    assert!(search(&app, &vec![id.clone(); 10_001]).await.problem(413, "too-large").contains("10000"));
    assert_eq!(app.sim.total_calls(), 0);
    let found = search(&app, &[format!(" {id}\r"), id.clone(), unknown_id(1)]).await.ok();
    assert_eq!((ids_of(&found), &found["missing"]), (vec![id], &json!([unknown_id(1)])));
}

#[tokio::test]
async fn clouds_share_neither_cache_nor_credentials() {
    let role = "provider = \"aws\"\nregion = \"eu-west-1\"\nrole_arn = \"arn:aws:iam::123456789012:role/fleetgate\"\nexternal_id = \"x1\"";
    let app = Setup::new().await.aws("").cloud("other", role).start().await;
    let path = format!("instances/{}", launch(&app, "web"));
    app.get(&path).await.ok();
    app.on_cloud("other").get(&path).await.ok();
    let signers: Vec<_> =
        app.sim.log(DESCRIBE).into_iter().map(|call| [call.access_key_id, call.region].map(Option::unwrap)).collect();
    assert_eq!(signers, [["FAKE-ACCESS-KEY", "us-east-1"], [fleetgate::sim::ASSUMED_ACCESS_KEY_ID, "eu-west-1"]]);
    let assumed = eventually(async || app.sim.log("AssumeRole"), |log| !log.is_empty()).await;
    assert_eq!(assumed[0].params.get("ExternalId"), Some("x1"));
}
