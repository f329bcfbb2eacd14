//! Bad requests name their cause, and requests as people really send them work.

use super::*;

#[tokio::test]
async fn each_mistake_is_named_and_costs_no_call() {
    let app = TestApp::start("").await;
    let values = vec!["x"; 201].join(",");
    let post = |body: &'static str| app.request("POST", "instances/search").body(body);
    for (request, status, code, names) in [
        (app.on_cloud("prod").get("instances"), 404, "unknown-cloud", "the clouds are: aws"),
        (app.get("/v1/reservations"), 404, "not-found", "/docs"),
        (app.put("instances", json!({})), 405, "method-not-allowed", "PUT"),
        (app.get("instances?filters=a=b"), 400, "invalid-request", "did you mean `filter`"),
        (app.get("instances/i-0000000a?limit=1"), 400, "invalid-request", "`limit`"),
        (app.get("/v1/clouds?verbose"), 400, "invalid-request", "verbose"),
        (app.get("instances?filter=running"), 400, "invalid-request", "instance-state-name=running"),
        (app.get("instances?filter=Name=vpc-id,Values=vpc-1"), 400, "invalid-request", "write it like"),
        (app.get(format!("instances?filter=tag:a={values}")), 400, "invalid-request", "200"),
        (app.get(format!("instances?filter=tag:a={}", "x".repeat(256))), 400, "invalid-request", "255"),
        (app.get(format!("instances?{}", "filter=a=b&".repeat(51))), 400, "invalid-request", "50"),
        (app.get("instances?limit=0"), 400, "invalid-request", "from 1 to 10000"),
        (app.get("instances?limit=ten"), 400, "invalid-request", "from 1 to 10000"),
        (app.get("instances/%FF"), 400, "invalid-request", "UTF-8"),
        (post(r#"{"id": []}"#), 400, "invalid-request", "did you mean `ids`"),
        (post(r#"{"ids": "i-0000000a"}"#), 400, "invalid-request", "at `ids`"),
        (post(r#"{"filters": [{"name": "vpc-id", "values": []}]}"#), 400, "invalid-request", "at least one value"),
        (post(r#"{"ids": [],}"#), 400, "invalid-request", "line 1"),
        (post(r#"{"ids": []} {}"#), 400, "invalid-request", "trailing"),
        (post(r#"["i-0000000a"]"#), 400, "invalid-request", "JSON object"),
        (app.request("PUT", "resource-limits").body("\r\n"), 400, "invalid-request", "send `{}`"),
        (post("").body(vec![b' '; (1 << 20) + 1]), 413, "too-large", "1 MiB"),
    ] {
        let detail = request.await.problem(status, code);
        assert!(detail.contains(names), "{detail}");
    }
    assert_eq!(app.sim.total_calls(), 0);
}

#[tokio::test]
async fn a_body_is_json_however_it_was_saved_or_labelled() {
    let app = TestApp::start("").await;
    let id = launch(&app, "wéb");
    let _other = launch(&app, "api");
    let text = "\u{feff} {\r\n \"filters\": [{\"name\": \" tag:team \", \"values\": [\"wéb\"]}]\r\n}\r\n";
    for body in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let request =
            app.request("POST", "instances/search").header("content-type", "application/x-www-form-urlencoded");
        assert_eq!(ids_of(&request.body(body).await.ok()), std::slice::from_ref(&id));
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn the_committed_openapi_document_is_the_one_served() {
    let committed: Value = serde_json::from_str(include_str!("../../../openapi/openapi.json")).unwrap();
    let served = TestApp::start("").await.get("/openapi.json").await.ok();
    assert!(served == committed, "run `cargo run -- openapi > openapi/openapi.json`");
}
