//! An autoscaler that is connected to a standby.

use fleetgate::sim::{GroupSpec, Launches, Provider};

use super::{Autoscaler, assert_refused, with_autoscaler};
use crate::harness::eventually;
use crate::node_groups::fixture::{Group, prepare};

#[tokio::test]
async fn it_stays_itself_and_keeps_its_connection_and_placeholders_through_a_handover() {
    let stalled = GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(2) };
    let (setup, ids) = prepare(Provider::Aws, [stalled, GroupSpec::sized(1)], "").await;
    let own = format!("node_groups = [{:?}]", ids[0]);
    let mut app = with_autoscaler(setup, "blue", Provider::Aws, &own).start_behind_standby().await;
    let [group, foreign] = ids.map(|id| Group::new(&app, &app.sim, Provider::Aws, &id));
    let blue = Autoscaler::connect(&app, "blue").await;
    eventually(async || blue.group_ids().await, |ids| *ids == [group.id.clone()]).await;
    blue.increase(&group, 2).await.unwrap();
    assert_refused(blue.increase(&foreign, 1).await, 5, &foreign.id);
    assert_eq!(group.operations().await[0]["client"], "blue");
    app.advance(60);
    let placeholders = blue.placeholders(&group).await;

    let (_, size) = tokio::join!(app.stop_active_replica(), blue.size(&group));
    assert_eq!((size, placeholders.len(), blue.placeholders(&group).await), (4, 2, placeholders));
    blue.increase(&group, 1).await.unwrap();
    assert_eq!((group.desired(), group.writes()), (5, 2));
}
