//! What holds for the requests of every door: ids, the log, compression and CORS.

mod compression;
mod cors;
mod request_ids;
mod request_log;

use fleetgate::sim::{GroupSpec, Provider};

use crate::harness::Setup;

const INCREASE: &str = "node-groups/workers/increase";

/// The cloud `aws`, whose group `workers` has three nodes.
async fn with_workers() -> Setup {
    let setup = Setup::new().await;
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(3).named("workers").bounds(1, 10));
    setup.aws("allow_writes = true\nnode_groups = [{ id = \"workers\" }]")
}
