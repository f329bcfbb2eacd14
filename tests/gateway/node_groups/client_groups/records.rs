//! The operations and freezes that a limited client sees, makes and lifts.

use fleetgate::sim::Provider;
use serde_json::{Value, json};

use super::{Clusters, LIMITED, as_client, freeze, listed, of_cluster};

fn path_of(collection: &str, record: &Value) -> String {
    format!("/v1/{collection}/{}", record["id"].as_str().unwrap())
}

#[tokio::test]
async fn pages_of_operations_are_full_and_hold_none_of_anothers_group() {
    let Clusters { app, blue, green, .. } = Clusters::start(Provider::Aws).await;
    let mut expected = Vec::new();
    let mut hidden = Value::Null;
    for _ in 0..4 {
        expected.insert(0, blue.increase(1).await.ok()["id"].clone());
        hidden = green.increase(1).await.ok();
    }
    for client in LIMITED {
        let api = app.as_client(client);
        let first = api.get("/v1/operations?limit=2").await.ok();
        let second = format!("/v1/operations?limit=2&cursor={}", first["next_cursor"].as_str().unwrap());
        let second = api.get(second).await.ok();
        let ids = [&first, &second].map(|page| page["items"].as_array().unwrap().iter().map(|it| it["id"].clone()));
        assert_eq!(ids.into_iter().flatten().collect::<Vec<_>>(), expected);
        assert!(second["next_cursor"].is_null());

        assert_eq!(listed(api.get("/v1/operations?client=all&state=applied&cloud=aws"), "id").await, expected);
        assert!(as_client(&green, client).operations().await.is_empty());
        api.get(path_of("operations", &first["items"][0])).await.ok();
        api.get(path_of("operations", &hidden)).await.problem(404, "not-found");
        api.get(format!("/v1/operations?before={}", hidden["id"].as_str().unwrap())).await.problem(404, "not-found");
    }
}

#[tokio::test]
async fn its_own_operations_and_their_keys_outlast_its_hold_on_the_group() {
    let Clusters { app, blue, .. } = Clusters::start(Provider::Aws).await;
    let own = as_client(&blue, "tagged");
    let increase = |key| own.increase(1).header("idempotency-key", key);
    let first = increase("first").await.ok();
    let second = increase("second").await.ok();
    blue.increase(1).await.ok();
    let cursor = own.api.get("/v1/operations?limit=2").await.ok()["next_cursor"].as_str().unwrap().to_owned();

    app.sim.groups().update(&blue.id, |spec| spec.tags = of_cluster("green").tags);
    blue.refresh().await.ok();
    assert_eq!(listed(own.api.get("/v1/operations"), "id").await, [second["id"].clone(), first["id"].clone()]);
    assert_eq!(listed(own.api.get(format!("/v1/operations?cursor={cursor}")), "id").await, [first["id"].clone()]);
    own.api.get(path_of("operations", &first)).await.ok();
    assert_eq!(increase("first").await.ok()["id"], first["id"]);
    increase("third").await.problem(404, "not-found");
    assert_eq!(blue.writes(), 3);
}

#[tokio::test]
async fn it_sees_the_freezes_that_bind_it_and_changes_only_those_of_its_groups() {
    let Clusters { app, blue, green, .. } = Clusters::start(Provider::Aws).await;
    let broad = [(None, None), (Some("aws"), None), (None, Some(blue.id.as_str()))];
    let mut binding = Vec::new();
    for (cloud, group) in broad {
        binding.push(freeze(&blue.api, cloud, group).await.expect(201));
    }
    let hidden = freeze(&blue.api, Some("aws"), Some(&green.id)).await.expect(201);
    freeze(&blue.api, None, Some(&green.id)).await.expect(201);
    for client in LIMITED {
        let api = app.as_client(client);
        assert_eq!(api.get("/v1/freezes").await.ok()["items"], json!(binding));
        assert_eq!(listed(api.get("/v1/operations"), "kind").await.iter().filter(|kind| *kind == "freeze").count(), 3);
        for ((cloud, group), made) in broad.into_iter().zip(&binding) {
            freeze(&api, cloud, group).await.problem(403, "forbidden");
            api.delete(path_of("freezes", made)).await.problem(403, "forbidden");
        }
        api.delete(path_of("freezes", &hidden)).await.problem(404, "not-found");
    }
    for client in LIMITED {
        let api = app.as_client(client);
        for maker in [&api, &blue.api] {
            let made = freeze(maker, Some("aws"), Some(&blue.id)).await.expect(201);
            api.delete(path_of("freezes", &made)).await.expect(204);
        }
    }
    assert_eq!((listed(blue.api.get("/v1/freezes"), "id").await.len(), app.sim.total_calls()), (5, 0));
}

#[tokio::test]
async fn it_cannot_lift_its_freeze_of_a_group_that_has_become_anothers() {
    let Clusters { app, blue, .. } = Clusters::start(Provider::Aws).await;
    let api = app.as_client("tagged");
    let made = freeze(&api, Some("aws"), Some(&blue.id)).await.expect(201);
    app.sim.groups().update(&blue.id, |spec| spec.tags = of_cluster("green").tags);
    blue.refresh().await.ok();
    assert_eq!(listed(api.get("/v1/freezes"), "id").await, [made["id"].clone()]);
    api.delete(path_of("freezes", &made)).await.problem(403, "forbidden");
}
