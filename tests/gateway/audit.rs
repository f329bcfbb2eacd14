//! The audit trail has every change, with the client that made it.

use fleetgate::sim::{GroupSpec, Provider, ReservationSpec};
use serde_json::{Value, json};

use crate::harness::{Api, Setup, TestApp};
use crate::reservations::set_broken;

const RESERVATION: &str = "cr-0123456789abcdef0";
const INSTANCE: &str = "i-0123456789abcdef0";

async fn prepare() -> Setup {
    let settings = "allow_writes = true\nrefresh = \"1000h\"\nnode_groups = [{ id = \"workers\" }, { id = \"web\" }]";
    let setup = Setup::new().await.aws(settings).cloud("other", "provider = \"aws\"\nregion = \"eu-west-1\"");
    for name in ["workers", "web"] {
        setup.sim.groups().create(Provider::Aws, GroupSpec::sized(3).named(name).bounds(1, 10));
    }
    setup.sim.ec2().add_reservation(ReservationSpec { id: Some(RESERVATION.into()), ..ReservationSpec::sized(10, 5) });
    setup.client("admin", "role = \"admin\"").client("launcher", "role = \"write\"")
}

/// Each entry as its client, its action and its subject.
pub async fn trail(api: &Api, query: &str) -> Vec<String> {
    lines(&api.get(format!("/v1/audit?{query}")).await.ok())
}

fn lines(page: &Value) -> Vec<String> {
    let line =
        |entry: &Value| ["client", "action", "subject"].map(|name| entry[name].as_str().unwrap_or("-")).join(" ");
    page["items"].as_array().unwrap().iter().map(line).collect()
}

fn class(image: &str) -> Value {
    json!({ "ami_selector_terms": [{ "name": image }] })
}

/// Oldest first, a minute apart. Returns the node that was removed.
async fn make_changes(app: &TestApp) -> String {
    let (admin, launcher) = (app.as_client("admin"), app.as_client("launcher"));
    let reservation = format!("reservations/{RESERVATION}");
    let node = admin.get("node-groups/workers/nodes").await.ok()["items"][0]["id"].as_str().unwrap().to_owned();
    launcher.put("node-classes/web", class("a-*")).await.expect(201);
    app.advance(60);
    let claim = json!({ "count": 2, "ttl_seconds": 3600 });
    let claim =
        launcher.post(format!("{reservation}/claims"), claim).await.expect(201)["id"].as_str().unwrap().to_owned();
    for request in [
        launcher.post("node-groups/workers/remove-nodes", json!({ "ids": [node] })),
        launcher.post(format!("{reservation}/launches"), json!({ "instance_id": INSTANCE, "claim_id": claim })),
        admin.delete(format!("{reservation}/claims/{claim}")),
        admin.put(format!("{reservation}/availability"), json!({ "available": 9 })),
        admin.put("node-classes/web", class("b-*")),
        admin.post("node-groups/web/refresh", json!({})),
        admin.delete(format!("cache?kind=instances&id={INSTANCE}")),
        admin.on_cloud("other").request("POST", "refresh"),
        admin.delete("node-classes/web"),
    ] {
        app.advance(60);
        let reply = request.await;
        assert!(reply.status < 300, "{reply:?}");
    }
    node
}

async fn every_change_is_listed_and_filtered(setup: Setup) {
    let app = setup.start().await;
    let admin = app.as_client("admin");
    let node = make_changes(&app).await;
    let all = [
        "admin delete web".to_owned(),
        "admin refresh -".to_owned(),
        format!("admin invalidate {INSTANCE}"),
        "admin refresh web".to_owned(),
        "admin replace web".to_owned(),
        format!("admin set-count {RESERVATION}"),
        format!("admin release-claim {RESERVATION}"),
        format!("launcher report-launch {RESERVATION}"),
        "launcher remove-nodes workers".to_owned(),
        format!("launcher claim {RESERVATION}"),
        "launcher create web".to_owned(),
    ];
    assert_eq!(trail(&admin, "").await, all);
    for (query, indexes) in [
        ("client=launcher", vec![7, 8, 9, 10]),
        ("cloud=other", vec![1]),
        ("topic=reservations", vec![5, 6]),
        ("topic=node-groups", vec![8]),
        ("topic=node-classes&subject=web", vec![0, 4, 10]),
        (&format!("instance={}", INSTANCE.to_uppercase()), vec![2, 7]),
        (&format!("instance=aws:///us-east-1a/{node}"), vec![8]),
        ("since=510s&until=390s", vec![7, 8]),
    ] {
        assert_eq!(
            trail(&admin, query).await,
            Vec::from_iter(indexes.into_iter().map(|index| all[index].clone())),
            "{query}"
        );
    }

    let mut paged = Vec::new();
    let mut cursor = json!("");
    while let Some(next) = cursor.as_str() {
        let page = admin.get(format!("/v1/audit?limit=2&cursor={next}")).await.ok();
        admin.post("/v1/freezes", json!({ "reason": "between pages", "cloud": "other" })).await.expect(201);
        paged.extend(lines(&page));
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(paged, all);

    let page = admin.get(format!("/audit?about={RESERVATION}")).await.text;
    assert!(
        page.contains("set the free count from 4 to 9") && page.contains("the claim of launcher on 2 slots"),
        "{page}"
    );
    assert!(admin.get("/audit?about=web").await.text.contains("change ami_selector_terms"));
    assert!(admin.get(format!("/audit?about={node}")).await.text.contains("/operation?id=op-"));
    for refused in ["instance=nonsense", "cursor=1.2", "topic=other", "since=soon"] {
        admin.get(format!("/v1/audit?{refused}")).await.problem(400, "invalid-request");
    }
    let app = app.restart().await;
    assert_eq!(trail(&app.as_client("admin"), "client=launcher").await, all[7..]);
}

#[tokio::test]
async fn every_change_is_listed_and_filtered_on_sqlite() {
    every_change_is_listed_and_filtered(prepare().await).await;
}

#[tokio::test]
async fn every_change_is_listed_and_filtered_on_postgres() {
    every_change_is_listed_and_filtered(prepare().await.on_postgres().await).await;
}

#[tokio::test]
async fn what_changes_nothing_is_not_listed() {
    let app = prepare().await.start().await;
    let launcher = app.as_client("launcher");
    let path = |what: &str| format!("reservations/{RESERVATION}/{what}");
    for _ in 0..2 {
        launcher.put("node-classes/web", class("a-*")).await;
        launcher.post(path("launches"), json!({ "instance_id": INSTANCE })).await.ok();
        launcher.post(path("claims"), json!({ "count": 1 })).header("idempotency-key", "k").await.expect(201);
        launcher.post(path("claims"), json!({ "count": 9 })).await.problem(409, "insufficient-capacity");
        launcher.delete("cache").await.problem(403, "forbidden");
    }
    assert_eq!(trail(&launcher, "").await.len(), 3);
}

#[tokio::test]
async fn a_resize_that_needed_no_call_is_listed_as_having_changed_nothing() {
    let app = prepare().await.start().await;
    let launcher = app.as_client("launcher");
    for size in [3, 4] {
        launcher.put("node-groups/workers/target-size", json!({ "target_size": size })).await.ok();
    }
    let items = &launcher.get("/v1/audit").await.ok()["items"];
    assert_eq!([&items[0]["changed_nothing"], &items[1]["changed_nothing"]], [false, true]);
    assert_eq!(launcher.get("/audit").await.text.matches("changed nothing").count(), 1);
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 1);
}

#[tokio::test]
async fn a_count_set_by_hand_is_listed_with_the_count_that_it_replaced() {
    let app = prepare().await.start().await;
    let launcher = app.as_client("launcher");
    launcher.post(format!("reservations/{RESERVATION}/claims"), json!({ "count": 2 })).await.expect(201);
    let set = async |count: u32| {
        launcher.put(format!("reservations/{RESERVATION}/availability"), json!({ "available": count })).await.ok();
        launcher.get("/v1/audit").await.ok()["items"][0]["summary"].clone()
    };
    assert_eq!(set(4).await, "set the free count from 5 to 4");
    launcher.post("reservations/unavailable", json!({ "ids": [RESERVATION] })).await.ok();
    assert_eq!(set(3).await, "set the free count from 4 to 3, and lift the unavailable mark");
}

#[tokio::test]
async fn a_stored_change_fails_without_its_entry_and_an_invalidation_does_not() {
    let app = prepare().await.start().await;
    let admin = app.as_client("admin");
    let reservation = format!("reservations/{RESERVATION}");
    admin.get(&reservation).await.ok();
    set_broken(&app.setup, "state_changes", true).await;
    admin.put("node-classes/web", class("a-*")).await.problem(503, "storage-unavailable");
    admin
        .put(format!("{reservation}/availability"), json!({ "available": 9 }))
        .await
        .problem(503, "storage-unavailable");
    admin.delete("cache").await.expect(204);

    set_broken(&app.setup, "state_changes", false).await;
    let app = app.restart().await;
    let admin = app.as_client("admin");
    admin.get("node-classes/web").await.problem(404, "not-found");
    assert_eq!((admin.get(&reservation).await.ok()["available"].as_u64(), trail(&admin, "").await.len()), (Some(5), 0));
}

#[tokio::test]
async fn a_reload_says_what_it_changed_and_callers_see_only_their_scope() {
    let setup = prepare().await.client("far", "clouds = [\"other\"]").client("team", "node_groups = [\"web\"]");
    let mut app = setup.start_from_file().await;
    make_changes(&app).await;
    app.advance(60);
    app.reload_with("[clients.far]", "[clients.far]\nrate = 500").await;
    app.reload_with("rate = 500", "rate = \"fast\"").await;

    let reloads = app.as_client("admin").get("/v1/audit?topic=settings").await.ok();
    assert_eq!(lines(&reloads).last().unwrap(), "- reload -");
    let changing = reloads["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["summary"] == "reload the settings, which changes clients");
    assert_eq!(changing.count(), 1, "{reloads}");
    assert_eq!(trail(&app.as_client("far"), "").await, ["admin refresh -"]);
    app.as_client("far").get("/v1/audit?cloud=aws").await.problem(404, "unknown-cloud");
    let team = trail(&app.as_client("team"), "cloud=aws").await;
    assert!(
        team.len() == 7 && !team.iter().any(|line| line.contains("workers") || line.contains("refresh")),
        "{team:?}"
    );
}

#[tokio::test]
async fn entries_are_kept_for_thirty_days() {
    let app = prepare().await.start().await;
    let admin = app.as_client("admin");
    admin.delete("cache?kind=images").await.expect(204);
    app.advance(29 * 86_400);
    admin.delete("cache?kind=instances").await.expect(204);
    assert_eq!(trail(&admin, "").await.len(), 2);
    app.advance(2 * 86_400);
    let look = async || {
        app.advance(60);
        trail(&admin, "").await.len()
    };
    crate::harness::eventually(look, |entries| *entries == 1).await;
}
