//! The pages of one crawl: fetched ahead, asked for again, and shown as they come.

use fleetgate::sim::{Fault, Rule};

use super::*;
use crate::harness::Setup;

/// A crawl of three pages that has not begun.
async fn three_pages() -> (Setup, Vec<String>) {
    let setup = Setup::new().await.aws("inventory = \"1000s\"\nmax_attempts = 1");
    let ids = setup.sim.ec2().seed(30);
    setup.sim.ec2().configure(|ec2| ec2.short_pages = Some(10));
    (setup, sorted(ids))
}

/// For each call, the number of the page that it asked for.
fn pages_asked_for(app: &TestApp) -> Vec<usize> {
    let mut tokens =
        Vec::from_iter(app.sim.log(DESCRIBE).iter().map(|call| call.params.get("NextToken").map(str::to_owned)));
    let asked = tokens.clone();
    tokens.sort_by_key(|token| asked.iter().position(|first| first == token));
    tokens.dedup();
    asked.iter().map(|token| 1 + tokens.iter().position(|it| it == token).unwrap()).collect()
}

async fn until_paused(app: &TestApp, calls: usize) -> Value {
    let look = async || (app.sim.calls(DESCRIBE), inventory_stats(app).await["crawl"].clone());
    eventually(look, |(sent, crawl)| *sent == calls && crawl["error"].is_string()).await.1
}

/// Moves the clock in steps, since the next pause may not have begun yet.
async fn pass_time_until(app: &TestApp, holds: impl Fn(&Value) -> bool) {
    let look = async || {
        app.advance(2);
        inventory_stats(app).await
    };
    eventually(look, holds).await;
}

#[tokio::test]
async fn a_page_that_fails_is_asked_for_again_and_the_crawl_keeps_its_age() {
    for fault in [Fault::Unavailable, Fault::Throttle, Fault::Truncated, Fault::Garbled, Fault::DropReply] {
        let (setup, ids) = three_pages().await;
        setup.sim.inject(Rule::new(DESCRIBE, fault).after(1).times(1));
        let app = setup.start().await;
        let crawl = until_paused(&app, 2).await;
        assert_eq!((&crawl["pages"], &crawl["instances"]), (&json!(1), &json!(10)));
        assert!(app.get("/").await.text.contains("the next will be asked for again"));

        app.advance(100);
        until_saved(&app).await;
        let listing = app.get("instances").await;
        assert_eq!(ids_of(&listing.ok()), ids);
        assert!(listing.header("age").parse::<u64>().unwrap() >= 100);
        assert_eq!(pages_asked_for(&app), [1, 2, 2, 3]);
    }
}

#[tokio::test]
async fn a_crawl_starts_again_when_its_token_is_refused() {
    let (setup, ids) = three_pages().await;
    let refusal = Fault::code(400, "InvalidPaginationToken", "The token has expired");
    setup.sim.inject(Rule::new(DESCRIBE, refusal).after(2).times(1));
    let app = setup.start().await;
    eventually(
        async || (app.sim.calls(DESCRIBE), inventory_stats(&app).await),
        |(calls, it)| *calls == 3 && it["crawl"].is_null(),
    )
    .await;
    app.advance(1000);
    until_saved(&app).await;
    assert_eq!(ids_of(&app.get("instances").await.ok()), ids);
    assert_eq!(pages_asked_for(&app), [1, 2, 3, 1, 2, 3]);
}

#[tokio::test]
async fn a_page_that_keeps_failing_is_given_up() {
    let (setup, _) = three_pages().await;
    setup.sim.inject(Rule::new(DESCRIBE, Fault::Unavailable).after(1).times(7));
    let app = setup.start().await;
    pass_time_until(&app, |inventory| inventory["instances"] == 30).await;
    assert_eq!(pages_asked_for(&app), [1, 2, 2, 2, 2, 2, 2, 2, 1, 2, 3]);
}

#[tokio::test]
async fn a_reader_neither_waits_for_a_crawl_that_has_paused_nor_starts_another() {
    let (setup, _) = three_pages().await;
    let id = setup.sim.ec2().launch(InstanceSpec::default().tag("team", "new"));
    setup.sim.inject(Rule::new(DESCRIBE, Fault::Throttle).after(1).times(1));
    let app = setup.start().await;
    until_paused(&app, 2).await;
    app.get("instances").await.problem(503, "cloud-throttled");
    assert_eq!(ids_of(&app.get("instances?filter=tag:team=new").await.ok()), [id]);
    assert_eq!(app.sim.calls(DESCRIBE), 2 + 1);
}

#[tokio::test]
async fn a_page_whose_instances_cannot_be_read_is_asked_for_again_though_the_next_has_come() {
    let (setup, _) = three_pages().await;
    let malformed = setup.sim.ec2().launch(InstanceSpec { id: Some("not-an-id".into()), ..InstanceSpec::default() });
    setup.sim.ec2().seed(10);
    let app = setup.start().await;
    until_paused(&app, 5).await;
    app.sim.ec2().remove(&malformed);
    app.advance(5);
    until_saved(&app).await;
    assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(app.sim.ec2().instance_ids()));
    assert_eq!(pages_asked_for(&app), [1, 2, 3, 4, 5, 4]);
}

#[tokio::test]
async fn the_overview_shows_how_far_a_crawl_has_come() {
    let (setup, _) = three_pages().await;
    let app = setup.start().await;
    until_saved(&app).await;
    assert!(app.get("/").await.text.contains("Not running"));
    let second_page = app.sim.hold_next_containing(DESCRIBE, "NextToken");
    app.advance(1000);
    second_page.arrived().await;
    eventually(async || app.get("/").await.text.contains("10 of about 30"), |is_shown| *is_shown).await;
}
