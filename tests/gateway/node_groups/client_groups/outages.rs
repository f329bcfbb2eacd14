//! While the cloud fails, a group that may be the client's own is never reported as missing.

use fleetgate::sim::{Fault, Provider};
use serde_json::json;

use super::{Clusters, LIMITED, as_client, every_request, listed, prepare_clusters};
use crate::node_groups::fixture::{Group, database};

on_every_provider!(
    a_group_whose_tags_were_never_read_is_unavailable,
    after_a_restart_into_an_outage_the_stored_tags_decide,
    a_group_that_was_stored_without_its_tags_is_unavailable,
    a_failing_discovery_does_not_tell_anothers_group_from_an_unserved_one,
);

async fn a_group_whose_tags_were_never_read_is_unavailable(provider: Provider) {
    let (setup, ids) = prepare_clusters(provider, "").await;
    setup.sim.fail("*", Fault::Unavailable);
    let Clusters { app, blue, green, .. } = Clusters::of(setup.start().await, provider, ids);
    let own = as_client(&blue, "tagged");
    let others = [own.api.get("node-groups"), own.owner_of(&blue.members()[0]), own.put("/registration", json!({}))];
    for request in every_request(&own, provider).into_iter().chain(others) {
        request.await.problem(503, "cloud-unavailable");
    }
    assert_eq!(own.api.get(format!("/node-group?cloud={}&id={}", provider.name(), blue.id)).await.status, 503);
    as_client(&blue, "named").get("").await.problem(503, "cloud-unavailable");
    as_client(&green, "named").get("").await.problem(404, "not-found");

    app.sim.heal();
    // A failure is shared for a moment.
    app.advance(10);
    own.increase(1).await.ok();
    as_client(&green, "tagged").increase(1).await.problem(404, "not-found");
    assert_eq!([blue.desired(), green.desired()], [3, 2]);
}

/// Runs `statement` on the database in between.
async fn restart_into_an_outage(provider: Provider, statement: &'static str) -> Clusters {
    let Clusters { app, blue, green, unserved } = Clusters::start(provider).await;
    let setup = app.stop().await;
    sqlx::query(statement).execute(&mut database(&setup).await).await.unwrap();
    setup.sim.fail("*", Fault::Unavailable);
    Clusters::of(setup.start().await, provider, [blue.id, green.id, unserved.id])
}

async fn after_a_restart_into_an_outage_the_stored_tags_decide(provider: Provider) {
    let Clusters { app: _app, blue, green, .. } = restart_into_an_outage(provider, "SELECT 1").await;
    for client in LIMITED {
        let own = as_client(&blue, client);
        assert!(own.get("").await.is_stale());
        assert_eq!(listed(own.api.get("node-groups"), "id").await, [blue.id.as_str()]);
        assert_eq!(own.owner_of(&blue.members()[0]).await.ok()["id"], blue.id);
        as_client(&green, client).get("").await.problem(404, "not-found");
    }
}

async fn a_group_that_was_stored_without_its_tags_is_unavailable(provider: Provider) {
    let without_tags = "UPDATE node_groups SET state = json_remove(state, '$.tags')";
    let Clusters { app, blue, .. } = restart_into_an_outage(provider, without_tags).await;
    let own = as_client(&blue, "tagged");
    for request in [own.get(""), own.api.get("node-groups"), own.owner_of(&blue.members()[0]), own.increase(1)] {
        request.await.problem(503, "cloud-unavailable");
    }
    app.sim.heal();
    // A failure is shared for a moment.
    app.advance(10);
    own.get("").await.ok();
}

async fn a_failing_discovery_does_not_tell_anothers_group_from_an_unserved_one(provider: Provider) {
    let (setup, ids) = prepare_clusters(provider, "discover_tags = { cluster = \"*\" }").await;
    let Clusters { app, green, unserved, .. } = Clusters::of(setup.start().await, provider, ids).at_rest().await;
    app.sim.fail("*", Fault::Unavailable);
    green.api.delete("cache").await.expect(204);
    let statuses = async |group: Group| [group.get("").await.status, group.increase(1).await.status];
    for group in [&green, &unserved] {
        assert_eq!(statuses(as_client(group, "tagged")).await, [503; 2]);
        assert_eq!(statuses(as_client(group, "named")).await, [404; 2]);
    }
}

#[tokio::test]
async fn a_group_that_can_never_be_read_spoils_no_listing() {
    let (setup, ids) = prepare_clusters(Provider::Oci, "").await;
    setup.sim.groups().update(&ids[1], |spec| spec.malformed = true);
    let Clusters { app: _app, blue, .. } = Clusters::of(setup.start().await, Provider::Oci, ids);
    for client in LIMITED {
        assert_eq!(listed(blue.api.as_client(client).get("node-groups"), "id").await, [blue.id.as_str()]);
    }
}
