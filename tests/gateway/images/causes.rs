//! Why a class's image won, and why a class is not ready.

use super::*;
use crate::reservations::run_sql;

fn spec(terms: Value) -> Value {
    json!({ "ami_selector_terms": terms, "kubernetes_version": "1.99" })
}

#[tokio::test]
async fn a_winner_names_the_newer_image_that_is_deprecated_even_if_that_one_is_not_listed() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node-1", 1));
    app.sim.ec2().add_image(ImageSpec { deprecated_at: Some(DateTime::UNIX_EPOCH), ..image("ami-2", "node-2", 2) });
    for day in 10..120 {
        let arm = ImageSpec { architecture: "arm64".into(), ..image(&format!("ami-{day}"), "node-arm", day) };
        app.sim.ec2().add_image(arm);
    }
    let terms = json!([{ "name": "node-*" }, { "id": "ami-10" }]);
    let status = stored_status(&app, "web", spec(terms.clone())).await;
    assert!(!ids(&status["candidates"]).contains(&"ami-2") && status["candidates"][0].get("won").is_none());
    let won = |index: usize| ["reason", "over"].map(|field| status["amis"][index]["won"][field].clone());
    let expected = json!([["newest", "ami-118"], ["pinned", null], ["not-deprecated", "ami-2"]]);
    assert_eq!((ids(&status["amis"]), json!([0, 1, 2].map(won))), (vec!["ami-119", "ami-10", "ami-1"], expected));
    assert_eq!(app.post("images/resolve", json!({ "terms": terms })).await.ok()["items"], status["amis"]);
    assert!(
        class_page(&app, "web").await.contains("ami-1 node-1 it is the newest that is not deprecated; ami-2 is newer")
    );
    assert_eq!(app.sim.calls(DESCRIBE), 2);

    app.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = app.restart().await;
    assert_eq!(app.get("node-classes/web").await.ok()["status"]["amis"], status["amis"]);
}

#[tokio::test]
async fn each_cause_of_not_being_ready_has_its_own_reason_and_words() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(ImageSpec { architecture: "arm64_mac".into(), ..image("ami-3ac", "macos", 1) });
    app.sim.ec2().add_image(ImageSpec { architecture: "i386".into(), ..image("ami-386", "old", 1) });
    for (name, value) in [("/text", "hunter2"), ("/gone", "ami-404"), ("/mac", "ami-3ac")] {
        app.sim.ssm().put(name, value);
    }
    let cases = [
        (json!({ "ssm_parameter": "/typo" }), "parameter-not-found", "SSM parameter /typo does not exist"),
        (json!({ "ssm_parameter": "/text" }), "parameter-not-an-image-id", "/text does not hold an image id"),
        (json!({ "ssm_parameter": "/gone" }), "parameter-image-not-found", "/gone names no image"),
        (json!({ "id": "ami-405" }), "image-not-found", "image ami-405 does not exist"),
        (json!({ "id": "ami-386" }), "unsupported-architecture", "ami-386 has the architecture \"i386\""),
        (json!({ "ssm_parameter": "/mac" }), "unsupported-architecture", "ami-3ac is a Mac image"),
        (json!({ "name": "mac*" }), "unsupported-architecture", "suits a node: ami-3ac is a Mac image"),
        (json!({ "alias": "al2023@latest" }), "alias-not-published", "no al2023 image for Kubernetes 1.99"),
        (
            json!({ "alias": "bottlerocket@v9.9.9" }),
            "alias-not-published",
            "release of bottlerocket for Kubernetes 1.99",
        ),
        (json!({ "name": "web-*" }), "no-match", "has the name \"web-*\" and the owner amazon or self"),
        (json!({ "tags": { "team": "web" } }), "no-match", "no available image has the tag \"team=web\""),
    ];
    for (number, (term, reason, words)) in cases.into_iter().enumerate() {
        let name = format!("class-{number:02}");
        let status = stored_status(&app, &name, spec(json!([term]))).await;
        let [problem] = &status["term_problems"].as_array().unwrap()[..] else { panic!("{status}") };
        assert_eq!([&status["readiness"], &problem["reason"]], ["not-ready", reason]);
        let message = problem["message"].as_str().unwrap();
        assert!(message.contains(words), "{message}");

        let calls = app.sim.total_calls();
        let page = class_page(&app, &name).await;
        assert!(page.contains(&format!("Not ready, since the terms match no usable image: {message}.")), "{page}");
        assert_eq!(page_rows(&app, "/node-classes").await[number][1], format!("Not ready {message}"));
        let resolved = app.post("images/resolve", spec(json!([term]))).await.ok();
        assert_eq!((&resolved["term_problems"], app.sim.total_calls()), (&status["term_problems"], calls));
    }
}

#[tokio::test]
async fn both_lists_filter_by_readiness() {
    let app = TestApp::start(QUIET).await;
    for (id, name) in [("ami-1", "good"), ("ami-2", "flaky")] {
        app.sim.ec2().add_image(image(id, name, 1));
    }
    app.sim.inject(Rule::new(DESCRIBE, Fault::Denied).containing("secret"));
    let classes = [("ready", "good"), ("degraded", "flaky"), ("not-ready", "absent"), ("unknown", "secret")];
    for (name, image) in classes {
        stored_status(&app, name, spec(json!([{ "name": image }]))).await;
    }
    app.sim.inject(Rule::new(DESCRIBE, Fault::Denied).containing("flaky"));
    app.get("node-classes/degraded").no_cache().await.problem(502, "cloud-denied");

    for (readiness, _) in classes {
        let listed = app.get(format!("node-classes?readiness={readiness}&limit=1")).await.ok();
        assert_eq!(json!([listed["items"][0]["name"], listed["next_cursor"]]), json!([readiness, null]));
        let rows = page_rows(&app, &format!("/node-classes?readiness={readiness}")).await;
        assert_eq!((rows.len(), &rows[0][0]), (1, &format!("{readiness} aws")));
    }
    assert_eq!(page_rows(&app, "/node-classes?readiness=").await.len(), 4);
    assert!(app.get("/node-classes?readiness=ready&q=absent").await.text.contains("Nothing matches this filter."));
    let refusal = app.get("node-classes?readiness=notready").await.problem(400, "invalid-request");
    assert!(refusal.contains("did you mean `not-ready`?"), "{refusal}");
    assert_eq!(app.sim.calls(DESCRIBE), 5);
}

#[tokio::test]
async fn a_status_that_was_stored_without_causes_keeps_what_it_has() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node", 1));
    stored_status(&app, "web", spec(json!([{ "name": "node" }, { "id": "ami-404" }]))).await;
    let setup = app.stop().await;
    let newer_fields = "'$.status.passed_over.term_problems', '$.status.images.found[0].win'";
    run_sql(&setup, &format!("UPDATE node_classes SET class = json_remove(class, {newer_fields})")).await;
    setup.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = setup.start().await;
    let status = app.get("node-classes/web").await.ok()["status"].clone();
    assert_eq!((ids(&status["amis"]), status["amis"][0].get("won")), (vec!["ami-1"], None));
    assert!(class_page(&app, "web").await.contains("skipped image ami-404 does not exist"));
}
