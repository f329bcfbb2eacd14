//! Forms change the cloud only after a preview, only as previewed, and only once.

use fleetgate::sim::Fault;

use super::{follow, hidden_fields, page, submit, with_workers};
use crate::harness::{Reply, TestApp};

const APPLY: &str = "/node-group/apply";
const WORKERS: &str = "/node-group?cloud=aws&id=workers";

async fn preview(app: &TestApp, fields: &[(&str, &str)]) -> Reply {
    submit(app, "/node-group/preview", &[&[("cloud", "aws"), ("id", "workers")], fields].concat()).await
}

async fn resize_to(app: &TestApp, size: &str) -> Reply {
    preview(app, &[("change", "resize"), ("target_size", size)]).await
}

#[tokio::test]
async fn a_confirmation_sent_twice_or_after_a_restart_resizes_once() {
    let app = with_workers().await.start().await;
    let confirmation = hidden_fields(&resize_to(&app, " 5 ").await.text, APPLY);
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);
    let (first, second) = tokio::join!(submit(&app, APPLY, &confirmation), submit(&app, APPLY, &confirmation));
    assert_eq!(first.header("location"), second.header("location"));
    assert!(follow(&app, &first).await.contains("from 3 to 5"));

    // Back at the previewed size, only the key stands between the form and a second resize.
    app.sim.groups().set_desired("workers", 3);
    app.advance(60);
    let app = app.restart().await;
    assert_eq!(submit(&app, APPLY, &confirmation).await.header("location"), first.header("location"));
    assert_eq!((app.sim.groups().desired("workers"), app.sim.calls("SetDesiredCapacity")), (3, 1));
}

#[tokio::test]
async fn a_confirmation_is_refused_if_the_size_changed_since_the_preview() {
    let app = with_workers().await.start().await;
    let confirmation = hidden_fields(&resize_to(&app, "5").await.text, APPLY);
    app.sim.groups().set_desired("workers", 4);
    let refused = submit(&app, APPLY, &confirmation).await;
    assert!(refused.status == 409 && !refused.text.contains(APPLY), "{}", refused.text);
    for needed in ["expected", "key"] {
        let partial: Vec<_> = confirmation.iter().filter(|(name, _)| name != needed).cloned().collect();
        assert_eq!(submit(&app, APPLY, &partial).await.status, 400);
    }
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);
}

#[tokio::test]
async fn a_refused_preview_says_why_keeps_what_was_typed_and_offers_no_confirmation() {
    let app = with_workers().await.start().await;
    for (size, status) in [("11", 409), ("2", 409), ("-1", 400), ("many", 400)] {
        let refused = resize_to(&app, size).await;
        assert_eq!(refused.status, status);
        assert!(refused.text.contains("notice bad") && refused.text.contains(&format!("value=\"{size}\"")));
        assert!(!refused.text.contains(APPLY));
    }
    assert_eq!(preview(&app, &[("change", "remove")]).await.status, 400);
    let forced = preview(&app, &[("change", "resize"), ("target_size", "2"), ("force", "on")]).await.text;
    assert!(forced.contains("The cloud chooses"));
    submit(&app, APPLY, &hidden_fields(&forced, APPLY)).await.expect(303);
    assert_eq!((app.sim.groups().desired("workers"), app.sim.calls("SetDesiredCapacity")), (2, 1));
}

#[tokio::test]
async fn a_removal_takes_exactly_the_ticked_nodes() {
    for (extra, size) in [(vec![], 1), (vec![("replace", "on")], 3)] {
        let app = with_workers().await.start().await;
        let nodes = app.sim.groups().members("workers");
        let fields = [vec![("change", "remove"), ("node", &nodes[0]), ("node", &nodes[2])], extra].concat();
        let confirmation = hidden_fields(&preview(&app, &fields).await.text, APPLY);
        assert_eq!(app.sim.groups().members("workers"), nodes);
        for _ in 0..2 {
            submit(&app, APPLY, &confirmation).await.expect(303);
        }
        let left = app.sim.groups().members("workers");
        assert_eq!(nodes.iter().map(|node| left.contains(node)).collect::<Vec<_>>(), [false, true, false]);
        assert_eq!(
            (app.sim.groups().desired("workers"), app.sim.calls("TerminateInstanceInAutoScalingGroup")),
            (size, 2)
        );
    }
}

#[tokio::test]
async fn a_lost_reply_is_not_called_a_failure_and_is_not_sent_again() {
    let app = with_workers().await.start().await;
    let confirmation = hidden_fields(&resize_to(&app, "5").await.text, APPLY);
    app.sim.fail("SetDesiredCapacity", Fault::DropRequest);
    for _ in 0..2 {
        assert!(follow(&app, &submit(&app, APPLY, &confirmation).await).await.contains("may have taken effect"));
    }
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 1);
}

#[tokio::test]
async fn a_freeze_stops_resizes_until_it_is_lifted() {
    let app = with_workers().await.start().await;
    let confirmation = hidden_fields(&resize_to(&app, "5").await.text, APPLY);
    let mut freeze = hidden_fields(&page(&app, WORKERS).await, "/node-groups/freeze");
    freeze.push(("reason".into(), "failover".into()));
    for _ in 0..2 {
        assert!(follow(&app, &submit(&app, "/node-groups/freeze", &freeze).await).await.contains("failover"));
    }
    assert_eq!(app.get("/v1/freezes").await.ok()["items"].as_array().unwrap().len(), 1);
    assert!(page(&app, "/").await.contains("failover"));
    assert_eq!((submit(&app, APPLY, &confirmation).await.status, app.sim.groups().desired("workers")), (409, 3));

    let lift = hidden_fields(&page(&app, WORKERS).await, "/node-groups/unfreeze");
    for _ in 0..2 {
        submit(&app, "/node-groups/unfreeze", &lift).await.expect(303);
    }
    assert_eq!((submit(&app, APPLY, &confirmation).await.status, app.sim.groups().desired("workers")), (303, 5));
}

#[tokio::test]
async fn invalidating_makes_the_next_read_of_that_entry_ask_the_cloud() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(2);
    let calls_after_reading = async || {
        for id in &ids {
            app.get(format!("instances/{id}")).await.ok();
        }
        app.sim.total_calls()
    };
    assert_eq!(calls_after_reading().await, 2);
    for (kind, id, calls) in [("images", "", 2), ("instances", ids[0].as_str(), 3), ("", "", 5)] {
        let reply = submit(&app, "/caches/invalidate", &[("cloud", "aws"), ("kind", kind), ("id", id)]).await;
        assert!(follow(&app, &reply).await.contains("Invalidated"));
        assert_eq!(calls_after_reading().await, calls);
    }
}
