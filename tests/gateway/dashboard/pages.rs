//! What pages show, and what showing them costs.

use fleetgate::sim::{Fault, GroupSpec, ImageSpec, InstanceSpec, Launches, Provider, ReservationSpec};
use serde_json::json;

use super::{Form, calls_at_rest, crawl, encoded, follow, page, pager_links, rows, submit, unescaped, with_workers};
use crate::harness::{Setup, TestApp, eventually};

#[tokio::test]
async fn viewing_every_page_calls_no_cloud_and_counts_as_no_read() {
    let app = with_workers().await.start().await;
    let reservation = app.sim.ec2().add_reservation(ReservationSpec::sized(9, 7));
    let image = app.sim.ec2().add_image(ImageSpec::named("golden"));
    app.post(format!("reservations/{reservation}/claims"), json!({"count": 2})).await.expect(201);
    app.put("node-classes/general", json!({"ami_selector_terms": [{"id": image}]})).await.expect(201);
    app.post("node-groups/workers/increase", json!({"delta": 1})).await.ok();
    eventually(async || page(&app, "/node-classes").await, |html| html.contains(">Ready<")).await;
    app.post("node-groups/workers/refresh", json!({})).await.ok();
    // Whatever read through a cache would now miss.
    app.delete("cache?kind=instances").await.expect(204);
    app.delete("cache?kind=templates").await.expect(204);
    let calls = calls_at_rest(&app, &app).await;
    let before = super::stats(&app).await;

    let pages = crawl(&app).await;
    page(&app, "/metrics").await;
    assert_eq!(app.sim.total_calls(), calls);
    let after = super::stats(&app).await;
    assert_eq!(
        (&after["clouds"][0]["caches"], &after["clients"]),
        (&before["clouds"][0]["caches"], &before["clients"])
    );

    assert_eq!(rows(&pages["/node-group?cloud=aws&id=workers"]).iter().filter(|key| key.starts_with("i-")).count(), 4);
    assert!(pages["/reservations"].contains(">5 of 9<") && pages["/reservations"].contains(">7<"));
    assert!(pages["/node-class?cloud=aws&name=general"].contains(&image));
    assert!(pages.iter().any(|(path, html)| path.starts_with("/operation?") && html.contains("applied")));
}

#[tokio::test]
async fn a_search_finds_by_id_address_or_tag_and_never_updates_by_itself() {
    let app = TestApp::start("").await;
    app.sim.ec2().seed(20);
    let id = app.sim.ec2().launch(InstanceSpec::default().tag("Name", "the needle").tag("owner", "a b"));
    let instance = app.get(format!("instances/{id}")).await.ok();
    let [address, name] = ["private_ip", "private_dns_name"].map(|field| instance[field].as_str().unwrap());
    let search = async |typed: &str| app.get(format!("/instances?{}", encoded(&[("q", typed)]))).await;
    for typed in
        [&format!(" {id} "), &format!("aws:///us-east-1a/{id}"), address, name, "owner = a b", "tag:owner", "needle"]
    {
        let calls = app.sim.total_calls();
        let found = search(typed).await.text;
        assert_eq!(rows(&found), [id.as_str()], "{typed}");
        assert!(!found.contains("live.js") && app.sim.total_calls() <= calls + 1);
    }
    assert!(search("no such name").await.text.contains("No instance matches"));
    assert_eq!(search("i-XYZ").await.status, 400);

    app.sim.fail("*", Fault::Denied);
    let failed = search("team=other").await;
    assert!(
        failed.status == 502 && failed.text.contains("value=\"team=other\"") && !failed.text.contains("No instance")
    );
    app.advance(31);
    assert!(search("needle").await.text.contains("stale result"));
}

#[tokio::test]
async fn long_tables_page_and_filter() {
    let setup = Setup::new()
        .await
        .aws("allow_writes = true\ndiscover_tags = { pool = \"*\" }\nbudget = { rate = 500, burst = 500 }");
    for n in 0..60 {
        let spec = GroupSpec::sized(if n == 7 { 55 } else { 0 }).named(&format!("pool-{n:02}")).tag("pool", "yes");
        setup.sim.groups().create(Provider::Aws, spec);
    }
    let app = setup.start().await;
    eventually(async || page(&app, "/node-groups").await, |html| html.contains("1–50 of 60")).await;
    for n in 0..52 {
        app.post("/v1/freezes", json!({"cloud": "aws", "node_group": format!("pool-{n:02}"), "reason": "r"}))
            .await
            .expect(201);
    }
    for (path, expected) in [
        ("/node-groups?page=2", 10),
        ("/node-groups?page=999", 10),
        ("/node-groups?q=+POOL-1", 10),
        ("/node-groups?state=frozen&page=2", 2),
        ("/node-groups?q=nothing", 0),
        ("/instances?q=*&page=2", 5),
        ("/operations", 50),
        ("/operations?group=pool-07", 1),
        ("/operations?state=rejected", 0),
    ] {
        assert_eq!(rows(&page(&app, path).await).len(), expected, "{path}");
    }
    let nodes = rows(&page(&app, "/node-group?cloud=aws&id=pool-07&page=2").await);
    assert_eq!(nodes.iter().filter(|key| key.starts_with("i-")).count(), 5);
    let newest = page(&app, "/operations").await;
    let older = rows(&page(&app, &pager_links(&newest, "next")[0]).await);
    assert!(older.len() == 2 && older.iter().all(|id| !newest.contains(id)));
}

#[tokio::test]
async fn tags_names_reasons_and_cloud_errors_stay_text() {
    const MARKUP: &str = "../é \"'><u id=x>&amp;</u>?#";
    let setup = Setup::new().await.aws("allow_writes = true\nmax_attempts = 1\ndiscover_tags = { pool = \"*\" }");
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(1).named(MARKUP).tag("pool", "yes"));
    setup.sim.groups().set_launches(MARKUP, Launches::Fail(format!("launch {MARKUP}")));
    setup.sim.ec2().launch(InstanceSpec::default().tag("Name", &format!("name {MARKUP}")).tag(MARKUP, MARKUP));
    setup
        .sim
        .ec2()
        .add_reservation(ReservationSpec { instance_type: format!("type {MARKUP}"), ..ReservationSpec::sized(1, 1) });
    let image = setup.sim.ec2().add_image(ImageSpec::named(&format!("image {MARKUP}")));
    let app = setup.start().await;
    app.get("reservations").await.ok();
    app.put("node-classes/general", json!({"ami_selector_terms": [{"id": image}]})).await.expect(201);
    eventually(async || page(&app, "/node-classes").await, |html| html.contains(">Ready<")).await;
    eventually(async || rows(&page(&app, "/node-groups").await), |rows| rows.len() == 1).await;

    let resize = [("cloud", "aws"), ("id", MARKUP), ("change", "resize"), ("target_size", "2")];
    let preview = follow(&app, &submit(&app, "/node-group/preview", &resize).await).await;
    Form::with_button(&preview, "Confirm").submit(&app).await;
    assert_eq!(app.sim.groups().desired(MARKUP), 2);
    app.post("refresh", json!({})).await.expect(204);
    app.post("/v1/freezes", json!({"reason": format!("reason {MARKUP}")})).await.expect(201);
    let query = encoded(&[("q", MARKUP), ("next", MARKUP), ("group", MARKUP), ("result", MARKUP)]);
    let mut all = preview;
    for path in ["instances", "sign-in", "node-groups", "operations", "caches"] {
        all += &page(&app, &format!("/{path}?{query}")).await;
    }
    all += &page(&app, "/instances?q=name").await;
    let invalidate = Form::on(&app, "/caches", "Invalidate").await.with("cloud", "aws").with("kind", "node-groups");
    all += &invalidate.with("id", MARKUP).submit(&app).await;
    app.sim.fail("DescribeInstances", Fault::code(500, MARKUP, &format!("error {MARKUP}")));
    all += &app.get("/instances?q=other").await.text;
    all += &app.get(format!("/caches?{}", encoded(&[("cloud", MARKUP)]))).await.text;
    all.extend(crawl(&app).await.into_values());

    assert!(!all.contains("<u id"));
    for source in ["launch", "name", "type", "image", "reason", "error"] {
        assert!(unescaped(&all).contains(&format!("{source} {MARKUP}")), "{source}");
    }
}
