//! Every form ends in a redirect, and what it says is shown only to its own client on its own page.

use fleetgate::sim::Fault;

use super::browsing::{confirmation_of, heading_over_message, message, resize_to};
use super::{Form, WORKERS, follow, page, start_with_workers, unescaped, with_roles, with_workers};
use crate::harness::{Api, Reply, TestApp};

const GONE: &str = "no longer kept";

async fn start_with_roles() -> TestApp {
    let app = with_roles(with_workers().await).client("other", "role = \"admin\"").start().await;
    app.as_client("admin").get("node-groups/workers").await.ok();
    app
}

async fn refusal(api: &Api) -> Reply {
    resize_to(api, "many").await.send(api).await
}

#[tokio::test]
async fn a_failed_form_returns_to_its_page_with_the_error_beside_it_and_reloading_asks_no_cloud() {
    let app = start_with_workers().await;
    app.sim.fail("*", Fault::Denied);
    let blank = [("reason", " ")];
    for (path, button, fields, heading, cause) in [
        (WORKERS, "Read it again now", &[][..], "Nodes", "permissions"),
        (WORKERS, "Preview resize", &[("target_size", "5")], "Resize", "permissions"),
        (WORKERS, "Freeze", &blank, "Freeze", "Give a reason"),
        ("/node-groups?q=work", "Freeze", &blank, "Freeze", "Give a reason"),
        ("/caches?span=1h", "Refresh the whole cloud", &[("cloud", "aws")], "Ask the cloud again", "permissions"),
    ] {
        let form = Form::on(&app, path, button).await;
        let reply = fields.iter().fold(form, |form, (name, value)| form.with(name, value)).send(&app).await;
        assert!(reply.header("location").starts_with(&format!("{path}&result=")), "{button}: {reply:?}");
        let calls = app.sim.calls("DescribeAutoScalingGroups");
        for _ in 0..2 {
            let html = follow(&app, &reply).await;
            assert!(message(&html).contains(cause), "{button}: {}", message(&html));
            assert_eq!(heading_over_message(&html), heading, "{button}");
        }
        assert_eq!(app.sim.calls("DescribeAutoScalingGroups"), calls, "{button}");
    }
}

#[tokio::test]
async fn a_link_cannot_show_a_result_to_another_client_or_on_another_page() {
    let app = start_with_roles().await;
    let admin = app.as_client("admin");
    let applied = confirmation_of(&admin, resize_to(&admin, "5").await).await.send(&admin).await;
    assert!(message(&follow(&admin, &applied).await).starts_with("Applied"));
    assert!(message(&follow(&app.as_client("other"), &applied).await).contains(GONE));

    let (_, id) = applied.header("location").split_once("result=").unwrap();
    for path in [format!("/caches?result={id}"), format!("{WORKERS}&result=Applied")] {
        assert!(message(&page(&admin, &path).await).contains(GONE), "{path}");
    }
    assert_eq!(message(&page(&admin, "/caches?done=invalidated").await), "");

    let preview = resize_to(&admin, "6").await.send(&admin).await;
    assert!(!follow(&app.as_client("other"), &preview).await.contains(">Confirm<"));
}

#[tokio::test]
async fn results_are_bounded_in_number_size_and_age_and_no_client_pushes_out_anothers() {
    let app = start_with_roles().await;
    let admin = app.as_client("admin");
    let writer = app.as_client("write");
    let others = refusal(&writer).await;
    let watched = refusal(&admin).await;
    let oldest = refusal(&admin).await;
    follow(&admin, &watched).await;
    for _ in 0..31 {
        refusal(&admin).await;
    }
    assert!(message(&follow(&admin, &oldest).await).contains(GONE));
    assert!(message(&follow(&admin, &watched).await).contains("whole number"));
    assert!(message(&follow(&writer, &others).await).contains("whole number"));

    let huge = resize_to(&admin, &"9".repeat(128 * 1024)).await.submit(&admin).await;
    assert!(message(&huge).contains("larger than 128 KiB") && !huge.contains("99999999"));
    app.advance(24 * 3600);
    assert!(message(&follow(&writer, &others).await).contains(GONE));
}

#[tokio::test]
async fn a_form_that_was_made_for_another_client_does_nothing_and_says_so() {
    let app = start_with_roles().await;
    let admin = app.as_client("admin");
    let confirmation = confirmation_of(&admin, resize_to(&admin, "5").await).await;
    let freeze = Form::on(&admin, WORKERS, "Freeze").await.with("reason", "it's typed");
    for client in ["other", "read"] {
        let now = app.as_client(client);
        for form in [&confirmation, &freeze] {
            let said = message(&form.submit(&now).await);
            assert!(said.starts_with(&format!("Nothing was done: this browser is now {client}")), "{said}");
        }
    }
    assert!(unescaped(&freeze.submit(&app.as_client("other")).await).contains("value=\"it's typed\""));
    assert_eq!(admin.get("/v1/operations").await.ok()["items"].as_array().unwrap().len(), 0);
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);
}

#[tokio::test]
async fn a_form_never_returns_to_another_site() {
    let app = start_with_workers().await;
    for from in ["%2F%2Fother.example", "https%3A%2F%2Fother.example", "%2F%5Cother.example", "%2F%0D%0AX"] {
        let reply = app.request("POST", format!("/caches/refresh?from={from}")).await;
        assert!(reply.header("location").starts_with("/?result="), "{from}");
        assert!(message(&follow(&app, &reply).await).contains("no cloud"));
    }
}

#[tokio::test]
async fn forms_work_through_a_standby() {
    let app = with_workers().await.start_behind_standby().await;
    app.get("node-groups/workers").await.ok();
    assert!(message(&resize_to(&app, "11").await.submit(&app).await).contains("maximum"));
    let applied = confirmation_of(&app, resize_to(&app, "5").await).await.submit(&app).await;
    assert!(message(&applied).contains("from 3 to 5"));
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 1);
}
