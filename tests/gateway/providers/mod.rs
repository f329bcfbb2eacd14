//! What is particular to Tencent Cloud and OCI. The behaviour that all providers share is in `node_groups`.

mod check;
mod credentials;
mod fixture;
mod identity;
mod oci_reads;
mod oci_writes;
mod races;
mod replies;
mod switches;
mod tencent_reads;
mod tencent_writes;

use fleetgate::sim::Provider;

use crate::harness::Setup;

/// Adds a cloud that is named after its provider and has credentials that the simulator accepts.
fn with_cloud(setup: Setup, provider: Provider, lines: &str) -> Setup {
    let folder = setup.folder.path();
    let credentials = match provider {
        Provider::Aws => String::new(),
        Provider::Tencent => format!("credentials_file = {:?}", setup.sim.write_tencent_credentials(folder).unwrap()),
        Provider::Oci => format!("config_file = {:?}", setup.sim.write_oci_config(folder).unwrap()),
    };
    let (name, region) = (provider.name(), provider.region());
    setup.cloud(name, &format!("provider = {name:?}\nregion = {region:?}\n{credentials}\n{lines}"))
}

/// Whether `fleetgate check` passed, and all that it printed.
async fn check(setup: &Setup) -> (bool, String) {
    let output = setup.command("check").output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
