//! Forms change the cloud only after a preview, only as previewed, and only once.

use fleetgate::sim::{Fault, GroupSpec, Launches, Provider};
use serde_json::json;

use super::browsing::{confirmation_of, heading_over_message, message, removal_of, resize_to};
use super::{Form, WORKERS, encoded, follow, page, start_with_workers, tile};
use crate::node_groups::fixture;

const CANCEL: &str = "Cancel undelivered capacity";

#[tokio::test]
async fn a_confirmation_sent_twice_or_after_a_restart_resizes_once() {
    let app = start_with_workers().await;
    let confirmation = confirmation_of(&app, resize_to(&app, " 5 ").await).await;
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);
    let (first, second) = tokio::join!(confirmation.submit(&app), confirmation.submit(&app));
    assert!(message(&first).contains("from 3 to 5") && message(&first) == message(&second));

    // Back at the previewed size, only the key stands between the form and a second resize.
    app.sim.groups().set_desired("workers", 3);
    app.advance(60);
    let app = app.restart().await;
    assert_eq!(message(&confirmation.submit(&app).await), message(&first));
    assert_eq!((app.sim.groups().desired("workers"), app.sim.calls("SetDesiredCapacity")), (3, 1));
}

#[tokio::test]
async fn a_confirmation_is_refused_if_the_size_changed_since_the_preview() {
    let app = start_with_workers().await;
    for needed in ["expected", "key"] {
        let mut partial = confirmation_of(&app, resize_to(&app, "5").await).await;
        partial.fields.retain(|(name, _)| name != needed);
        assert!(partial.submit(&app).await.contains("notice bad"));
    }
    let confirmation = confirmation_of(&app, resize_to(&app, "5").await).await;
    app.sim.groups().set_desired("workers", 4);
    assert!(message(&confirmation.submit(&app).await).contains("changed since the preview"));
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);
}

#[tokio::test]
async fn a_removal_is_refused_if_its_node_was_replaced_since_the_preview() {
    for is_by_the_gateway in [true, false] {
        let app = start_with_workers().await;
        let nodes = app.sim.groups().members("workers");
        let confirmation = confirmation_of(&app, removal_of(&app, &[&nodes[0], &nodes[1]]).await).await;
        if is_by_the_gateway {
            app.post("node-groups/workers/remove-nodes", json!({"ids": [nodes[0]], "decrement": false})).await.ok();
        } else {
            app.sim.groups().terminate("workers", &nodes[0]);
        }
        let refusal = message(&confirmation.submit(&app).await);
        assert!(refusal.contains("changed since the preview") && refusal.contains(&nodes[0]), "{refusal}");
        assert!(app.sim.groups().members("workers").contains(&nodes[1]));
        assert_eq!(app.sim.groups().desired("workers"), 3);
        assert_eq!(app.sim.calls("TerminateInstanceInAutoScalingGroup"), usize::from(is_by_the_gateway));
    }
}

#[tokio::test]
async fn a_node_that_the_preview_showed_as_leaving_does_not_stop_the_others() {
    let app = start_with_workers().await;
    let nodes = app.sim.groups().members("workers");
    app.post("node-groups/workers/remove-nodes", json!({"ids": [nodes[0]], "decrement": false})).await.ok();
    let nothing = removal_of(&app, &[&nodes[0]]).await.submit(&app).await;
    assert!(nothing.contains("nothing to confirm") && !nothing.contains(">Confirm<"), "{nothing}");

    let confirmation = confirmation_of(&app, removal_of(&app, &[&nodes[0], &nodes[1]]).await).await;
    assert!(message(&confirmation.submit(&app).await).contains("from 3 to 2"));
    assert_eq!(app.sim.calls("TerminateInstanceInAutoScalingGroup"), 2);
}

#[tokio::test]
async fn a_refused_preview_says_why_beside_the_form_and_keeps_what_was_typed() {
    let app = start_with_workers().await;
    for (size, cause) in [("11", "maximum"), ("2", "tick the nodes"), ("-1", "whole"), ("9999999", "from 0 to")] {
        let refused = resize_to(&app, size).await.submit(&app).await;
        assert!(message(&refused).contains(cause) && !message(&refused).contains('`'), "{}", message(&refused));
        assert_eq!(heading_over_message(&refused), "Resize");
        assert!(refused.contains(&format!("value=\"{size}\"")) && !refused.contains(">Confirm<"));
    }
    let unticked = removal_of(&app, &[]).await.submit(&app).await;
    assert!(message(&unticked).contains("No node is ticked") && heading_over_message(&unticked) == "Nodes");

    let forced = resize_to(&app, "2").await.with("force", "on").submit(&app).await;
    assert!(forced.contains("The cloud chooses"));
    Form::with_button(&forced, "Confirm").submit(&app).await;
    assert_eq!((app.sim.groups().desired("workers"), app.sim.calls("SetDesiredCapacity")), (2, 1));
}

#[tokio::test]
async fn a_removal_takes_exactly_the_ticked_nodes() {
    for (replace, size) in [("", 1), ("on", 3)] {
        let app = start_with_workers().await;
        let nodes = app.sim.groups().members("workers");
        let removal = removal_of(&app, &[&nodes[0], &nodes[2]]).await.with("replace", replace);
        let confirmation = confirmation_of(&app, removal).await;
        assert_eq!(app.sim.groups().members("workers"), nodes);
        for _ in 0..2 {
            assert!(message(&confirmation.submit(&app).await).starts_with("Applied"));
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
    let app = start_with_workers().await;
    let confirmation = confirmation_of(&app, resize_to(&app, "5").await).await;
    app.sim.fail("SetDesiredCapacity", Fault::DropRequest);
    for _ in 0..2 {
        let said = message(&confirmation.submit(&app).await);
        assert!(said.contains("may have taken effect") && said.ends_with("before you try again."), "{said}");
    }
    assert!(!page(&app, "/operations").await.contains("idempotency"));
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 1);
}

#[tokio::test]
async fn a_confirmation_that_a_freeze_refused_needs_a_new_preview_after_the_freeze() {
    const REASON: &str = r#""drill" ⚠️ C:\ops"#;
    let app = start_with_workers().await;
    let preview = resize_to(&app, "5").await.send(&app).await;
    let confirmation = Form::with_button(&follow(&app, &preview).await, "Confirm");
    let freeze = Form::on(&app, WORKERS, "Freeze").await.with("reason", REASON);
    for _ in 0..2 {
        assert_eq!(message(&freeze.submit(&app).await), "The freeze was made.");
    }
    assert_eq!(app.get("/v1/freezes").await.ok()["items"].as_array().unwrap().len(), 1);
    let refusal = confirmation.send(&app).await;
    let refused = follow(&app, &refusal).await;
    assert!(message(&refused).contains(REASON) && !message(&refused).contains("/v1/"), "{}", message(&refused));

    let lift = Form::on(&app, "/", "Lift").await;
    for _ in 0..2 {
        assert_eq!(message(&lift.submit(&app).await), "The freeze was lifted.");
    }
    assert_eq!(message(&follow(&app, &refusal).await), message(&refused));
    assert_eq!(message(&confirmation.submit(&app).await), message(&refused));
    assert!(!follow(&app, &preview).await.contains(">Confirm<"));
    let app = app.restart().await;
    assert!(message(&confirmation.submit(&app).await).contains("no longer kept"));
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);

    confirmation_of(&app, resize_to(&app, "5").await).await.submit(&app).await;
    assert_eq!(app.sim.groups().desired("workers"), 5);
}

#[tokio::test]
async fn undelivered_capacity_is_cancelled_with_one_button_and_no_node_is_lost() {
    for provider in Provider::ALL {
        let spec = GroupSpec { launches: Launches::Fail("no capacity".into()), ..GroupSpec::sized(2) };
        let (app, group) = fixture::one(provider, spec).await;
        let path = format!("/node-group?{}", encoded(&[("cloud", provider.name()), ("id", &group.id)]));
        assert!(!page(&app, &path).await.contains(CANCEL));
        app.sim.groups().set_desired(&group.id, 4);
        group.refresh().await.ok();
        let nodes = group.members();

        let cancelled = confirmation_of(&app, Form::on(&app, &path, CANCEL).await).await.submit(&app).await;
        assert!(message(&cancelled).contains("from 4 to 2"), "{provider:?}: {}", message(&cancelled));
        assert!(tile(&cancelled, "Target") == "2" && !cancelled.contains(CANCEL));
        assert_eq!((group.desired(), group.writes(), group.members()), (2, 1, nodes));
    }
}

#[tokio::test]
async fn a_page_offers_only_the_removals_that_its_cloud_and_nodes_allow() {
    let unknown_mode = GroupSpec { scaling_mode: Some("NEW_MODE".into()), ..GroupSpec::sized(2) };
    for (provider, spec, offers) in [
        (Provider::Aws, GroupSpec::sized(2), [true, true]),
        (Provider::Oci, GroupSpec::sized(2), [true, true]),
        (Provider::Tencent, GroupSpec::sized(2), [true, false]),
        (Provider::Tencent, unknown_mode, [false, false]),
        (Provider::Aws, GroupSpec::sized(0), [false, false]),
    ] {
        let (app, group) = fixture::one(provider, spec).await;
        let html = page(&app, &format!("/node-group?cloud={}&id={}", provider.name(), group.id)).await;
        assert_eq!(["Preview removal", "Replace them"].map(|offer| html.contains(offer)), offers, "{provider:?}");
    }
    let (app, group) = fixture::one(Provider::Aws, fixture::draining(2)).await;
    let nodes = group.members();
    group.remove(&nodes[..1]).await.ok();
    let html = page(&app, &format!("/node-group?cloud=aws&id={}", group.id)).await;
    assert_eq!([0, 1].map(|index| html.contains(&format!("Select {}", nodes[index]))), [false, true]);
}

#[tokio::test]
async fn a_confirmation_that_the_cloud_denies_is_among_that_clouds_failed_requests_and_no_query() {
    let app = start_with_workers().await;
    let confirmation = confirmation_of(&app, resize_to(&app, "5").await).await;
    app.sim.fail("SetDesiredCapacity", Fault::Denied);
    confirmation.submit(&app).await;
    let failed = &app.get("/v1/requests?cloud=aws&outcome=failed").await.ok()["items"][0];
    assert_eq!([&failed["path"], &failed["code"]], ["/node-group/apply", "cloud-denied"]);
    assert!(!app.get("/v1/queries").await.text.contains("/node-group/"));
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 1);
}
