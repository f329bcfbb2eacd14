//! What a class's status says of the images that it did not take, and how much of it is saved.

use super::*;
use crate::reservations::{RowWrites, database, set_broken};

const CLASS: &str = "node-classes/web";

async fn resolved(app: &TestApp, terms: &Value) -> Value {
    app.put(CLASS, json!({ "ami_selector_terms": terms })).await.expect(201);
    app.get(CLASS).no_cache().await.ok()["status"].clone()
}

#[tokio::test]
async fn a_status_says_what_was_skipped_and_why_each_candidate_lost() {
    let app = TestApp::start(QUIET).await;
    for (id, name, day) in [("ami-1", "node-1", 1), ("ami-2", "node-2", 2)] {
        app.sim.ec2().add_image(ImageSpec { architecture: "arm64".into(), ..image(id, name, day) });
    }
    app.sim.ssm().put("/images/x86", "ami-deregistered");
    let terms = json!([{ "name": "node-*" }, { "ssm_parameter": "/images/x86" }, { "id": "ami-404" }]);
    let status = resolved(&app, &terms).await;
    let answer = app.post("images/resolve", json!({ "terms": terms })).await.ok();
    assert_eq!((ids(&answer["candidates"]), answer["skipped"].as_array().unwrap().len()), (vec!["ami-1"], 2));
    assert_eq!((&status["skipped"], &status["candidates"]), (&answer["skipped"], &answer["candidates"]));
    let ready = &status["conditions"][0];
    assert!(ready["status"] == "True" && ready["message"].as_str().unwrap().contains("ami-404"), "{ready}");

    assert!(app.get("/node-classes").await.text.contains("2 skipped"));
    let page = app.get("/node-class?cloud=aws&name=web").await.text;
    for words in ["/images/x86 names no image", "ami-404 does not exist", "ami-2 is newer"] {
        assert!(page.contains(words), "{words}");
    }

    app.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = app.restart().await;
    let restored = app.get(CLASS).await.ok()["status"].clone();
    assert_eq!((&restored["skipped"], &restored["candidates"]), (&answer["skipped"], &answer["candidates"]));
    let revised = app.put(CLASS, json!({ "ami_selector_terms": [{ "name": "other" }] })).await.ok();
    assert_eq!((&revised["status"]["skipped"], &revised["status"]["candidates"]), (&json!([]), &json!([])));
}

#[tokio::test]
async fn a_status_lists_the_newest_hundred_candidates_and_counts_the_rest() {
    let app = TestApp::start(QUIET).await;
    for day in 0..=103 {
        app.sim.ec2().add_image(image(&format!("ami-{day}"), "node", day));
    }
    let status = resolved(&app, &json!([{ "name": "node" }])).await;
    assert_eq!(status["candidates_omitted"], 3);
    let listed = ids(&status["candidates"]);
    assert_eq!((listed.len(), listed[0], listed[99]), (100, "ami-102", "ami-3"));
}

#[tokio::test]
async fn an_unchanged_class_is_not_saved_again_and_keeps_the_time_of_its_last_read() {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node-1", 1));
    resolved(&app, &json!([{ "name": "node-*" }])).await;
    let writes = RowWrites::watch(&app.setup, "node_classes").await;
    app.advance(100);
    let read_at = app.get(CLASS).no_cache().await.ok()["status"]["amis_read_at"].clone();
    assert_eq!(writes.count().await, 0);

    app.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = app.restart().await;
    assert_eq!(app.get(CLASS).await.ok()["status"]["amis_read_at"], read_at);
}

#[tokio::test]
async fn a_status_that_could_not_be_saved_is_saved_by_the_next_reconcile() {
    let app = TestApp::start(QUIET).await;
    resolved(&app, &json!([{ "name": "node-*" }])).await;
    app.sim.ec2().add_image(image("ami-1", "node-1", 1));
    for broken in [true, false] {
        set_broken(&app.setup, "node_classes", broken).await;
        app.get(CLASS).no_cache().await.ok();
    }
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    let app = app.restart().await;
    assert_eq!(ids(&app.get(CLASS).await.ok()["status"]["amis"]), ["ami-1"]);
}

#[tokio::test]
async fn one_clients_five_thousand_classes_leave_room_for_anothers() {
    let setup = Setup::new().await.aws(QUIET).client("greedy", "role = \"write\"").client("modest", "role = \"write\"");
    let app = setup.start().await;
    let spec = json!({ "ami_selector_terms": [{ "name": "node" }] });
    app.as_client("greedy").put(CLASS, spec.clone()).await.expect(201);
    let setup = app.stop().await;
    let copy = "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers LIMIT 4999) \
         INSERT INTO node_classes SELECT cloud, n, json_set(class, '$.name', '' || n) FROM numbers, node_classes";
    sqlx::query(copy).execute(&mut database(&setup).await).await.unwrap();
    let app = setup.start().await;

    app.as_client("modest").put("node-classes/modest", spec.clone()).await.expect(201);
    let greedy = app.as_client("greedy");
    greedy.put("node-classes/more", spec.clone()).await.problem(409, "limit-exceeded");
    greedy.delete(CLASS).await.expect(204);
    greedy.put("node-classes/more", spec).await.expect(201);
}
