//! `fleetgate check` names each missing permission, changes nothing, and agrees with the documented policies.

use std::collections::BTreeSet;

use fleetgate::sim::{Fault, GroupSpec, OCI_COMPARTMENT, Provider};
use serde_json::Value;

use super::{check, with_cloud};
use crate::harness::Setup;

async fn with_a_group(provider: Provider) -> (Setup, String) {
    let setup = Setup::new().await;
    let id = setup.sim.groups().create(provider, GroupSpec::sized(2));
    let extra = match provider {
        Provider::Aws => "proxy = {}".into(),
        Provider::Tencent => String::new(),
        Provider::Oci => format!("compartment_id = {OCI_COMPARTMENT:?}"),
    };
    let lines = format!("allow_writes = true\nnode_groups = [{{ id = {id:?} }}]\n{extra}");
    (with_cloud(setup, provider, &lines), id)
}

/// The permissions that got this verdict.
fn marked<'a>(output: &'a str, verdict: &str) -> BTreeSet<&'a str> {
    let lines = output.lines().filter_map(|line| line.trim().strip_prefix(verdict));
    lines.map(|line| line.trim().split(": ").next().unwrap()).collect()
}

fn documented(provider: Provider) -> BTreeSet<String> {
    let file = format!("{}/docs/iam/{}-read.json", env!("CARGO_MANIFEST_DIR"), provider.name());
    let policy: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let texts = |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap() };
    let actions = |statements: &Value, key: &str| {
        statements.as_array().unwrap().iter().flat_map(|statement| texts(&statement[key])).collect()
    };
    let grant = |rule: &String| rule.split_once(" to ").unwrap().1.split_once(" in ").unwrap().0.to_owned();
    match provider {
        Provider::Aws => actions(&policy["Statement"], "Action"),
        Provider::Tencent => actions(&policy["statement"], "action"),
        Provider::Oci => texts(&policy).iter().map(grant).collect(),
    }
}

#[tokio::test]
async fn one_read_proves_each_permission_of_the_documented_policy() {
    for provider in Provider::ALL {
        let (setup, id) = with_a_group(provider).await;
        let (passed, output) = check(&setup).await;
        assert!(passed, "{output}");
        let mut proven: BTreeSet<_> = marked(&output, "ok").into_iter().map(String::from).collect();
        // The group in the settings is read too. Tencent lists its instances and their zones separately.
        let group_reads = if provider == Provider::Tencent { 3 } else { 1 };
        assert_eq!(setup.sim.total_calls(), proven.len() + group_reads, "{output}");
        if provider == Provider::Oci {
            // `read` includes `inspect`.
            assert!(proven.remove("inspect cluster-node-pools"));
        }
        assert_eq!(proven, documented(provider));
        assert_eq!(setup.sim.groups().writes(&id), []);
    }
}

#[tokio::test]
async fn exactly_the_missing_permission_is_named() {
    for (provider, action, permission) in [
        (Provider::Aws, "DescribeScalingActivities", "autoscaling:DescribeScalingActivities"),
        (Provider::Tencent, "DescribeAutoScalingInstances", "as:DescribeAutoScalingInstances"),
        (Provider::Tencent, "DescribeZones", "cvm:DescribeZones"),
        (Provider::Oci, "ListNodePools", "inspect cluster-node-pools"),
        (Provider::Oci, "GetNodePool", "read cluster-node-pools"),
        (Provider::Oci, "ListShapes", "inspect instances"),
    ] {
        let (setup, _) = with_a_group(provider).await;
        setup.sim.fail(action, Fault::Denied);
        let (passed, output) = check(&setup).await;
        assert_eq!((passed, marked(&output, "MISSING")), (false, [permission].into()), "{output}");
        assert_eq!(setup.sim.calls(action), 1);
    }
}

#[tokio::test]
async fn a_missing_read_fails_only_if_the_first_release_or_the_settings_ask_for_it() {
    for (action, lines, is_required) in [
        ("DescribeVolumes", "", false),
        ("DescribeVolumes", "ec2_actions = ['defaults', 'DescribeVolumes']", true),
        ("DescribeVpcs", "", true),
    ] {
        let setup = with_cloud(Setup::new().await, Provider::Aws, lines);
        setup.sim.fail(action, Fault::Denied);
        let (passed, output) = check(&setup).await;
        let verdict = if is_required { "MISSING" } else { "warning" };
        assert_eq!(passed, !is_required, "{output}");
        assert!(output.contains(&format!("{verdict}  ec2:{action}")), "{output}");
    }
}

#[tokio::test]
async fn a_cloud_that_is_down_or_talks_nonsense_proves_nothing() {
    for provider in [Provider::Tencent, Provider::Oci] {
        for fault in [Fault::Unavailable, Fault::Garbled] {
            let (setup, _) = with_a_group(provider).await;
            setup.sim.fail("*", fault);
            let (passed, output) = check(&setup).await;
            assert!(!passed && marked(&output, "ok").is_empty() && marked(&output, "MISSING").is_empty(), "{output}");
            assert_eq!(setup.sim.total_calls(), 2 * marked(&output, "FAILED").len());
        }
    }
}

#[tokio::test]
async fn a_tencent_region_that_does_not_exist_is_no_pass() {
    let (setup, _) = with_a_group(Provider::Tencent).await;
    setup.sim.fail("*", Fault::code(200, "InvalidParameterValue", "The value of `X-TC-Region` is not valid."));
    let (passed, output) = check(&setup).await;
    assert_eq!((passed, marked(&output, "FAILED").len(), setup.sim.total_calls()), (false, 7, 7), "{output}");
}

#[tokio::test]
async fn with_nothing_to_ask_about_oci_still_tries_the_key() {
    let setup = with_cloud(Setup::new().await, Provider::Oci, "");
    let (passed, output) = check(&setup).await;
    assert_eq!((passed, marked(&output, "ok")), (true, ["authentication"].into()), "{output}");
    setup.sim.fail("*", Fault::code(401, "NotAuthenticated", "The signature is wrong."));
    let (passed, output) = check(&setup).await;
    assert_eq!((passed, marked(&output, "MISSING")), (false, ["authentication"].into()), "{output}");
    assert_eq!(setup.sim.total_calls(), 2);
}

#[tokio::test]
async fn the_settings_in_the_manual_pass() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/clouds.md")).unwrap();
    let examples = manual.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut setup = Setup::new().await;
    let home = setup.folder.path();
    let files = [setup.sim.write_tencent_credentials(home).unwrap(), setup.sim.write_oci_config(home).unwrap()];
    for (file, place) in files.iter().zip([".tencentcloud/credentials", ".oci/config"].map(|it| home.join(it))) {
        std::fs::create_dir(place.parent().unwrap()).unwrap();
        std::fs::rename(file, place).unwrap();
    }
    let pool = setup.sim.groups().create(Provider::Oci, GroupSpec::sized(1));
    let group = setup.sim.groups().create(Provider::Tencent, GroupSpec::sized(1));
    for example in examples {
        let example = example.replace("ocid1.nodepool.oc1.iad.aaaa", &pool).replace("asg-1a2b3c4d", &group);
        setup.settings += &format!("{example}endpoint = {:?}\n", setup.sim.endpoint());
    }
    let (passed, output) = check(&setup).await;
    assert!(passed && ["(aws)", "(tencent)", "(oci)"].iter().all(|cloud| output.contains(cloud)), "{output}");
}
