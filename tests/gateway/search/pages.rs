//! The pages of a search come from one snapshot.

use fleetgate::sim::Fault;

use super::{at, find_on_page, places, rows, two_accounts};
use crate::dashboard::pager_links;
use crate::harness::TestApp;
use crate::instances::{DESCRIBE, sorted};

fn link(html: &str, key: &str) -> String {
    pager_links(html, key).remove(0)
}

#[tokio::test]
async fn an_instance_that_goes_from_the_first_page_pushes_none_off_the_second() {
    let app = TestApp::start("").await;
    let ids = sorted(app.sim.ec2().seed(60));
    let first = find_on_page(&app, "*").await.text;
    app.sim.ec2().remove(&ids[0]);
    app.advance(31);

    let second = app.get(link(&first, "next")).await.text;
    assert_eq!([rows(&first), rows(&second)].concat(), ids);
    assert!(!second.contains("stale result"), "the cloud is well");
    assert_eq!(rows(&app.get(link(&second, "back")).await.text), ids[..50]);
    assert_eq!(app.sim.calls(DESCRIBE), 1);

    app.advance(301);
    let anew = app.get(link(&first, "next")).await.text;
    assert!(anew.contains("the first page of a new search") && rows(&anew) == ids[1..51], "{anew}");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_cursor_runs_across_clouds_and_works_only_for_its_search() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.start().await;
    app.sim.ec2().launch(at("i-0000000c", "10.0.0.1"));
    staging.ec2().launch(at("i-0000000b", "10.0.0.2"));
    staging.ec2().launch(at("i-0000000a", "10.0.0.3"));

    let first = app.get("/v1/instances?q=*&limit=2").await.ok();
    assert_eq!(places(&first), ["aws i-0000000c", "staging i-0000000a"]);
    staging.ec2().remove("i-0000000a");
    app.advance(31);
    let cursor = first["next_cursor"].as_str().unwrap();
    assert_eq!(places(&app.get(format!("/v1/instances?q=*&cursor={cursor}")).await.ok()), ["staging i-0000000b"]);
    app.get(format!("/v1/instances?q=web&cursor={cursor}")).await.problem(400, "cursor-expired");
    assert_eq!([app.sim.calls(DESCRIBE), staging.calls(DESCRIBE)], [1, 1]);
}

#[tokio::test]
async fn every_page_names_the_cloud_that_the_first_lacked() {
    let (setup, staging) = two_accounts("").await;
    let app = setup.start().await;
    app.sim.ec2().seed(2);
    staging.fail(DESCRIBE, Fault::Denied);
    let first = app.get("/v1/instances?q=*&limit=1").await.ok();
    staging.heal();
    let second = app.get(format!("/v1/instances?q=*&cursor={}", first["next_cursor"].as_str().unwrap())).await.ok();
    assert!(second["unanswered"][0]["cloud"] == "staging" && second["unanswered"] == first["unanswered"]);
}
