//! `fleetgate check` says what each autoscaler would get.

use fleetgate::sim::{Fault, GroupSpec, OCI_COMPARTMENT, Provider};
use serde_json::json;
use tokio::net::TcpListener;

use super::certificates::{Certificate, pem};
use super::{check, save, with_cloud};
use crate::harness::Setup;

const DISCOVERS: &str = "allow_writes = true\ndiscover_tags = { served = \"*\" }";
const OPTIONS: &str = "k8s.io/cluster-autoscaler/node-template/autoscaling-options";

fn with_autoscaler(mut setup: Setup, name: &str, cloud: &str, lines: &str) -> Setup {
    setup.settings += &format!("[autoscalers.{name}]\ncloud = {cloud:?}\nlisten = \"127.0.0.1:0\"\n{lines}\n");
    setup
}

fn served(name: &str) -> GroupSpec {
    GroupSpec::sized(1).named(name).tag("served", "yes")
}

/// What was printed under the autoscaler's heading.
#[track_caller]
fn section<'a>(output: &'a str, name: &str) -> &'a str {
    let (_, rest) = output.split_once(&format!("\nAutoscaler {name} (")).unwrap_or_else(|| panic!("{output}"));
    rest.split("\n\n").next().unwrap()
}

#[tokio::test]
async fn it_counts_the_matching_groups_and_neither_writes_nor_binds_the_port() {
    for provider in Provider::ALL {
        let setup = Setup::new().await;
        let groups = setup.sim.groups();
        let named = groups.create(provider, GroupSpec::sized(1).tag("cluster", "blue"));
        groups.create(provider, served("discovered").tag("cluster", "blue"));
        groups.create(provider, served("green").tag("cluster", "green"));
        groups.create(provider, GroupSpec::sized(1).named("unserved").tag("cluster", "blue"));
        let mut lines = format!("{DISCOVERS}\nnode_groups = [{{ id = {named:?} }}]");
        if provider == Provider::Oci {
            lines += &format!("\ncompartment_id = {OCI_COMPARTMENT:?}");
        }
        let setup = with_cloud(setup, provider, &lines);
        let mut setup = with_autoscaler(setup, "blue", provider.name(), "tags = { cluster = \"blue\" }");
        let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
        setup.settings = setup.settings.replace("\"127.0.0.1:0\"", &format!("\"{}\"", taken.local_addr().unwrap()));

        let (passed, output) = check(&setup).await;
        let blue = section(&output, "blue");
        assert!(passed && blue.contains("matches 2 of the 3 node groups") && !blue.contains("warning"), "{output}");
        assert_eq!(blue.contains("`provider_id_prefix`"), provider == Provider::Oci, "{output}");
        assert_eq!(setup.sim.calls(provider.resize_action()) + setup.sim.calls(provider.remove_action()), 0);
        assert!(!setup.database().exists());
    }
}

#[tokio::test]
async fn what_would_hamper_an_autoscaler_is_a_warning() {
    let setup = Setup::new().await.aws("discover_tags = { served = \"*\" }");
    let listed_types = vec![("m5.large".to_owned(), Some(1)), ("m5.4xlarge".to_owned(), Some(8))];
    for spec in [
        GroupSpec { listed_types, ..served("mixed") },
        served("both"),
        served("costly").tag(&format!("{OPTIONS}/scaledownunneededtime"), "5m"),
        served("typo").tag(&format!("{OPTIONS}/scaledownunneededtime"), "soon"),
    ] {
        setup.sim.groups().create(Provider::Aws, spec);
    }
    let setup = with_autoscaler(setup, "blue", "aws", "");
    let setup = with_autoscaler(setup, "green", "aws", "node_groups = [\"both\"]");
    let (passed, output) = check(&with_autoscaler(setup, "red", "aws", "tags = { cluster = \"red\" }")).await;
    assert!(passed, "{output}");
    for (name, warning) in [
        ("blue", "node group \"mixed\": it would be left out: its instance types have different weights (1 and 8)"),
        ("blue", "node group \"both\": it also belongs to green"),
        ("blue", "node group \"costly\": its tags set autoscaling options"),
        ("blue", "node group \"typo\": the tag"),
        ("blue", "its cloud has no `allow_writes`"),
        ("green", "node group \"both\": it also belongs to blue"),
        ("red", "no node group matches"),
    ] {
        assert!(section(&output, name).contains(&format!("warning  {warning}")), "{warning} in {output}");
    }
    assert_eq!(output.matches("warning  ").count(), 9, "{output}");
}

#[tokio::test]
async fn an_id_that_is_not_served_fails_unless_it_may_be_registered() {
    let setup = Setup::new().await.aws(DISCOVERS);
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(1).named("workers"));
    let setup = with_autoscaler(setup, "blue", "aws", "node_groups = [\"workers\"]");
    let (passed, output) = check(&setup).await;
    assert!(!passed && output.contains("FAILED   node group \"workers\": its cloud does not serve it"), "{output}");

    let app = setup.start().await;
    app.put("node-groups/workers/registration", json!({})).await.expect(201);
    let (passed, output) = check(&app.setup).await;
    assert!(passed && output.contains("unknown  node group \"workers\""), "{output}");
}

#[tokio::test]
async fn groups_that_cannot_be_listed_are_not_called_missing() {
    let setup = with_autoscaler(Setup::new().await.aws(DISCOVERS), "blue", "aws", "node_groups = [\"workers\"]");
    setup.sim.fail("DescribeAutoScalingGroups", Fault::Denied);
    let (passed, output) = check(&setup).await;
    let blue = section(&output, "blue");
    assert!(!passed && blue.contains("checked once") && !blue.contains("FAILED"), "{output}");
}

#[tokio::test]
async fn its_tls_files_must_be_usable_and_valid_today() {
    let good = Certificate::valid(2020, 2049);
    let expired = Certificate::valid(2020, 2021);
    for (certificate, key, authority, verdict) in [
        (&good, &good, good.pem(), "ok       its certificate"),
        (&good, &expired, good.pem(), "FAILED   cert.pem and key.pem cannot be used together"),
        (&expired, &expired, good.pem(), "FAILED   cert.pem: certificate 1 expired"),
        (&good, &good, pem("CERTIFICATE", b"nonsense"), "FAILED   ca.pem cannot be used as an authority"),
        (&good, &good, expired.pem(), "warning  ca.pem: certificate 1 expired"),
    ] {
        let tls = "tls = { cert_file = \"cert.pem\", key_file = \"key.pem\", client_ca_file = \"ca.pem\" }";
        let setup = with_autoscaler(Setup::new().await.aws(""), "blue", "aws", tls);
        save(&setup, "cert.pem", certificate.pem());
        save(&setup, "key.pem", pem("PRIVATE KEY", &key.key));
        save(&setup, "ca.pem", authority);
        let (passed, output) = check(&setup).await;
        assert!(section(&output, "blue").contains(verdict), "{verdict} in {output}");
        assert_eq!(passed, !verdict.starts_with("FAILED"), "{output}");
    }
}
