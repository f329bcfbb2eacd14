//! The proxy on replicas.

use super::{RUN, Tool, prepare};
use crate::harness::{SHORT_LEASE, eventually};

#[tokio::test]
async fn a_standby_keeps_what_the_tool_signed() {
    let app = prepare("").await.start_behind_standby().await;
    let tool = Tool::new(&app, "tool");
    let id = tool.launch().await;
    assert_eq!((tool.describe(&id).await.first("instanceId"), app.sim.calls("RunInstances")), (id, 1));
    Tool::new(&app, "reader").call(RUN).await.assert_error(403, "UnauthorizedOperation", "role");
}

#[tokio::test]
async fn when_the_active_replica_is_killed_a_read_is_repeated_and_a_write_is_not() {
    let setup = prepare("").await.setting(SHORT_LEASE).on_postgres().await;
    let [active, standby] = [setup.replica().await, setup.replica().await];
    let tool = Tool::new(&standby, "tool");
    let gates = ["RunInstances", "DescribeSubnets"].map(|action| setup.sim.hold_next(action));
    let kill = async {
        for gate in &gates {
            gate.arrived().await;
        }
        active.process.kill().await;
    };
    let (write, _, ()) = tokio::join!(tool.call(RUN), tool.ok("DescribeSubnets"), kill);
    write.assert_error(400, "OutcomeUnknown", "may have taken effect");
    assert_eq!(["RunInstances", "DescribeSubnets"].map(|action| setup.sim.calls(action)), [1, 2]);
}

#[tokio::test]
async fn a_write_whose_lease_passes_while_it_waits_for_the_budget_is_not_sent() {
    let setup = prepare("budget = { rate = 0.125, burst = 1 }\ntimeout = \"60s\"").await;
    let setup = setup.setting(SHORT_LEASE).on_postgres().await;
    let active = setup.replica().await;
    let tool = Tool::new(&active, "tool");
    tool.launch().await;
    let cut_once_it_is_saved = async {
        let mut database = setup.postgres.as_ref().unwrap().connect().await;
        let count = "SELECT count(*) FROM proxied_writes";
        let saved = async || sqlx::query_scalar::<_, i64>(count).fetch_one(&mut database).await.unwrap();
        eventually(saved, |saved| *saved == 2).await;
        // The reply to its commit has passed the wire once a later one has.
        active.as_client("admin").get("/v1/operations").await.ok();
        active.wire.cut();
    };
    let (write, ()) = tokio::join!(tool.call(RUN), cut_once_it_is_saved);
    write.assert_error(503, "Unavailable", "lease was not renewed");
    assert_eq!(setup.sim.calls("RunInstances"), 1);
}
