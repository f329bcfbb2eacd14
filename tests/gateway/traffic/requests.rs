//! The requests that failed, were refused or were slow.

use std::time::Duration;

use fleetgate::sim::Fault;
use serde_json::json;

use super::*;
use crate::ec2_query::signatures::signed;
use crate::harness::{Setup, TestApp, eventually, token_of};

const ID: &str = "x-request-id";

#[tokio::test]
async fn a_failed_request_is_found_by_either_id_with_the_clouds_code() {
    let app = Setup::new().await.aws(QUICK).client("tool", "").start().await;
    let tool = app.as_client("tool");
    tool.get("instances").await.ok();
    assert!(items(&tool, "/v1/requests").await.is_empty());
    app.sim.fail("DescribeCapacityReservations", Fault::Denied);
    app.sim.fail("DescribeSubnets", Fault::Unavailable);
    let failed = tool.get("reservations?limit=5").header("user-agent", "curl/8").await;
    let over_ec2 = signed(&app, "tool", "Action=DescribeSubnets&Version=2016-11-15").await;

    let mut found = items(&tool, &format!("/v1/requests?id={}", failed.header(ID))).await;
    assert_eq!(
        items(&tool, &format!("/v1/requests?id={}", failed.json["cloud_request_id"].as_str().unwrap())).await,
        found
    );
    let fields = found[0].as_object_mut().unwrap();
    assert!(fields.remove("ended_at").unwrap().is_string() && fields.remove("seconds").unwrap().is_number());
    let expected = json!({
        "id": failed.header(ID), "outcome": "failed", "client": "tool", "cloud": "aws", "method": "GET",
        "path": "/v1/clouds/aws/reservations", "action": "GET /v1/clouds/{cloud}/reservations", "user_agent": "curl/8",
        "status": 502, "code": "cloud-denied", "detail": failed.json["detail"], "cloud_code": "UnauthorizedOperation",
        "cloud_request_id": failed.json["cloud_request_id"], "cloud_calls": 1.0, "operation": null, "repeats": 0,
    });
    assert_eq!(found, [expected]);

    let newest = &items(&tool, "/v1/requests").await[0];
    assert_eq!(json!([newest["id"], newest["action"]]), json!([over_ec2.header(ID), "DescribeSubnets"]));
    assert!(newest["cloud_code"].is_string() && newest["cloud_request_id"].is_string(), "{newest}");
    let page = tool.get("/requests?outcome=failed").await.text;
    assert!(page.contains("502 cloud-denied") && page.contains("DescribeSubnets on aws"), "{page}");
    assert_eq!(app.sim.total_calls(), 3);
}

#[tokio::test]
async fn a_slow_success_names_the_throttle_that_delayed_it_and_a_caller_that_left_is_a_failure() {
    let app = TestApp::start("").await;
    app.sim.fail_next(DESCRIBE, 1, Fault::Throttle);
    app.sim.set_latency(DESCRIBE, Duration::from_millis(550));
    app.get("instances").await.ok();
    let slow = &items(&app, "/v1/requests?outcome=slow").await[0];
    assert_eq!(
        json!([slow["status"], slow["code"], slow["cloud_code"], slow["cloud_calls"]]),
        json!([200, null, "RequestLimitExceeded", 2.0])
    );

    let gate = app.sim.hold_next(DESCRIBE);
    let leaving = app.get("instances").no_cache().spawn();
    gate.arrived().await;
    leaving.abort();
    let failed = eventually(async || items(&app, "/v1/requests?outcome=failed").await, |found| !found.is_empty()).await;
    assert_eq!(json!([failed[0]["status"], failed[0]["code"]]), json!([499, "caller-left"]));
}

#[tokio::test]
async fn a_flood_is_thinned_and_pushes_out_neither_a_failure_nor_anothers_refusal() {
    let app = Setup::new().await.aws(QUICK).client("flood", "").client("calm", "").start().await;
    let (flood, calm) = (app.as_client("flood"), app.as_client("calm"));
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    flood.get("instances").await.problem(503, "cloud-unavailable");
    calm.get("instances/nonsense").await.problem(400, "invalid-request");
    for number in 0..600 {
        flood.get(format!("instances/bad-{number}")).await.problem(400, "invalid-request");
    }

    assert_eq!(items(&calm, "/v1/requests?client=calm").await.len(), 1);
    assert_eq!(items(&calm, "/v1/requests?client=flood&outcome=failed").await.len(), 1);
    let mut refused = Vec::new();
    let mut cursor = json!("");
    while let Some(next) = cursor.as_str() {
        let page = calm.get(format!("/v1/requests?client=flood&outcome=refused&limit=70&cursor={next}")).await.ok();
        refused.extend(page["items"].as_array().unwrap().clone());
        cursor = page["next_cursor"].clone();
    }
    let paths = Vec::from_iter((400..600).rev().map(|number| format!("/v1/clouds/aws/instances/bad-{number}")));
    assert_eq!(column(&refused[..200], "path"), paths);
    // The flood may straddle a minute or two.
    let thinned = refused[200..].iter().map(|request| request["repeats"].as_u64().unwrap() + 1);
    assert_eq!((thinned.sum::<u64>(), refused.len() < 205), (400, true));
}

#[tokio::test]
async fn requests_are_filtered_by_time_and_a_time_that_is_none_is_refused_beside_the_form() {
    let app = TestApp::start("").await;
    app.get("instances/early").await;
    app.advance(3600);
    app.get("instances/late").await;
    assert_eq!(column(&items(&app, "/v1/requests?since=30m").await, "path"), ["/v1/clouds/aws/instances/late"]);
    assert_eq!(column(&items(&app, "/v1/requests?until=30m").await, "path"), ["/v1/clouds/aws/instances/early"]);
    let half_an_hour_ago = (app.setup.clock.now() - chrono::TimeDelta::minutes(30)).format("%H:%M");
    let page = app.get(format!("/requests?until={half_an_hour_ago}")).await.text;
    assert!(page.contains("instances/early") && !page.contains("instances/late"), "{page}");
    let late = &items(&app, "/v1/requests").await[0]["ended_at"];
    for shown in [&late.as_str().unwrap()[11..16], &late.as_str().unwrap()[11..19]] {
        let at_that_time = items(&app, &format!("/v1/requests?since={shown}&until={shown}")).await;
        assert_eq!(column(&at_that_time, "path"), ["/v1/clouds/aws/instances/late"], "{shown}");
    }
    let refused = app.get("/requests?since=teatime").await;
    assert!(refused.status == 400 && refused.text.contains("value=\"teatime\"") && refused.text.contains("not a time"));
}

#[tokio::test]
async fn a_reader_sees_its_scope_and_only_an_admin_sees_others_details_and_strangers() {
    let setup =
        Setup::new().await.aws("").cloud("other", OTHER_AWS).client("admin", "role = \"admin\"").client("all", "");
    let app = setup.client("near", "clouds = [\"aws\"]").client("team", "node_groups = [\"web\"]").start().await;
    let [admin, all, near, team] = ["admin", "all", "near", "team"].map(|name| app.as_client(name));
    all.get("instances/one").await;
    all.on_cloud("other").get("instances/two").await;
    team.get(format!("instances/{}", token_of("all"))).await;
    app.get("instances%3FX-Amz-Security-Token=fake-session").await;

    assert_eq!(column(&items(&admin, "/v1/requests").await, "client"), ["null", "team", "all", "all"]);
    assert_eq!(column(&items(&all, "/v1/requests").await, "client"), ["team", "all", "all"]);
    assert_eq!(column(&items(&team, "/v1/requests").await, "client"), ["team"]);
    let seen_by_near = items(&near, "/v1/requests").await;
    assert_eq!((column(&seen_by_near, "cloud"), column(&seen_by_near, "detail")), (vec!["aws"; 2], vec!["null"; 2]));
    for reader in [&admin, &all] {
        assert!(items(reader, "/v1/requests?client=all").await[0]["detail"].as_str().unwrap().contains("two"));
    }
    for path in ["/v1/requests", "/requests"] {
        let text = admin.get(path).await.text;
        assert!(!text.contains(&token_of("all")) && !text.contains("fake-session"), "{text}");
    }
}

#[tokio::test]
async fn a_cloud_outside_the_scope_is_recorded_like_one_that_does_not_exist() {
    let app = Setup::new().await.aws("").cloud("other", OTHER_AWS).client("far", "clouds = [\"other\"]").start().await;
    let far = app.as_client("far");
    for cloud in ["aws", "nowhere"] {
        far.on_cloud(cloud).get("instances").await.problem(404, "unknown-cloud");
    }
    assert_eq!(column(&items(&far, "/v1/requests").await, "cloud"), ["null", "null"]);
}

#[tokio::test]
async fn a_token_with_any_characters_is_withheld_and_a_refusal_before_the_handler_has_its_route() {
    const TOKEN: &str = "fake+token+in+base64=";
    let mut setup = Setup::new().await.aws("").client("admin", "role = \"admin\"").client("slow", "rate = 0.01");
    let file = setup.folder.path().join("odd.token");
    std::fs::write(&file, TOKEN).unwrap();
    setup.settings += &format!("[clients.odd]\ntoken_file = {file:?}\n");
    let app = setup.start().await;
    for id in [TOKEN.to_owned(), TOKEN.replace('+', "%2B")] {
        app.as_client("slow").get(format!("instances/{id}")).await;
    }
    let requests = items(&app.as_client("admin"), "/v1/requests").await;
    assert_eq!(column(&requests, "code"), ["rate-limited", "invalid-request"]);
    assert_eq!(column(&requests, "action"), ["GET /v1/clouds/{cloud}/instances/{id}"; 2]);
    assert!(!json!(requests).to_string().contains("base64"), "{requests:?}");
}
