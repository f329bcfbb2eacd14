//! The labels and the capacity by which an autoscaler fits pods to a group that has no nodes.

use fleetgate::sim::{Fault, GroupSpec, LaunchSource, Provider};
use serde_json::{Value, json};

use super::fixture::{database, one};
use super::templates::{hinted, of_type, template_of};

const AWS: Provider = Provider::Aws;
const OS: &str = "kubernetes.io/os";
const ZONE: &str = "topology.kubernetes.io/zone";

fn labelled(key: &str, value: &str) -> GroupSpec {
    GroupSpec { labels: [(key.into(), value.into())].into(), ..GroupSpec::default() }
}

fn booting(script: &str) -> GroupSpec {
    GroupSpec { user_data: Some(script.into()), ..GroupSpec::default() }
}

fn gpus(template: &Value) -> Value {
    json!([template["capacity"]["nvidia.com/gpu"], template["capacity"]["amd.com/gpu"]])
}

#[tokio::test]
async fn aws_labels() {
    let spec = GroupSpec::default().tag("eks:nodegroup-name", "web").tag("weeks:old", "3").tag("eks:", "nameless");
    let expected = json!({
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/region": "us-east-1",
        "topology.kubernetes.io/zone": "us-east-1a",
        "topology.ebs.csi.aws.com/zone": "us-east-1a",
        "nodegroup-name": "web",
        "eks.amazonaws.com/nodegroup": "web",
    });
    assert_eq!(template_of(AWS, spec).await["labels"], expected);
}

#[tokio::test]
async fn tencent_labels() {
    let spec = labelled("team", "own").tag("tencentcloud:pool", "web").tag("tencentcloud:team", "other");
    let (_app, group) = one(Provider::Tencent, spec).await;
    let expected = json!({
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "S5.MEDIUM8",
        "beta.kubernetes.io/instance-type": "S5.MEDIUM8",
        "topology.kubernetes.io/region": "gz",
        "failure-domain.beta.kubernetes.io/region": "gz",
        "topology.kubernetes.io/zone": "100003",
        "failure-domain.beta.kubernetes.io/zone": "100003",
        "topology.com.tencent.cloud.csi.cbs/zone": "ap-guangzhou-3",
        "cloud.tencent.com/auto-scaling-group-id": group.id,
        "pool": "web",
        "team": "own",
    });
    assert_eq!(group.get("/template").await.ok()["labels"], expected);
}

#[tokio::test]
async fn oci_labels() {
    let in_domains = |names: &[&str]| GroupSpec {
        fault_domains: names.iter().map(|name| name.to_string()).collect(),
        ..of_type("VM.Standard.A1.Flex")
    };
    let mut expected = json!({
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64",
        "beta.kubernetes.io/arch": "arm64",
        "node.kubernetes.io/instance-type": "VM.Standard.A1.Flex",
        "beta.kubernetes.io/instance-type": "VM.Standard.A1.Flex",
        "topology.kubernetes.io/region": "iad",
        "failure-domain.beta.kubernetes.io/region": "iad",
        "topology.kubernetes.io/zone": "US-ASHBURN-AD-1",
        "failure-domain.beta.kubernetes.io/zone": "US-ASHBURN-AD-1",
    });
    for open in [&[][..], &["FAULT-DOMAIN-1", "FAULT-DOMAIN-2"]] {
        assert_eq!(template_of(Provider::Oci, in_domains(open)).await["labels"], expected);
    }
    expected["oci.oraclecloud.com/fault-domain"] = json!("FAULT-DOMAIN-2");
    assert_eq!(template_of(Provider::Oci, in_domains(&["FAULT-DOMAIN-2"])).await["labels"], expected);
}

async fn no_label_contradicts_the_groups_own(provider: Provider) {
    for spec in [labelled(OS, "windows"), labelled("beta.kubernetes.io/os", "windows"), booting("<powershell>\r\n")] {
        let labels = &template_of(provider, spec).await["labels"];
        assert_eq!(labels[OS], "windows");
        assert!(!labels.to_string().contains("linux"), "{labels}");
    }
    let template = template_of(provider, labelled(ZONE, "elsewhere")).await;
    let mut zones = template["labels"].as_object().unwrap().iter().filter(|(key, _)| key.ends_with("/zone"));
    assert!(zones.all(|(_, zone)| zone == "elsewhere"), "{template}");
}

async fn a_plain_group_has_110_pods_and_no_storage(provider: Provider) {
    let template = template_of(provider, GroupSpec::default()).await;
    assert_eq!(template["capacity"], json!({"cpu": "2", "memory": "8192Mi", "pods": "110"}));
    assert_eq!((&template["pods"], &template["warnings"]), (&json!(110), &json!([])));
}

async fn the_launch_gives_pods_and_storage(provider: Provider) {
    for launch_source in [LaunchSource::Template, LaunchSource::Configuration, LaunchSource::MixedOverride] {
        let spec = GroupSpec { launch_source, disk_gib: Some(80), ..booting("start --max-pods=29") };
        let template = template_of(provider, spec).await;
        let capacity = json!({"cpu": "2", "memory": "8192Mi", "pods": "29", "ephemeral-storage": "80Gi"});
        assert_eq!((&template["capacity"], &template["pods"]), (&capacity, &json!(29)), "{launch_source:?}");
        assert_eq!(template["resources"], json!({}));
    }
}

async fn gpus_go_by_their_maker(provider: Provider) {
    let nvidia = ["g4dn.xlarge", "GN7.2XLARGE32", "VM.GPU.A10.1"][provider as usize];
    assert_eq!(gpus(&template_of(provider, of_type(nvidia)).await), json!(["1", null]));
    let (amd, count) = [("g4ad.xlarge", 1), ("GA2.2XLARGE16", 1), ("BM.GPU.MI300X.8", 8)][provider as usize];
    let template = template_of(provider, of_type(amd)).await;
    assert_eq!((gpus(&template), &template["gpu"]), (json!([null, count.to_string()]), &json!(count)));
}

on_every_provider!(
    no_label_contradicts_the_groups_own,
    a_plain_group_has_110_pods_and_no_storage,
    the_launch_gives_pods_and_storage,
    gpus_go_by_their_maker,
);

#[tokio::test]
async fn a_second_disk_leaves_the_storage_unknown() {
    for (provider, launch_source) in
        [(AWS, LaunchSource::Template), (AWS, LaunchSource::Configuration), (Provider::Tencent, LaunchSource::Template)]
    {
        let spec = GroupSpec { launch_source, disk_gib: Some(20), data_disk_gib: Some(200), ..GroupSpec::default() };
        let template = template_of(provider, spec).await;
        assert_eq!((template["capacity"].get("ephemeral-storage"), &template["warnings"]), (None, &json!([])));
    }
}

#[tokio::test]
async fn resource_tags_replace_everything_else() {
    for provider in [AWS, Provider::Tencent] {
        let tags = hinted(&[
            ("resources/cpu", "1500m"),
            ("resources/pods", "58"),
            ("resources/ephemeral-storage", "15Gi"),
            ("resources/example.com/fuse", "3"),
        ]);
        let spec = GroupSpec { tags: tags.tags, disk_gib: Some(80), ..booting("start --max-pods 29") };
        let template = template_of(provider, spec).await;
        let capacity = json!({
            "cpu": "1500m", "memory": "8192Mi", "pods": "58", "ephemeral-storage": "15Gi", "example.com/fuse": "3",
        });
        assert_eq!((&template["capacity"], &template["pods"]), (&capacity, &json!(58)));
    }
}

#[tokio::test]
async fn an_oke_pools_own_settings_yield_to_its_flag_and_its_tag() {
    let pool = GroupSpec { max_pods_per_node: Some(31), disk_gib: Some(80), ..GroupSpec::default() };
    assert_eq!(template_of(Provider::Oci, pool.clone()).await["pods"], 31);
    let pool = GroupSpec { user_data: Some("start --max-pods=20".into()), ..pool };
    let template = template_of(Provider::Oci, pool.tag("cluster-autoscaler/node-ephemeral-storage", "30Gi")).await;
    assert_eq!([&template["capacity"]["pods"], &template["capacity"]["ephemeral-storage"]], ["20", "30Gi"]);
}

#[tokio::test]
async fn a_gpu_of_any_maker_is_a_warning_until_a_tag_names_it() {
    let any_gpu = |spec| GroupSpec {
        launch_source: LaunchSource::MixedRequirements,
        accelerator_types: Some(vec!["gpu".into()]),
        ..spec
    };
    let template = template_of(AWS, any_gpu(GroupSpec::default())).await;
    assert_eq!(gpus(&template), json!([null, null]));
    assert!(template["warnings"].to_string().contains("GPUs"));
    let template = template_of(AWS, any_gpu(hinted(&[("resources/nvidia.com/gpu", "1")]))).await;
    assert_eq!((gpus(&template), &template["warnings"]), (json!(["1", null]), &json!([])));
}

#[tokio::test]
async fn a_type_that_was_stored_without_its_gpu_maker_stands_in_until_it_is_looked_up() {
    let (app, group) = one(AWS, of_type("g4dn.xlarge")).await;
    group.get("/template").await.ok();
    let setup = app.stop().await;
    let forget = sqlx::query("UPDATE template_parts SET value = json_remove(value, '$.gpu_maker')");
    forget.execute(&mut database(&setup).await).await.unwrap();

    setup.sim.fail("DescribeInstanceTypes", Fault::Denied);
    let app = setup.start().await;
    assert_eq!(group.at(&app).get("/template").await.ok()["gpu"], 1);
    app.sim.heal();
    app.advance(60);
    assert_eq!(gpus(&group.at(&app).get("/template").await.ok()), json!(["1", null]));
}

#[tokio::test]
async fn tencents_zone_number_survives_a_restart_into_an_outage() {
    let (app, group) = one(Provider::Tencent, GroupSpec::default()).await;
    let template = group.get("/template").await.ok();
    let setup = app.stop().await;
    setup.sim.fail("*", Fault::Unavailable);
    let app = setup.start().await;
    assert_eq!(template["labels"][ZONE], "100003");
    assert_eq!(group.at(&app).get("/template").await.ok(), template);
}
