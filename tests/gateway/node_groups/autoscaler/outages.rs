//! While the cloud is down.

use fleetgate::sim::{Fault, GroupSpec, Provider};

use super::super::fixture::{REFRESH, prepare};
use super::{Autoscaler, assert_refused, one, with_autoscaler};
use crate::harness::grpc::UNAVAILABLE;

on_every_provider!(groups_are_seen_in_an_outage_and_after_a_restart_into_it, a_gateway_that_has_read_nothing_says_so);

async fn groups_are_seen_in_an_outage_and_after_a_restart_into_it(provider: Provider) {
    let (app, blue, group) = one(provider, GroupSpec::sized(2)).await;
    let look = async |blue: &Autoscaler| {
        let instances = blue.instances(&group).await;
        let owner = blue.group_of(&instances[0].id).await;
        (blue.groups().await.unwrap(), blue.size(&group).await, instances, owner, blue.template(&group).await)
    };
    let before = look(&blue).await;
    app.sim.fail("*", Fault::Unavailable);
    app.advance(3 * REFRESH);
    assert_eq!(look(&blue).await, before);

    let app = app.restart().await;
    let blue = Autoscaler::connect(&app, "blue").await;
    assert_eq!(look(&blue).await, before);
    assert_eq!(blue.increase(&group, 1).await.unwrap_err().code, UNAVAILABLE);
    assert_eq!(group.writes(), 0);

    app.advance(24 * 3600);
    assert_eq!(blue.group_ids().await, [""; 0], "a day is too stale");
}

async fn a_gateway_that_has_read_nothing_says_so(provider: Provider) {
    let (setup, _) = prepare(provider, [GroupSpec::sized(2)], "").await;
    setup.sim.fail("*", Fault::Unavailable);
    let app = with_autoscaler(setup, "blue", provider, "").start().await;
    let blue = Autoscaler::connect(&app, "blue").await;
    assert_refused(blue.groups().await, UNAVAILABLE, "have not been read");
    assert_eq!(blue.group_of("anything").await, None);
}

#[tokio::test]
async fn tencent_provider_ids_survive_a_restart_without_the_list_of_zones() {
    let (app, blue, group) = one(Provider::Tencent, GroupSpec::sized(3)).await;
    let ids = blue.ids(&group).await;
    app.sim.fail("DescribeZones", Fault::Unavailable);
    let app = app.restart().await;
    let blue = Autoscaler::connect(&app, "blue").await;
    blue.increase(&group, 1).await.unwrap();
    group.at(&app).refresh().await.ok();
    assert_eq!(blue.group_ids().await, std::slice::from_ref(&group.id));
    let later = blue.ids(&group).await;
    assert!(later.len() == 4 && ids.iter().all(|id| later.contains(id)), "{later:?}");
}
