//! The gateway knows the region and the account that each cloud resolved to.

use fleetgate::sim::{Fault, OCI_USER, Provider};

use super::{check, with_cloud};
use crate::harness::Setup;

const ACCOUNT: &str = "210987654321";

#[tokio::test]
async fn check_prints_the_region_account_and_principal() {
    let role = "role_arn = \"arn:aws:iam::555555555555:role/path/reader\"";
    for (provider, lines, account, principal) in [
        (Provider::Aws, "", ACCOUNT, "arn:aws:iam::210987654321:user/simulated"),
        (Provider::Aws, role, "555555555555", "arn:aws:sts::555555555555:assumed-role/reader/fleetgate"),
        (Provider::Tencent, "", ACCOUNT, "qcs::cam:210987654321:uin/100000000002"),
        (Provider::Oci, "", "ocid1.tenancy.oc1..210987654321", OCI_USER),
    ] {
        let setup = Setup::new().await;
        setup.sim.set_account(ACCOUNT);
        let setup = with_cloud(setup, provider, lines);
        let (passed, output) = check(&setup).await;
        let expected = format!("  Region {}, account {account}, as {principal}\n", provider.region());
        assert!(passed && output.contains(&expected), "{output}");
        assert_eq!(setup.sim.calls("GetCallerIdentity"), usize::from(provider != Provider::Oci));
    }
}

#[tokio::test]
async fn an_account_that_cannot_be_learnt_is_unknown_and_fails_no_check() {
    for (provider, fault, cause, calls) in [
        (Provider::Tencent, Fault::Denied, "the cloud does not tell these keys", 1),
        (Provider::Tencent, Fault::Garbled, "the cloud's reply could not be read", 2),
        (Provider::Aws, Fault::Truncated, "the cloud's reply could not be read", 2),
        (Provider::Aws, Fault::Unavailable, "ServiceUnavailable", 2),
    ] {
        let setup = with_cloud(Setup::new().await, provider, "");
        setup.sim.fail("GetCallerIdentity", fault);
        let (passed, output) = check(&setup).await;
        assert!(passed && output.contains(&format!("account unknown: {cause}")), "{output}");
        assert_eq!(setup.sim.calls("GetCallerIdentity"), calls);
    }
}

#[tokio::test]
async fn the_region_in_an_oci_config_file_is_shown_by_its_full_name() {
    for (written, region) in [("us-ashburn-1", "us-ashburn-1"), ("phx", "us-phoenix-1"), ("FRA", "eu-frankfurt-1")] {
        let setup = Setup::new().await;
        let file = setup.sim.write_oci_config(setup.folder.path()).unwrap();
        let config = std::fs::read_to_string(&file).unwrap();
        std::fs::write(&file, config.replace("us-ashburn-1", written)).unwrap();
        let app = setup.cloud("oci", &format!("provider = \"oci\"\nconfig_file = {file:?}")).start().await;
        assert_eq!(app.get("/v1/clouds").await.ok()["items"][0]["region"], region);
        assert_eq!(app.sim.total_calls(), 0);
    }
}
