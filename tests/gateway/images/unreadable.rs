//! A stored node class that cannot be read stops no start, and does not vanish.

use super::*;
use crate::reservations::{database, run_sql};

const CLASS: &str = "node-classes/web";

fn spec() -> Value {
    json!({ "ami_selector_terms": [{ "name": "node-*" }] })
}

/// A gateway with the classes `api` and `web`, started again after `change` was made to the row of `web`.
async fn damaged(change: &str) -> TestApp {
    let app = TestApp::start(QUIET).await;
    app.sim.ec2().add_image(image("ami-1", "node-1", 1));
    for path in ["node-classes/api", CLASS] {
        app.put(path, spec()).await.expect(201);
        app.get(path).no_cache().await.ok();
    }
    let setup = app.stop().await;
    run_sql(&setup, &format!("UPDATE node_classes SET class = {change} WHERE name = 'web'")).await;
    setup.start().await
}

async fn stored(app: &TestApp) -> String {
    let query = sqlx::query_scalar("SELECT class FROM node_classes WHERE name = 'web'");
    query.fetch_one(&mut database(&app.setup).await).await.unwrap()
}

#[tokio::test]
async fn a_class_with_an_unreadable_status_is_resolved_again() {
    let app = damaged("json_set(class, '$.status.images', 7)").await;
    let class = app.get(CLASS).no_cache().await.ok();
    assert_eq!(class["ami_selector_terms"], spec()["ami_selector_terms"]);
    assert_eq!(ids(&class["status"]["amis"]), ["ami-1"]);
}

#[tokio::test]
async fn a_class_with_unreadable_terms_is_listed_as_not_ready_until_it_is_replaced() {
    for change in ["'{'", "json_set(class, '$.spec.ami_selector_terms[0].owner', 'nobody')"] {
        let app = damaged(change).await;
        let row = stored(&app).await;
        let classes = app.get("node-classes").no_cache().await.ok();
        assert_eq!(ids(&classes["items"][0]["status"]["amis"]), ["ami-1"]);
        let web = &classes["items"][1];
        assert_eq!((&web["name"], &web["status"]["amis"]), (&json!("web"), &json!([])));
        let ready = &web["status"]["conditions"][0];
        assert_eq!(ready["status"], "Unknown");
        assert!(ready["message"].as_str().unwrap().ends_with("replace or delete it"), "{ready}");

        let app = app.restart().await;
        assert_eq!(stored(&app).await, row, "the row is kept for whoever can repair it");
        app.put(CLASS, spec()).await.ok();
        assert_eq!(ids(&app.get(CLASS).no_cache().await.ok()["status"]["amis"]), ["ami-1"]);
    }
}

#[tokio::test]
async fn an_unreadable_class_can_be_deleted() {
    let app = damaged("'{'").await;
    app.delete(CLASS).await.expect(204);
    app.restart().await.get(CLASS).await.problem(404, "not-found");
}
