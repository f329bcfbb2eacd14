//! What people type is found, or they are told why not.

use fleetgate::sim::InstanceSpec;
use serde_json::json;

use super::{at, find, find_on_page, rows};
use crate::harness::TestApp;
use crate::instances::{DESCRIBE, ids_of};

const WEB: &str = "i-0000000a";
const DB: &str = "i-0000000b";

async fn start() -> TestApp {
    let app = TestApp::start("cache = { ttl = \"1h\" }").await;
    let web = at(WEB, "10.0.1.17").tag("Name", "web.corp.internal").tag("team", "web").tag("env", "prod");
    app.sim.ec2().launch(web);
    let db = at(DB, "10.0.10.17").tag("Name", "api-1-Prod").tag("team", "web").tag("env", "test");
    app.sim.ec2().launch(InstanceSpec { public: true, ..db });
    app
}

#[tokio::test]
async fn each_form_finds_the_same_through_both_doors() {
    let app = start().await;
    let db = app.get(format!("instances/{DB}")).await.ok();
    let field = |name: &str| db[name].as_str().unwrap();
    for (typed, expected, calls) in [
        ("corp.internal", &[WEB][..], 1),
        ("i-1-Prod", &[DB], 1),
        ("team=web env=prod", &[WEB], 1),
        ("env=prod, env=test", &[WEB, DB], 1),
        ("10.0.1.*", &[WEB], 1),
        ("I-0000000A", &[WEB], 0),
        ("[\"i-0000000b\", \"aws:///us-east-1a/i-0000000a\"]", &[WEB, DB], 0),
        (field("public_ip"), &[DB], 2),
        (field("public_dns_name"), &[DB], 1),
        (&field("private_dns_name").to_uppercase(), &[DB], 1),
        ("ec2.internal", &[WEB, DB], 2),
    ] {
        app.sim.reset_calls();
        assert_eq!(ids_of(&find(&app, typed).await.ok()), expected, "{typed}");
        assert_eq!(rows(&find_on_page(&app, typed).await.text), expected, "{typed}");
        assert_eq!(app.sim.calls(DESCRIBE), calls, "{typed}");
    }
}

#[tokio::test]
async fn an_unknown_id_among_others_is_named() {
    let app = start().await;
    let typed = format!("{WEB} i-0000000f");
    let found = find(&app, &typed).await.ok();
    assert_eq!((ids_of(&found), &found["missing"]), (vec![WEB.to_owned()], &json!(["i-0000000f"])));
    let page = find_on_page(&app, &typed).await.text;
    assert!(rows(&page) == [WEB] && page.contains("Not found in aws: i-0000000f."), "{page}");
}

#[tokio::test]
async fn no_match_says_what_was_looked_for_and_where() {
    let app = start().await;
    let page = find_on_page(&app, "10.0.2.*").await.text;
    assert!(page.contains("No instance matches. There is none in aws with the address 10.0.2.*."), "{page}");
}

#[tokio::test]
async fn what_cannot_be_searched_for_is_refused_without_a_call() {
    let app = start().await;
    let many = Vec::from_iter((0..201).map(|number| format!("i-{number:08x}"))).join(" ");
    for (typed, cause) in [
        (" ", "empty"),
        ("i-0000000", "not an instance id"),
        ("i-0000000a web", "\"web\" is not an instance id"),
        ("=web", "needs its key"),
        (&many, "at most 200 ids"),
        (&"x".repeat(300), "255 characters"),
    ] {
        assert!(find(&app, typed).await.problem(400, "invalid-request").contains(cause), "{typed}");
    }
    assert!(app.get("/v1/instances").await.problem(400, "invalid-request").contains("`q`"));
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}
