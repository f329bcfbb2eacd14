//! Which clouds are searched, and what is said of those that fail.

use fleetgate::sim::{Fault, Provider};
use serde_json::json;

use super::{at, find, find_on_page, places, rows, two_accounts};
use crate::harness::{Setup, eventually};
use crate::instances::DESCRIBE;
use crate::node_groups::fixture::with_cloud;

#[tokio::test]
async fn an_address_is_found_in_any_account_and_both_doors_share_the_calls() {
    let (setup, staging) = two_accounts("cache = { ttl = \"1h\" }").await;
    let app = with_cloud(setup, Provider::Tencent, &[], "").start().await;
    staging.ec2().launch(at("i-0000000b", "10.1.2.3"));

    let found = find(&app, "10.1.2.3").await.ok();
    assert_eq!(places(&found), ["staging i-0000000b"]);
    assert_eq!([&found["items"][0]["private_ip"], &found["searched_for"]], ["10.1.2.3", "the address 10.1.2.3"]);
    assert_eq!(found["answered"], json!([{"cloud": "aws", "stale": false}, {"cloud": "staging", "stale": false}]));
    assert_eq!(found["unanswered"], json!([]));
    let page = find_on_page(&app, "10.1.2.3").await.text;
    assert!(rows(&page) == ["i-0000000b"] && page.contains("/instance?cloud=staging&#38;id=i-0000000b"), "{page}");
    assert_eq!(places(&app.get("/v1/instances?q=10.1.2.3&cloud=aws").await.ok()), [""; 0]);
    // A cloud without that private address is also asked for the public one.
    assert_eq!([app.sim.calls(DESCRIBE), staging.calls(DESCRIBE)], [2, 1]);

    app.sim.ec2().launch(at("i-0000000c", "10.1.2.3"));
    assert_eq!(places(&find(&app, "10.1.2.3").no_cache().await.ok()), ["aws i-0000000c", "staging i-0000000b"]);
    assert!(!page.contains("Only AWS clouds"));
    assert!(find_on_page(&app, "10.9.9.9").await.text.contains("For a node of tencent, open its group."));
    app.get("/v1/instances?q=*&cloud=tencent").await.problem(422, "unsupported");
}

#[tokio::test]
async fn a_search_keeps_to_the_callers_clouds() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.client("narrow", "clouds = [\"aws\"]").start().await;
    staging.ec2().launch(at("i-0000000b", "10.1.2.3"));
    let narrow = app.as_client("narrow");
    for reply in [find(&narrow, "*").await, find_on_page(&narrow, "*").await] {
        assert!(reply.status == 200 && !reply.text.contains("staging"), "{}", reply.text);
    }
    narrow.get("/v1/instances?q=*&cloud=staging").await.problem(404, "unknown-cloud");
    assert_eq!(staging.calls(DESCRIBE), 0);

    let without_aws = with_cloud(Setup::new().await, Provider::Tencent, &[], "").start().await;
    find(&without_aws, "*").await.problem(422, "unsupported");
}

#[tokio::test]
async fn a_failed_cloud_is_named_and_never_reads_as_no_match() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.start().await;
    staging.fail(DESCRIBE, Fault::Denied);

    let found = find(&app, "i-0000000b").await.ok();
    let failure = &found["unanswered"][0];
    assert_eq!([&failure["cloud"], &failure["code"]], ["staging", "cloud-denied"]);
    assert!(failure["cloud_code"].is_string() && failure["cloud_request_id"].is_string(), "{failure}");
    assert_eq!((places(&found).len(), &found["missing"], staging.calls(DESCRIBE)), (0, &json!(null), 1));
    let page = find_on_page(&app, "i-0000000b").await.text;
    assert!(page.contains("staging could not be searched") && !page.contains("No instance matches"), "{page}");

    app.sim.fail(DESCRIBE, Fault::Denied);
    assert!(find(&app, "web").await.problem(502, "cloud-denied").starts_with("no cloud answered"));
}

#[tokio::test]
async fn a_stale_listing_gives_its_matches_but_never_says_that_there_are_none() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.start().await;
    staging.ec2().launch(at("i-0000000b", "10.1.2.3").tag("team", "web"));
    for typed in ["team=web", "team=db"] {
        find(&app, typed).await.ok();
    }
    staging.fail(DESCRIBE, Fault::Unavailable);
    app.advance(31);

    let stale = find(&app, "team=web").await;
    assert!(stale.is_stale() && stale.ok()["answered"][1] == json!({"cloud": "staging", "stale": true}));
    assert_eq!(places(&stale.json), ["staging i-0000000b"]);
    assert!(find_on_page(&app, "team=web").await.text.contains("staging does not answer, so this is a stale result"));
    staging.reset_calls();
    assert_eq!(find(&app, "team=db").await.ok()["unanswered"][0]["code"], "cloud-unavailable");
    assert_eq!(staging.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_slow_cloud_does_not_hide_anothers_matches_and_its_call_serves_the_next_search() {
    let (setup, staging) = two_accounts("cache = { ttl = \"1h\" }").await;
    let app = setup.start().await;
    app.sim.ec2().launch(at("i-0000000a", "10.1.2.3"));
    staging.ec2().launch(at("i-0000000b", "10.1.2.3"));
    let gate = app.sim.hold_next(DESCRIBE);

    let partial = find(&app, "10.1.2.3").await.ok();
    assert_eq!(places(&partial), ["staging i-0000000b"]);
    assert_eq!([&partial["unanswered"][0]["cloud"], &partial["unanswered"][0]["code"]], ["aws", "timeout"]);
    gate.release();
    assert_eq!(places(&find(&app, "10.1.2.3").await.ok()), ["aws i-0000000a", "staging i-0000000b"]);
    assert_eq!([app.sim.calls(DESCRIBE), staging.calls(DESCRIBE)], [1, 1]);
}

#[tokio::test]
async fn with_inventories_a_search_calls_no_cloud_and_shows_who_had_an_address_in_each() {
    let (setup, staging) = two_accounts("inventory = \"1h\"").await;
    staging.ec2().launch(at("i-0000000b", "10.1.2.3"));
    let app = setup.start().await;
    let is_saved = |cloud: &serde_json::Value| cloud["inventory"]["saved"] == true;
    let all_saved = async || app.get("/v1/stats").await.ok()["clouds"].as_array().unwrap().iter().all(is_saved);
    eventually(all_saved, |saved| *saved).await;

    let page = find_on_page(&app, "10.1.2.3").await.text;
    assert!(page.contains("Who had 10.1.2.3 in aws, staging") && page.contains("Still has it"), "{page}");
    assert_eq!(places(&find(&app, "10.1.*").await.ok()), ["staging i-0000000b"]);
    assert_eq!([app.sim.calls(DESCRIBE), staging.calls(DESCRIBE)], [1, 1]);
}

#[tokio::test]
async fn a_search_is_listed_under_the_cloud_that_failed_it_and_among_the_queries_of_each_that_it_asked() {
    let (setup, staging) = two_accounts("").await;
    let app = with_cloud(setup, Provider::Tencent, &[], "").start().await;
    let listed = async |path: &str, field: &str| {
        let list = app.get(path).await.ok();
        json!(Vec::from_iter(list["items"].as_array().unwrap().iter().map(|item| &item[field])))
    };
    staging.fail(DESCRIBE, Fault::Denied);
    find(&app, "team=web").await.ok();
    find_on_page(&app, "team=db").await;
    assert_eq!(listed("/v1/requests?cloud=staging", "path").await, json!(["/instances", "/v1/instances"]));
    assert!(app.get("/requests").await.text.contains("GET /v1/instances on staging"));
    for (cloud, filters) in [("aws", json!([["tag:team"]])), ("staging", json!([["tag:team"]])), ("tencent", json!([]))]
    {
        assert_eq!(listed(&format!("/v1/queries?cloud={cloud}"), "filters").await, filters, "{cloud}");
    }

    app.sim.fail(DESCRIBE, Fault::Denied);
    find(&app, "team=ml").await.problem(502, "cloud-denied");
    assert_eq!(listed("/v1/requests?cloud=aws", "status").await, json!([502]));
    assert_eq!([app.sim.calls(DESCRIBE), staging.calls(DESCRIBE)], [3, 3]);
}

#[tokio::test]
async fn a_search_that_one_cloud_failed_tells_nothing_of_another() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.client("wide", "").client("narrow", "clouds = [\"aws\"]").start().await;
    let (wide, narrow) = (app.as_client("wide"), app.as_client("narrow"));
    staging.ec2().launch(at("i-0000000b", "10.1.2.3"));
    let gate = app.sim.hold_next(DESCRIBE);
    find(&wide, "10.1.2.3").await.ok();
    gate.release();

    let listed = &wide.get("/v1/requests?outcome=failed").await.ok()["items"][0];
    assert_eq!(json!([listed["cloud"], listed["code"], listed["cloud_request_id"]]), json!(["aws", "timeout", null]));
    assert_eq!(narrow.get("/v1/requests").await.ok()["items"], json!([]));

    app.sim.fail(DESCRIBE, Fault::Denied);
    wide.get("/v1/instances?q=web&cloud=aws").await.problem(502, "cloud-denied");
    assert_eq!(narrow.get("/v1/requests").await.ok()["items"][0]["status"], 502);
}

#[tokio::test]
async fn all_pages_of_a_search_are_one_query() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.start().await;
    for id in ["i-0000000a", "i-0000000b"] {
        staging.ec2().launch(at(id, "10.1.2.3").tag("team", "web"));
    }
    let first = "/v1/instances?q=team%3Dweb&limit=1";
    let page = app.get(first).await.ok();
    app.get(format!("{first}&cursor={}", page["next_cursor"].as_str().unwrap())).await.ok();
    let query = &app.get("/v1/queries").await.ok()["items"][0];
    assert_eq!(json!([query["filters"], query["requests"]]), json!([["tag:team"], 2]));
    assert_eq!([app.sim.calls(DESCRIBE), staging.calls(DESCRIBE)], [1, 1]);
}
