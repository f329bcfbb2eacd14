//! Connecting to each cloud, and what is particular to Tencent Cloud and OCI. Shared behaviour is in `node_groups`.

mod aws_accounts;
mod aws_files;
mod aws_home;
mod aws_renewal;
mod aws_sources;
mod call_spans;
mod certificates;
mod check;
mod check_autoscalers;
mod check_settings;
mod credentials;
mod fixture;
mod identity;
mod oci_reads;
mod oci_writes;
mod oversized;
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
    let name = provider.name();
    let region = provider.region();
    setup.cloud(name, &format!("provider = {name:?}\nregion = {region:?}\n{credentials}\n{lines}"))
}

/// Writes a file below the setup's folder, which is the home folder of the real binary.
fn save(setup: &Setup, path: &str, contents: impl AsRef<[u8]>) {
    let path = setup.folder.path().join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

/// Whether `fleetgate check` passed, and all that it printed.
async fn check(setup: &Setup) -> (bool, String) {
    let output = setup.command("check").output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
