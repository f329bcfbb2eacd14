//! What a limited admin may register, limit, refresh and invalidate.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;

use super::{Clusters, LIMITED, as_client, listed, of_cluster, prepare_clusters};
use crate::node_groups::fixture::{Group, encoded};

on_every_provider!(
    it_registers_its_own_groups_and_adopts_no_other,
    it_invalidates_and_refreshes_only_its_own_groups,
    its_refresh_discovers_a_new_group,
);

async fn it_registers_its_own_groups_and_adopts_no_other(provider: Provider) {
    let Clusters { app, blue, green, unserved } = Clusters::start(provider).await;
    let create = |spec| Group::new(&blue.api, &app.sim, provider, &app.sim.groups().create(provider, spec));
    let register = |group: &Group, client| as_client(group, client).put("/registration", json!({"max_size": 3}));
    let missing = create(GroupSpec::default());
    app.sim.groups().delete(&missing.id);
    for (client, reads) in [("named", 0), ("tagged", 2)] {
        for group in [&green, &unserved, &missing] {
            assert!(register(group, client).await.problem(404, "not-found").contains("this client's"));
        }
        assert_eq!(blue.reads(), reads);
    }
    assert_eq!(green.get("").await.ok()["max_size"], 100);
    assert_eq!(listed(blue.api.get("node-groups"), "id").await.len(), 2);

    for client in LIMITED {
        let own = as_client(&blue, client);
        register(&blue, client).await.expect(201);
        assert_eq!(own.get("/registration").await.ok()["max_size"], 3);
        own.api.delete(own.path("/registration")).await.expect(204);
    }
    let new = create(of_cluster("blue"));
    app.sim.fail("*", Fault::Unavailable);
    register(&new, "tagged").await.problem(503, "cloud-unavailable");
    app.sim.heal();
    register(&new, "tagged").await.expect(201);
    assert_eq!(as_client(&new, "tagged").get("").await.ok()["max_size"], 3);
}

async fn it_invalidates_and_refreshes_only_its_own_groups(provider: Provider) {
    let Clusters { app, blue, green, .. } = Clusters::start(provider).await;
    for client in LIMITED {
        let api = blue.api.as_client(client);
        app.sim.reset_calls();
        let of_green = format!("cache?kind=node-groups&id={}", encoded(&green.id));
        for path in [&of_green, "cache?kind=target-sizes", "cache?kind=templates", "cache"] {
            api.delete(path).await.expect(204);
        }
        green.get("").await.ok();
        assert_eq!(green.reads(), 0);
        blue.get("").await.ok();
        assert_eq!(blue.reads(), 1);
    }
    app.sim.groups().set_desired(&green.id, 5);
    for (client, size) in LIMITED.into_iter().zip([3, 4]) {
        app.sim.groups().set_desired(&blue.id, size);
        blue.api.as_client(client).post("refresh", json!({})).await.expect(204);
        assert_eq!([blue.size().await, green.size().await], [size, 2]);
    }
    app.sim.fail(provider.read_action(), Fault::Unavailable);
    blue.api.as_client("tagged").post("refresh", json!({})).await.problem(503, "cloud-unavailable");
}

async fn its_refresh_discovers_a_new_group(provider: Provider) {
    let (setup, ids) = prepare_clusters(provider, "discover_tags = { cluster = \"*\" }").await;
    let Clusters { app, blue, .. } = Clusters::of(setup.start().await, provider, ids).at_rest().await;
    let new = app.sim.groups().create(provider, of_cluster("blue"));
    app.sim.groups().create(provider, of_cluster("green"));
    let api = blue.api.as_client("tagged");
    api.post("refresh", json!({})).await.expect(204);
    let mut expected = [blue.id, new];
    expected.sort();
    assert_eq!(listed(api.get("node-groups"), "id").await, expected);
}

#[tokio::test]
async fn it_reads_the_resource_limits_and_is_bound_by_them_but_cannot_set_them() {
    let Clusters { app: _app, blue, .. } = Clusters::start(Provider::Aws).await;
    blue.api.put("resource-limits", json!({"nodes": {"max": 4}})).await.ok();
    for client in LIMITED {
        let own = as_client(&blue, client);
        own.api.put("resource-limits", json!({})).await.problem(403, "forbidden");
        assert_eq!(own.api.get("resource-limits").await.ok()["nodes"]["max"], 4);
        own.increase(1).await.problem(409, "limit-exceeded");
    }
}
