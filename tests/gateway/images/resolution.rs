use futures::future::join_all;

use super::*;
use crate::harness::Reply;

async fn resolve(app: &TestApp, terms: Value) -> Reply {
    app.post("images/resolve", json!({ "terms": terms, "kubernetes_version": "1.32" })).await
}

#[tokio::test]
async fn a_deprecated_pin_is_returned_and_flagged_while_a_wildcard_prefers_another() {
    let app = TestApp::start(QUIET).await;
    let of_amazon = |spec| ImageSpec { owner: "amazon".into(), ..spec };
    app.sim.ec2().add_image(of_amazon(image("ami-1", "node-1", 1)));
    app.sim
        .ec2()
        .add_image(of_amazon(ImageSpec { deprecated_at: Some(DateTime::UNIX_EPOCH), ..image("ami-2", "node-2", 2) }));

    let pinned = resolve(&app, json!([{ "id": "ami-2" }])).await.ok();
    assert_eq!((ids(&pinned["items"]), &pinned["items"][0]["deprecated"]), (vec!["ami-2"], &json!(true)));
    let wildcard = resolve(&app, json!([{ "name": "node-*" }])).await.ok();
    assert_eq!((ids(&wildcard["items"]), ids(&wildcard["candidates"])), (vec!["ami-1"], vec!["ami-2"]));
    let loser = &wildcard["candidates"][0];
    assert_eq!((&loser["reason"], &loser["lost_to"]), (&json!("deprecated"), &json!("ami-1")));
    let both = resolve(&app, json!([{ "name": "node-*" }, { "id": "ami-2" }])).await.ok();
    assert_eq!((ids(&both["items"]), &both["candidates"]), (vec!["ami-2", "ami-1"], &json!([])));
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn two_pins_are_both_returned_newest_first_from_one_call() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "old", 1));
    app.sim.ec2().add_image(image("ami-2", "new", 2));
    let terms = json!([{ "id": "ami-1" }, { "id": "ami-2" }, { "id": "ami-3" }]);
    for reply in join_all((0..20).map(|_| resolve(&app, terms.clone()))).await {
        assert_eq!(ids(&reply.ok()["items"]), ["ami-2", "ami-1"]);
        assert!(reply.json["skipped"][0].as_str().unwrap().contains("ami-3"));
    }
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_strangers_image_is_left_out_unless_its_owner_is_named() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node-1", 1).tag("team", "web"));
    app.sim
        .ec2()
        .add_image(ImageSpec { owner: "999999999999".into(), ..image("ami-2", "node-2", 2).tag("team", "web") });
    for (term, winner) in [
        (json!({ "name": "node-*" }), "ami-1"),
        (json!({ "name": "node-*", "tags": { "team": "web" } }), "ami-1"),
        (json!({ "name": "node-*", "owner": "999999999999" }), "ami-2"),
    ] {
        let resolved = resolve(&app, json!([term])).await.ok();
        assert_eq!((ids(&resolved["items"]), &resolved["candidates"]), (vec![winner], &json!([])));
    }
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn an_alias_gives_one_image_for_each_variant_with_sorted_requirements() {
    let app = TestApp::start(QUIET).await;
    publish_al2023(&app.sim);
    let resolved = resolve(&app, json!([{ "alias": "al2023@latest" }])).await.ok();
    assert_eq!(ids(&resolved["items"]), ["ami-a1", "ami-a2", "ami-a3", "ami-a4", "ami-a5"]);
    let arch = |arch: &str| json!({ "key": "kubernetes.io/arch", "operator": "In", "values": [arch] });
    let count = |of: &str, operator: &str| json!({ "key": format!("karpenter.k8s.aws/instance-{of}-count"), "operator": operator, "values": [] });
    let requirements = |index: usize| &resolved["items"][index]["requirements"];
    assert_eq!(
        requirements(0),
        &json!([arch("amd64"), count("gpu", "DoesNotExist"), count("accelerator", "DoesNotExist")])
    );
    assert_eq!(requirements(2), &json!([arch("amd64"), count("accelerator", "Exists")]));
    assert_eq!(requirements(4), &json!([arch("arm64"), count("gpu", "Exists")]));

    app.sim
        .ssm()
        .put("/aws/service/ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32/image_id", "ami-a1");
    let windows = resolve(&app, json!([{ "alias": "windows2022@latest" }])).await.ok();
    let is = |key: &str, value: &str| json!({ "key": key, "operator": "In", "values": [value] });
    let expected =
        [is("kubernetes.io/os", "windows"), arch("amd64"), is("node.kubernetes.io/windows-build", "10.0.20348")];
    assert_eq!(windows["items"][0]["requirements"], json!(expected));
    assert_eq!((app.sim.calls(GET_PARAMETER), app.sim.calls(DESCRIBE)), (6, 2));
}

#[tokio::test]
async fn an_image_that_serves_two_variants_is_listed_for_each() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "gpu", 1));
    app.sim.ssm().put("/aws/service/eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended/image_id", "ami-1");
    for _ in 0..2 {
        let resolved = resolve(&app, json!([{ "alias": "al2@latest" }])).await.ok();
        assert_eq!((ids(&resolved["items"]), resolved["skipped"].as_array().unwrap().len()), (vec!["ami-1"; 2], 2));
        app.advance(10);
    }
    assert_eq!((app.sim.calls(GET_PARAMETER), app.sim.calls(DESCRIBE)), (3, 1));
}

#[tokio::test]
async fn a_throttle_of_some_parameters_fails_the_whole_and_is_not_cached_as_success() {
    let app = TestApp::start(QUIET).await;
    publish_al2023(&app.sim);
    let terms = json!([{ "alias": "al2023@latest" }]);
    app.sim.inject(Rule::new(GET_PARAMETER, Fault::Throttle).containing("arm64/standard"));
    resolve(&app, terms.clone()).await.problem(503, "cloud-throttled");
    assert_eq!(app.sim.calls(DESCRIBE), 0);

    app.sim.heal();
    app.advance(2);
    assert_eq!(ids(&resolve(&app, terms.clone()).await.ok()["items"]).len(), 5);
    assert_eq!((app.sim.calls(GET_PARAMETER), app.sim.calls(DESCRIBE)), (6, 1));

    app.sim.inject(Rule::new(GET_PARAMETER, Fault::Throttle).containing("arm64"));
    app.advance(300);
    let stale = resolve(&app, terms).await;
    assert_eq!((stale.is_stale(), ids(&stale.ok()["items"]).len()), (true, 5));
}

#[tokio::test]
async fn a_parameters_value_is_shown_only_as_an_image_that_exists() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    for (name, value) in
        [("/image", "ami-1\r\n"), ("/password", "hunter2"), ("/lookalike", "ami-hunter2"), ("/any", "ami-*")]
    {
        app.sim.ssm().put(name, value);
    }
    let terms = ["/image", "/password", "/lookalike", "/any", "/missing", "/image:9"]
        .map(|name| json!({ "ssmParameter": name }));
    let reply = resolve(&app, json!(terms)).await;
    assert_eq!((ids(&reply.ok()["items"]), reply.json["skipped"].as_array().unwrap().len()), (vec!["ami-1"], 5));
    assert!(!reply.text.contains("hunter2"));
    assert!(app.sim.log(GET_PARAMETER).iter().all(|call| call.params.get("WithDecryption").is_none()));
    assert_eq!((app.sim.calls(GET_PARAMETER), app.sim.calls(DESCRIBE)), (6, 1));
}

#[tokio::test]
async fn a_listing_is_read_to_its_last_page_and_a_broken_one_is_no_answer() {
    let app = TestApp::start(QUIET).await;
    (1..=5).for_each(|day| drop(app.sim.ec2().add_image(image(&format!("ami-{day}"), "node", day))));
    app.sim.ec2().configure(|ec2| (ec2.short_pages, ec2.empty_pages) = (Some(2), true));
    for fault in [Fault::Truncated, Fault::Garbled] {
        app.sim.inject(Rule::new(DESCRIBE, fault).after(2).times(1));
        resolve(&app, json!([{ "name": "node" }])).await.problem(503, "cloud-unavailable");
        app.advance(2);
    }
    assert_eq!(ids(&resolve(&app, json!([{ "name": "node" }])).await.ok()["items"]), ["ami-5"]);
    assert_eq!(app.sim.calls(DESCRIBE), 3 + 3 + 6);
}

#[tokio::test]
async fn invalidating_an_image_drops_only_what_lists_it() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "web", 1));
    app.sim.ec2().add_image(image("ami-2", "api", 2));
    let terms = json!([{ "name": "web" }, { "name": "api" }]);
    assert_eq!(ids(&resolve(&app, terms.clone()).await.ok()["items"]), ["ami-2"]);
    app.sim.ec2().remove_image("ami-2");
    app.delete("cache?kind=images&id=ami-2").await.expect(204);
    assert_eq!(ids(&resolve(&app, terms).await.ok()["items"]), ["ami-1"]);
    assert_eq!(app.sim.calls(DESCRIBE), 3);
}

#[tokio::test]
async fn too_wide_a_term_is_refused_and_not_listed_again() {
    let app = TestApp::start(&format!("{QUIET}\ntimeout = \"120s\"")).await;
    (0..8000).for_each(|_| drop(app.sim.ec2().add_image(ImageSpec::default())));
    for _ in 0..2 {
        assert!(resolve(&app, json!([{ "name": "*" }])).await.problem(413, "too-large").contains("5000 images"));
        app.advance(2);
    }
    assert_eq!(app.sim.calls(DESCRIBE), 6);
}

#[tokio::test]
async fn bad_terms_name_their_cause_and_reach_nothing() {
    let app = TestApp::start(QUIET).await;
    let alias = |alias: &str| json!([{ "alias": alias }]);
    for (terms, version, cause) in [
        (alias("al2023@a@b"), Some("1.32"), "more than one `@`"),
        (alias("al2023"), Some("1.32"), "has no version"),
        (
            json!([{ "name": "a" }, { "alias": "al2023@latest" }]),
            Some("1.32"),
            "[1]`: an `alias` must be the only term",
        ),
        (json!([{ "alias": "al2023@latest", "name": "a" }]), Some("1.32"), "remove `name`"),
        (alias("al2023@latest"), None, "needs `kubernetes_version`"),
        (alias("al2023@latest"), Some("latest"), "write it like"),
        (alias("al2023@20240625"), Some("1.32"), "such as v20240625"),
        (alias("ubuntu@latest"), Some("1.32"), "no known family"),
        (alias("al2@latest"), Some("1.33"), "use al2023"),
        (alias("windows2025@latest"), Some("1.34"), "1.35 or later"),
        (alias("windows2022@v1"), Some("1.32"), "cannot be pinned"),
        (json!([{ "id": "ami-*" }]), None, "not an image id"),
        (json!([{ "id": "ami-1", "owner": "self" }, { "id": "ami-2" }]), None, "`id` must stand alone"),
        (json!([{ "owner": "amazon" }]), None, "add `name` or `tags`"),
        (json!([{ "name": " " }]), None, "`name` is empty"),
        (json!([{ "tags": {} }]), None, "the term is empty"),
        (json!([]), None, "1 to 30 terms"),
    ] {
        let resolved = app.post("images/resolve", json!({ "terms": terms, "kubernetes_version": version })).await;
        let stored =
            app.put("node-classes/a", json!({ "ami_selector_terms": terms, "kubernetes_version": version })).await;
        for detail in [resolved, stored].map(|reply| reply.problem(400, "invalid-request")) {
            assert!(detail.contains(cause), "{detail}");
        }
    }
    assert_eq!(app.get("node-classes").await.ok()["items"], json!([]));
    assert_eq!(app.sim.calls(DESCRIBE) + app.sim.calls(GET_PARAMETER), 0);
}
