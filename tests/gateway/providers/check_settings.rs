//! `fleetgate check` fails, by name, each thing in the settings that would not work.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::{check, save, with_cloud};
use crate::harness::Setup;

/// The lines with a verdict that fails the check, without their indentation.
async fn failures(setup: &Setup) -> Vec<String> {
    let (passed, output) = check(setup).await;
    let is_failure = |line: &&str| line.starts_with("FAILED") || line.starts_with("MISSING");
    let failures: Vec<_> = output.lines().map(str::trim).filter(is_failure).map(String::from).collect();
    assert_eq!(passed, failures.is_empty(), "{output}");
    failures
}

#[track_caller]
fn assert_each_contains(failures: &[String], expected: &[&str]) {
    let each_contains = failures.iter().zip(expected).all(|(failure, text)| failure.contains(text));
    assert!(failures.len() == expected.len() && each_contains, "expected {expected:?} in {failures:#?}");
}

#[tokio::test]
async fn a_database_that_could_not_be_opened_fails() {
    let setup = Setup::new().await.aws("");
    save(&setup, "notes.txt", "not a database");
    for (database, cause) in [
        ("absent/fleetgate.db", "FAILED   cannot open the database absent/fleetgate.db"),
        ("notes.txt/fleetgate.db", "FAILED   cannot read the database notes.txt/fleetgate.db"),
        ("notes.txt", "FAILED   notes.txt is not a fleetgate database"),
    ] {
        let output = setup.command("check").env("FLEETGATE_DATABASE", database).output().await.unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(!output.status.success() && report.contains(cause), "{report}");
        assert!(report.contains("ok       ec2:DescribeInstances"), "{report}");
    }
    assert!(!setup.folder.path().join("absent").exists());
}

#[tokio::test]
async fn the_database_of_a_running_gateway_passes() {
    let app = Setup::new().await.aws("").start().await;
    assert_each_contains(&failures(&app.setup).await, &[]);
}

#[tokio::test]
async fn the_database_of_a_newer_version_fails() {
    let setup = Setup::new().await.aws("").start().await.stop().await;
    let mut connection = SqliteConnectOptions::new().filename(setup.database()).connect().await.unwrap();
    sqlx::query("UPDATE _sqlx_migrations SET version = version + 9000").execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    assert_each_contains(&failures(&setup).await, &["was written by a newer version"]);
}

#[tokio::test]
async fn each_group_that_the_cloud_does_not_have_fails() {
    let too_long = "x".repeat(256);
    for (provider, absent, malformed) in [
        (Provider::Aws, "wrokers", too_long.as_str()),
        (Provider::Tencent, "asg-00000000", "workers"),
        (Provider::Oci, "ocid1.nodepool.oc1.iad.absent", "workers"),
    ] {
        let setup = Setup::new().await;
        let id = setup.sim.groups().create(provider, GroupSpec::sized(1));
        let lines = format!("node_groups = [{{ id = {id:?} }}, {{ id = {absent:?} }}, {{ id = {malformed:?} }}]");
        let setup = with_cloud(setup, provider, &lines);
        assert_each_contains(&failures(&setup).await, &[&malformed[..7], &format!("node group {absent:?}")]);
        assert_eq!(setup.sim.calls(provider.read_action()), if provider == Provider::Oci { 3 } else { 2 });
    }
}

#[tokio::test]
async fn the_pool_that_stands_in_for_a_permission_is_named_when_it_fails() {
    let setup =
        with_cloud(Setup::new().await, Provider::Oci, "node_groups = [{ id = \"ocid1.nodepool.oc1.iad.typo\" }]");
    assert_each_contains(&failures(&setup).await, &["ocid1.nodepool.oc1.iad.typo"]);
}

#[tokio::test]
async fn each_forwarded_action_that_is_denied_or_unknown_fails() {
    let actions = "ec2_actions = [\"DescribeImages\", \"DescribeSubnets\", \"DescribeVpc\", \"DescribeVpcs\"]";
    let setup = Setup::new().await.aws(actions);
    setup.sim.fail("DescribeSubnets", Fault::Denied);
    let expected = ["MISSING  ec2:DescribeSubnets: Unauthorized", "FAILED   ec2:DescribeVpc: InvalidAction"];
    assert_each_contains(&failures(&setup).await, &expected);
    assert_eq!(setup.sim.calls("DescribeImages"), 1);
    assert_eq!(setup.sim.log("DescribeVpcs")[0].params.get("DryRun"), Some("true"));
}

#[tokio::test]
async fn an_action_that_takes_no_dry_run_is_neither_passed_nor_failed() {
    let setup = Setup::new().await.aws("ec2_actions = [\"DescribeHosts\"]");
    setup.sim.fail("DescribeHosts", Fault::code(400, "UnknownParameter", "The parameter DryRun is not recognized"));
    let (passed, output) = check(&setup).await;
    assert!(passed && output.contains("unknown  ec2:DescribeHosts: UnknownParameter"), "{output}");
}
