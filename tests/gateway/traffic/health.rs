//! The overview's figures speak of clients only where clients are the cause.

use fleetgate::sim::{Fault, ReservationSpec};
use serde_json::json;

use super::*;
use crate::harness::{Setup, eventually};

const RESERVATIONS: &str = "DescribeCapacityReservations";

async fn summary(api: &Api) -> Value {
    api.get("/v1/stats").await.ok()["health"]["summary"].clone()
}

#[tokio::test]
async fn a_throttle_names_the_client_behind_that_action_and_not_the_busiest() {
    let app = Setup::new().await.aws("").client("agents", "").client("launcher", "").start().await;
    let agents = app.as_client("agents");
    agents.post("instances/search", json!({ "ids": app.sim.ec2().seed(50) })).await.ok();
    app.sim.fail_next(RESERVATIONS, 1, Fault::Throttle);
    app.as_client("launcher").get("reservations").await.ok();
    assert_eq!(
        summary(&agents).await,
        format!("aws is throttling {RESERVATIONS}, with most of those calls from launcher.")
    );
}

#[tokio::test]
async fn throttled_lookups_name_the_client_with_most_batches_and_not_with_most_ids() {
    let app = Setup::new().await.aws("").client("bulk", "").client("serial", "").start().await;
    let ids = app.sim.ec2().seed(50);
    app.as_client("bulk").post("instances/search", json!({ "ids": &ids[2..] })).await.ok();
    app.sim.fail_next(DESCRIBE, 1, Fault::Throttle);
    for id in &ids[..2] {
        app.as_client("serial").get(format!("instances/{id}")).await.ok();
    }
    let summary = summary(&app.as_client("bulk")).await;
    assert_eq!(summary, "aws is throttling DescribeInstances, with most of those calls from serial.");
    assert_eq!(app.sim.total_calls(), 4);
}

#[tokio::test]
async fn background_work_is_no_clients_throttle_and_no_cache_read() {
    let setup = Setup::new().await.aws("refresh = \"10m\"").client("agents", "role = \"write\"");
    setup.sim.ec2().add_reservation(ReservationSpec::sized(4, 4));
    let app = setup.start().await;
    let agents = app.as_client("agents");
    agents.get("reservations").await.ok();
    let reads = async || {
        let caches = agents.get("/v1/stats").await.ok()["clouds"][0]["caches"].clone();
        let counts = caches
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| ["hit", "joined", "stale", "miss"].map(|kind| it[kind].as_u64()));
        counts.map(Option::unwrap).sum::<u64>()
    };
    assert_eq!(reads().await, 1);

    app.sim.fail_next(RESERVATIONS, 1, Fault::Throttle);
    app.advance(600);
    agents.get(format!("instances/{}", app.sim.ec2().seed(1)[0])).await.ok();
    let is_synced = |stats: &Value| stats["totals"]["cloud_calls"] == 4;
    eventually(async || agents.get("/v1/stats").await.ok(), is_synced).await;
    let expected = format!("aws is throttling {RESERVATIONS}.");
    eventually(async || summary(&agents).await, |summary| *summary == expected).await;
    assert_eq!((reads().await, app.sim.calls(RESERVATIONS)), (2, 3));
}
