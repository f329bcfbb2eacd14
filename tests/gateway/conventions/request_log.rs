//! Which requests the real binary logs, what their lines say, and what they never say.

use fleetgate::sim::Fault;
use fleetgate::testing::Clock;
use serde_json::{Value, json};

use super::{INCREASE, with_workers};
use crate::ec2_query::signatures::{forged, signed};
use crate::harness::{Process, Reply, Setup, eventually, token_of};

const ID: &str = "x-request-id";

async fn with_clients() -> Setup {
    with_workers().await.client("reader", "").client("writer", "role = 'write'")
}

fn events(gateway: &Process) -> Vec<Value> {
    gateway.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The request lines so far. A last refused request shows that the log has caught up.
async fn request_lines(gateway: &Process) -> Vec<Value> {
    let marker = gateway.get("/nowhere").await.header(ID).to_owned();
    eventually(async || gateway.log(), |log| log.contains(&marker)).await;
    let is_wanted = |event: &Value| event["message"] == "request" && event["request_id"] != marker;
    events(gateway).into_iter().filter(is_wanted).collect()
}

/// Asserts that `reply` has exactly one line, with these fields.
#[track_caller]
fn assert_logged<'a>(lines: &'a [Value], reply: &Reply, fields: Value) -> &'a Value {
    let own: Vec<_> = lines.iter().filter(|line| line["request_id"] == reply.header(ID)).collect();
    let [line] = own[..] else { panic!("{} lines for {reply:?}", own.len()) };
    assert_eq!(line["status"], reply.status);
    assert!(line["peer"].as_str().unwrap().starts_with("127.0.0.1:") && line["ms"].is_f64(), "{line}");
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&line[name], value, "{name} in {line}");
    }
    line
}

#[tokio::test]
async fn refusals_failures_and_writes_have_one_line_each_and_reads_have_none() {
    let setup = with_clients().await;
    setup.sim.fail("DescribeSubnets", Fault::Denied);
    setup.sim.fail("DescribeCapacityReservations", Fault::Denied);
    let gateway = setup.spawn().await;
    let reader = gateway.as_client("reader");
    let writer = gateway.as_client("writer");

    reader.get("instances").await.ok();
    reader.post("instances/search", json!({})).await.ok();
    signed(&gateway, "reader", "Action=DescribeInstances").await.ok();
    reader.get("/").await.ok();

    let stranger = gateway.get("instances").await;
    let too_low = reader.post(INCREASE, json!({"delta": 1})).await;
    let cross_site = writer.post(INCREASE, json!({"delta": 1})).header("origin", "https://other.example").await;
    let write = writer.post(INCREASE, json!({"delta": 1})).await;
    let denied = reader.get("reservations").await;
    let denied_over_ec2 = signed(&gateway, "reader", "Action=DescribeSubnets").await;

    let lines = request_lines(&gateway).await;
    assert_eq!(lines.len(), 6, "{lines:#?}");
    let route = "/v1/clouds/aws/node-groups/workers/increase";
    assert_logged(&lines, &stranger, json!({"client": null, "code": "unauthenticated", "method": "GET"}));
    assert_logged(&lines, &too_low, json!({"client": "reader", "code": "forbidden", "route": route}));
    assert_logged(&lines, &cross_site, json!({"code": "forbidden"}));
    let operation = write.ok();
    let fields = json!({"client": "writer", "code": null, "operation": operation["id"], "level": "INFO"});
    assert_eq!(assert_logged(&lines, &write, fields)["cloud_request_id"], operation["cloud_request_ids"][0]);
    let fields = json!({"code": "cloud-denied", "cloud_request_id": denied.json["cloud_request_id"], "level": "WARN"});
    assert!(assert_logged(&lines, &denied, fields)["cloud_request_id"].is_string());
    let fields = json!({"client": "reader", "action": "DescribeSubnets", "code": "UnauthorizedOperation"});
    assert!(assert_logged(&lines, &denied_over_ec2, fields)["cloud_request_id"].is_string());
}

#[tokio::test]
async fn the_dashboard_logs_what_its_redirects_and_notices_stand_for() {
    let setup = with_clients().await;
    let gateway = setup.spawn().await;
    let writer = gateway.as_client("writer");
    let apply = |size: u32, expected: u32| {
        let form = format!("cloud=aws&id=workers&target_size={size}&expected={expected}&key=key-{size}");
        writer.request("POST", "/node-group/apply").body(form)
    };
    let to_sign_in = gateway.get("/caches").await;
    let wrong_token = gateway.request("POST", "/sign-in").body("token=wrong").await;
    let refused = apply(2, 3).await;
    assert!(refused.text.contains("tick the nodes to remove") && !refused.text.contains("remove-nodes"));
    let applied = apply(4, 3).await;
    setup.sim.fail("SetDesiredCapacity", Fault::DropRequest);
    let in_doubt = apply(5, 4).await;

    let lines = request_lines(&gateway).await;
    assert_logged(&lines, &to_sign_in, json!({"status": 303, "code": "unauthenticated"}));
    assert_logged(&lines, &wrong_token, json!({"status": 401, "code": "unauthenticated"}));
    assert_logged(&lines, &refused, json!({"status": 409, "code": "would-remove-nodes"}));
    assert_logged(&lines, &applied, json!({"status": 303, "code": null, "client": "writer"}));
    assert_logged(&lines, &in_doubt, json!({"status": 303, "code": "outcome-unknown"}));
}

#[tokio::test]
async fn a_caller_that_leaves_during_a_write_has_its_line() {
    let setup = with_clients().await;
    let gateway = setup.spawn().await;
    let gate = setup.sim.hold_next("SetDesiredCapacity");
    let write = gateway.as_client("writer").post(INCREASE, json!({"delta": 1})).header(ID, "impatient").spawn();
    gate.arrived().await;
    write.abort();
    eventually(async || gateway.log(), |log| log.contains("caller-left")).await;
    gate.release();

    let lines = request_lines(&gateway).await;
    let [line] = &lines[..] else { panic!("{lines:#?}") };
    assert_eq!(json!([line["request_id"], line["client"], line["status"]]), json!(["impatient", "writer", 499]));
}

#[tokio::test]
async fn a_setting_logs_every_request_and_other_lines_name_theirs() {
    let setup = with_clients().await.setting("log_all_requests = true");
    let gateway = setup.spawn().await;
    let read = gateway.as_client("reader").get("instances").await;
    let sign_in = gateway.request("POST", "/sign-in").body(format!("token={}", token_of("reader"))).await;

    let lines = request_lines(&gateway).await;
    assert_logged(&lines, &read, json!({"status": 200, "client": "reader"}));
    assert_logged(&lines, &sign_in, json!({"status": 303, "client": "reader"}));
    let other = events(&gateway).into_iter().find(|event| event["message"] == "signed in to the dashboard");
    assert_eq!(other.unwrap()["span"]["id"], sign_in.header(ID));
}

#[tokio::test]
async fn no_credential_of_a_caller_reaches_the_most_verbose_log() {
    let setup = with_clients().await.setting("log_all_requests = true");
    let mut serve = setup.command("serve");
    serve.env("FLEETGATE_LOG", "trace");
    let gateway = Process::start(serve).await;
    let token = token_of("reader");

    let signed_in = gateway.request("POST", "/sign-in").body(format!("token={token}")).await;
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();
    gateway.get("/").header("cookie", cookie).await.ok();
    gateway.as_client("reader").get(format!("instances?token={token}")).await.expect(400);
    gateway.get(format!("/?token={token}")).await.expect(303);
    gateway.as_client("reader").get(format!("/ec2?Action={token}")).await.expect(403);
    let presigned = gateway.get("/ec2?Action=DescribeInstances&X-Amz-Signature=5ecre75ecre7").header("cookie", cookie);
    let presigned = presigned.header("authorization", &forged("reader", "cookie;host;x-amz-date"));
    presigned.header("x-amz-date", &Clock::default().now().format("%Y%m%dT%H%M%SZ").to_string()).await.expect(401);

    assert_eq!(request_lines(&gateway).await.len(), 6);
    let log = gateway.log();
    assert!(log.contains("TRACE"));
    for secret in [&token, cookie.split_once('=').unwrap().1, "5ecre75ecre7", "Credential=reader"] {
        assert_eq!(log.lines().find(|line| line.contains(secret)), None);
    }
}

#[tokio::test]
async fn a_token_that_slipped_into_the_path_is_left_out() {
    let setup = with_clients().await;
    let mut serve = setup.command("serve");
    serve.env("FLEETGATE_LOG", "trace");
    let gateway = Process::start(serve).await;
    for path in ["/v1/clouds&token=", "/v1/clouds%3Ftoken%3D", "/v1/clouds/", "/v1/clouds%20", "/v1/clouds"] {
        let token = token_of("reader");
        gateway.get(format!("{path}{token}")).header(ID, &format!("ci:{token}")).await.expect(404);
    }
    let routes: Vec<_> = request_lines(&gateway).await.iter().map(|line| line["route"].clone()).collect();
    assert_eq!(
        routes,
        ["/v1/clouds…", "/v1/clouds…", "/v1/clouds/[token]", "/v1/clouds%20[token]", "/v1/clouds[token]"]
    );
    assert!(!gateway.log().contains(&token_of("reader")));
}

#[tokio::test]
async fn the_line_of_a_cloud_call_names_the_request_that_caused_it() {
    let setup = with_clients().await;
    setup.sim.fail_next("DescribeInstances", 1, Fault::Unavailable);
    let gateway = setup.spawn().await;
    gateway.as_client("reader").get("instances").header(ID, "mine").await.ok();

    assert!(request_lines(&gateway).await.is_empty());
    let failed_call = events(&gateway).into_iter().find(|event| event["level"] == "WARN");
    assert_eq!(failed_call.unwrap()["spans"][0]["id"], "mine");
}

#[tokio::test]
async fn a_callers_text_stays_short_and_within_its_field() {
    let setup = with_clients().await;
    let gateway = setup.spawn().await;
    let long_path = gateway.get(format!("/{}", "a".repeat(20_000))).await;
    let long_method = gateway.request(&"M".repeat(20_000), "/v1/clouds").await;
    let two_lines = gateway.as_client("reader").get(format!("/ec2?Action=a%0D%0A%22{}", "b".repeat(20_000))).await;

    let lines = request_lines(&gateway).await;
    assert_eq!(lines.len(), 3);
    for reply in [long_path, long_method, two_lines] {
        assert!(assert_logged(&lines, &reply, json!({})).to_string().len() < 1000);
    }
}

#[tokio::test]
async fn refusals_that_no_door_words_have_a_line_too() {
    let setup = with_clients().await.setting("cors_origins = ['https://tool.example']");
    let gateway = setup.spawn().await;
    let preflight = |origin| {
        gateway.request("OPTIONS", "/v1/clouds").header("origin", origin).header("access-control-request-method", "GET")
    };
    preflight("https://tool.example").await.expect(200);
    let mistyped = preflight("https://tool.example.com").await;
    let wrong_method = gateway.request("PUT", "/ec2").await;
    let lines = request_lines(&gateway).await;
    assert_eq!(lines.len(), 2);
    assert_logged(&lines, &mistyped, json!({"code": "origin-not-allowed"}));
    assert_logged(&lines, &wrong_method, json!({"code": "method-not-allowed"}));

    let _ = gateway.get("/v1/clouds").header("x-large", &"a".repeat(200_000)).try_send().await;
    eventually(async || gateway.log(), |log| log.contains("head-too-large")).await;
}
