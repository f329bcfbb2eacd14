//! A suggestion is for a slip of the fingers. A name that is far from every valid one gets the list alone.

use serde_json::json;

use crate::harness::{Setup, TestApp};

#[tokio::test]
async fn only_a_near_name_is_suggested_in_queries_and_bodies() {
    let app = TestApp::start("").await;
    for (request, suggestion) in [
        (app.get("/v1/operations?owner=1"), None),
        (app.get("/v1/operations?staet=applied"), Some("state")),
        (app.get("/v1/operations?nodeGroup=web"), Some("node_group")),
        (app.get("/v1/operations?state=finished"), None),
        (app.get("/v1/operations?state=APPLIED"), Some("applied")),
        (app.get("instances?region=us-east-1"), None),
        (app.post("instances/search", json!({ "names": [] })), None),
        (app.post("instances/search", json!({ "filter": [] })), Some("filters")),
    ] {
        let detail = request.await.problem(400, "invalid-request");
        let suggested = detail.split_once("did you mean `").and_then(|(_, rest)| rest.strip_suffix("`?"));
        assert_eq!(suggested, suggestion, "{detail}");
        assert!(detail.contains("expected"), "{detail}");
    }
}

#[tokio::test]
async fn only_a_near_name_is_suggested_in_the_settings() {
    for (line, suggests) in [("colour = 1", false), ("provider = \"gcp\"", false), ("Allow-Writes = true", true)] {
        let error = Setup::new().await.cloud("a", line).gateway().await.err().unwrap();
        assert_eq!(error.contains("did you mean"), suggests, "{error}");
    }
}
