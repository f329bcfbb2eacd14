//! Deleting instances.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::future::join_all;

use super::super::fixture::{LAG_WINDOW, draining, stranger};
use super::{Autoscaler, DELETING, RUNNING, assert_refused, one, stalled};
use crate::harness::grpc::FAILED_PRECONDITION;

on_every_provider!(
    a_repeated_deletion_shrinks_once,
    a_deletion_whose_reply_was_lost_shrinks_once,
    deletions_that_wait_together_share_one_write,
    nodes_that_have_gone_do_not_stop_a_deletion,
    a_stranger_stops_the_whole_deletion,
    a_node_that_lowers_the_size_late_is_not_awaited_capacity,
);

async fn a_repeated_deletion_shrinks_once(provider: Provider) {
    let (app, blue, group) = one(provider, draining(3)).await;
    let named = [blue.ids(&group).await.remove(0)];
    for result in join_all((0..3).map(|_| blue.delete(&group, &named))).await {
        result.unwrap();
    }
    assert_eq!((blue.size(&group).await, group.desired(), group.writes()), (2, 2, 1));
    let states: Vec<_> = blue.instances(&group).await.iter().map(|instance| instance.state).collect();
    assert_eq!(states, [DELETING, RUNNING, RUNNING]);

    let app = app.restart().await;
    Autoscaler::connect(&app, "blue").await.delete(&group, &named).await.unwrap();
    assert_eq!((group.desired(), group.writes()), (2, 1));
}

async fn a_deletion_whose_reply_was_lost_shrinks_once(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(3)).await;
    let named = [blue.ids(&group).await.remove(0)];
    app.sim.groups().freeze_reads(&group.id);
    app.sim.fail_next(provider.remove_action(), 1, Fault::DropReply);
    assert_refused(blue.delete(&group, &named).await, 2, "may have taken effect");
    blue.delete(&group, &named).await.unwrap_err();
    app.sim.groups().thaw_reads(&group.id);
    blue.delete(&group, &named).await.unwrap();
    assert_eq!((blue.size(&group).await, group.desired(), group.writes()), (2, 2, 1));
}

async fn deletions_that_wait_together_share_one_write(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(12)).await;
    let ids = blue.ids(&group).await;
    let first = app.sim.hold_next(provider.remove_action());
    let deletions = join_all(ids[..10].chunks(1).map(|id| blue.delete(&group, id)));
    let release = async {
        first.arrived().await;
        // Calls on one connection arrive in order, so all ten are waiting once this is answered.
        blue.size(&group).await;
        first.release();
    };
    let (results, ()) = tokio::join!(deletions, release);
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    assert_eq!((blue.size(&group).await, group.desired(), group.victims()), (2, 2, 0));
    assert_eq!(app.sim.groups().removals(&group.id).len(), 10);
    assert!(group.operations().await.len() <= 2);
}

#[tokio::test]
async fn a_shared_write_that_the_minimum_refuses_is_tried_one_by_one() {
    let (_app, blue, group) = one(Provider::Aws, GroupSpec::sized(6).bounds(2, 9)).await;
    let ids = blue.ids(&group).await;
    let results = join_all(ids.chunks(1).map(|id| blue.delete(&group, id))).await;
    assert_eq!((results.iter().flatten().count(), group.desired(), group.writes()), (4, 2, 4));
}

async fn nodes_that_have_gone_do_not_stop_a_deletion(provider: Provider) {
    let (app, blue, group) = stalled(provider, 4).await;
    let members = group.members();
    let mut named = Vec::new();
    for member in &members[..3] {
        named.push(blue.id_of(&group, member).await);
    }
    // The gateway sees the first go, and not the second.
    app.sim.groups().terminate(&group.id, &members[0]);
    group.refresh().await.ok();
    app.sim.groups().terminate(&group.id, &members[1]);
    blue.delete(&group, &named).await.unwrap();
    assert_eq!((group.members(), group.desired(), group.writes()), (vec![members[3].clone()], 3, 1));
}

async fn a_stranger_stops_the_whole_deletion(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(2)).await;
    let member = blue.ids(&group).await.remove(0);
    for other in [stranger(provider, 1), String::new(), "fleetgate://another/00000000000000ff".into()] {
        assert_refused(
            blue.delete(&group, &[member.clone(), other]).await,
            FAILED_PRECONDITION,
            "is not in node group",
        );
    }
    assert_eq!(app.sim.total_calls(), 0);
}

async fn a_node_that_lowers_the_size_late_is_not_awaited_capacity(provider: Provider) {
    let (app, blue, group) = one(provider, draining(3)).await;
    app.sim.groups().configure(|switches| switches.late_decrement = true);
    blue.delete(&group, &blue.ids(&group).await[..1]).await.unwrap();
    app.advance(LAG_WINDOW + 1);
    group.refresh().await.ok();
    app.advance(60);
    assert_eq!((group.desired(), blue.size(&group).await), (3, 2));
    assert_eq!(blue.placeholders(&group).await, [""; 0]);
    blue.decrease(&group, -1).await.unwrap();
    assert_eq!((group.writes(), group.victims()), (1, 0));
}
