//! Finding operations by when they began, and by the instance that they removed.

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::Value;

use crate::harness::Api;
use crate::instances::ids_of;
use crate::node_groups::fixture::{encoded, one};

async fn listed(api: &Api, query: &str) -> Value {
    api.get(format!("/v1/operations?{query}")).await.ok()
}

#[tokio::test]
async fn a_removal_is_found_by_its_instance_on_every_provider() {
    for provider in [Provider::Aws, Provider::Tencent, Provider::Oci] {
        let (app, group) = one(provider, GroupSpec::sized(3)).await;
        let nodes = group.get("/nodes").await.ok();
        let [removed, kept] = [0, 1].map(|index| nodes["items"][index]["id"].as_str().unwrap().to_owned());
        let removal = group.remove(std::slice::from_ref(&removed)).await.ok();
        for typed in [&removed, &removed.to_uppercase(), nodes["items"][0]["provider_id"].as_str().unwrap()] {
            let found = listed(&app, &format!("instance={}", encoded(typed))).await;
            assert_eq!(ids_of(&found), [removal["id"].as_str().unwrap()], "{typed}");
        }
        assert_eq!(ids_of(&listed(&app, &format!("instance={kept}")).await), [""; 0]);
        assert!(
            app.get("/v1/operations?instance=10.0.0.1").await.problem(400, "invalid-request").contains("`instance`")
        );
    }
}

#[tokio::test]
async fn times_are_absolute_or_relative_and_a_cursor_keeps_to_them() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(1)).await;
    let mut made = Vec::new();
    for _ in 0..3 {
        app.advance(600);
        made.push(group.increase(1).await.ok());
    }
    let [first, second, third] = [0, 1, 2].map(|index| made[index]["id"].as_str().unwrap());
    let time = made[1]["created_at"].as_str().unwrap();
    assert_eq!(ids_of(&listed(&app, &format!("since={time}&until={time}")).await), [second]);
    assert_eq!(ids_of(&listed(&app, "until=15m&since=&instance=").await), [first]);

    let page = listed(&app, "since=15m&limit=1").await;
    let cursor = page["next_cursor"].as_str().unwrap();
    let rest = listed(&app, &format!("since=15m&cursor={cursor}")).await;
    assert_eq!([ids_of(&page), ids_of(&rest)], [[third], [second]]);
    app.get(format!("/v1/operations?since=1h&cursor={cursor}")).await.problem(400, "cursor-expired");
    for (query, cause) in [("since=yesterday", "not a time"), ("since=1m&until=1h", "later than")] {
        assert!(app.get(format!("/v1/operations?{query}")).await.problem(400, "invalid-request").contains(cause));
    }
}
