//! What a new node would be, and that resource limits count the same.

use fleetgate::sim::{Fault, GroupSpec, LaunchSource, Provider};
use serde_json::{Value, json};

use super::fixture::{Group, one, prepare, refused};
use crate::harness::TestApp;

const AWS: Provider = Provider::Aws;
const HINT: &str = "k8s.io/cluster-autoscaler/node-template";

/// Waits for no lookup, since some of these groups never get an instance type.
async fn serve<const N: usize>(provider: Provider, specs: [GroupSpec; N]) -> (TestApp, [Group; N]) {
    let (setup, ids) = prepare(provider, specs, "").await;
    let app = setup.start().await;
    let groups = ids.map(|id| Group::new(&app, &app.sim, provider, &id));
    (app, groups)
}

pub async fn template_of(provider: Provider, spec: GroupSpec) -> Value {
    let (_app, [group]) = serve(provider, [spec]).await;
    group.get("/template").await.ok()
}

pub fn of_type(name: &str) -> GroupSpec {
    GroupSpec { instance_type: Some(name.into()), ..GroupSpec::default() }
}

pub fn hinted(hints: &[(&str, &str)]) -> GroupSpec {
    hints.iter().fold(GroupSpec::default(), |spec, (key, value)| spec.tag(&format!("{HINT}/{key}"), value))
}

fn taint(key: &str, value: &str, effect: &str) -> Value {
    json!({ "key": key, "value": value, "effect": effect })
}

/// Sets a maximum, and checks that exactly `nodes` more fit under it.
async fn assert_room(group: &Group, resource: &str, max: u32, nodes: u32) {
    group.api.put("resource-limits", json!({ resource: { "max": max } })).await.ok();
    let increase = |delta: u32| group.post("/increase", json!({ "delta": delta, "dry_run": true }));
    refused(&increase(nodes + 1).await, 409, "limit-exceeded");
    increase(nodes).await.ok();
}

#[tokio::test]
async fn a_slice_of_a_gpu_counts_as_one() {
    let (_app, group) = one(AWS, of_type("g6f.large")).await;
    assert_eq!(group.get("/template").await.ok()["gpu"], 1);
    assert_room(&group, "gpu", 1, 1).await;
}

#[tokio::test]
async fn requirements_in_a_launch_template_give_their_minimums_and_block_nobody() {
    let spec = GroupSpec { launch_source: LaunchSource::TemplateRequirements, desired: 2, ..of_type("m5.xlarge") };
    let (_app, [required, other]) = serve(AWS, [spec, GroupSpec::default()]).await;
    let template = required.get("/template").await.ok();
    let fields = ["instance_type", "cpu", "memory_mib", "gpu"].map(|field| &template[field]);
    assert_eq!(json!(fields), json!([null, 4, 16384, 0]));
    assert_room(&other, "cpu", 16, 4).await;
    assert_room(&required, "cpu", 16, 2).await;
}

#[tokio::test]
async fn requirements_in_a_launch_template_weigh_a_target_in_cpus() {
    let spec = GroupSpec {
        launch_source: LaunchSource::TemplateRequirements,
        capacity_type: Some("vcpu".into()),
        ..of_type("m5.xlarge")
    };
    let (_app, [group]) = serve(AWS, [spec]).await;
    assert_room(&group, "nodes", 3, 12).await;
}

#[tokio::test]
async fn only_an_accelerator_that_must_be_a_gpu_is_promised_and_any_that_may_be_is_limited() {
    for launch_source in [LaunchSource::MixedRequirements, LaunchSource::TemplateRequirements] {
        for (types, promised, status) in [(vec!["gpu"], 1, 409), (vec!["inference"], 0, 200), (vec![], 0, 409)] {
            let accelerator_types = Some(types.iter().map(|name| name.to_string()).collect());
            let spec = GroupSpec { launch_source, accelerator_types, ..GroupSpec::default() };
            let (_app, [group]) = serve(AWS, [spec]).await;
            assert_eq!(group.get("/template").await.ok()["gpu"], promised, "{launch_source:?} {types:?}");
            group.api.put("resource-limits", json!({"gpu": {"max": 1}})).await.ok();
            group.increase(2).await.expect(status);
        }
    }
}

#[tokio::test]
async fn cpu_options_change_the_cpus_however_the_type_is_named() {
    for launch_source in [LaunchSource::Template, LaunchSource::MixedTemplate, LaunchSource::MixedOverride] {
        for (core_count, threads_per_core, cpu) in [(Some(3), Some(1), 3), (None, Some(1), 4), (Some(3), None, 6)] {
            let spec = GroupSpec { launch_source, core_count, threads_per_core, desired: 1, ..of_type("m5.2xlarge") };
            let (_app, group) = one(AWS, spec).await;
            assert_eq!(group.get("/template").await.ok()["cpu"], cpu, "{launch_source:?}");
            assert_room(&group, "cpu", 3 * cpu, 2).await;
        }
    }
}

#[tokio::test]
async fn an_override_may_name_a_launch_template_of_its_own() {
    let owner = GroupSpec { launch_name: Some("one-thread".into()), threads_per_core: Some(1), ..GroupSpec::default() };
    let borrower = GroupSpec {
        launch_source: LaunchSource::MixedOverride,
        override_template: Some("one-thread".into()),
        ..of_type("m5.4xlarge")
    };
    let (_app, [_, group]) = serve(AWS, [owner, borrower]).await;
    assert_eq!(group.get("/template").await.ok()["cpu"], 8);
}

#[tokio::test]
async fn an_enclave_is_a_warning() {
    let template = template_of(AWS, GroupSpec { enclave: true, ..GroupSpec::default() }).await;
    assert!(template["warnings"][0].as_str().is_some_and(|warning| warning.contains("Enclaves")), "{template}");
}

#[tokio::test]
async fn hints_are_applied_and_limits_count_them() {
    for provider in [AWS, Provider::Tencent] {
        let spec = hinted(&[
            ("resources/nvidia.com/gpu", "4"),
            ("resources/ephemeral-storage", " 100Gi "),
            ("resources/cpu", "3000m"),
            ("resources/memory", "6Gi"),
            ("taint/dedicated", "batch:NO_SCHEDULE"),
            ("taint/spot", ":PREFER_NO_SCHEDULE"),
            ("autoscaling-options/scaledownunneededtime", "20m0s"),
        ]);
        let (_app, group) = one(provider, GroupSpec { desired: 1, ..spec }).await;
        let template = group.get("/template").await.ok();
        assert_eq!([&template["cpu"], &template["memory_mib"], &template["gpu"]], [3, 6144, 4]);
        let resources = json!({"cpu": "3000m", "memory": "6Gi", "nvidia.com/gpu": "4", "ephemeral-storage": "100Gi"});
        assert_eq!(template["resources"], resources);
        let taints = [taint("dedicated", "batch", "NoSchedule"), taint("spot", "", "PreferNoSchedule")];
        assert_eq!((&template["taints"], &template["warnings"]), (&json!(taints), &json!([])));
        assert_room(&group, "gpu", 12, 2).await;
        assert_room(&group, "cpu", 12, 3).await;
        // The type has 8 GiB, and a maximum counts the larger figure.
        assert_room(&group, "memory_gib", 40, 4).await;
    }
}

#[tokio::test]
async fn each_hint_that_cannot_be_read_is_a_warning_and_changes_nothing() {
    let hints = [
        ("resources/memory", "8GB"),
        ("resources/cpu", "-1"),
        ("resources/nvidia.com/gpu", "0.5"),
        ("taint/dedicated", "batch:Never"),
        ("labels/team", "batch"),
    ];
    for provider in [AWS, Provider::Tencent] {
        let template = template_of(provider, hinted(&hints)).await;
        assert_eq!([&template["cpu"], &template["memory_mib"], &template["gpu"]], [2, 8192, 0]);
        assert_eq!((&template["resources"], &template["taints"]), (&json!({}), &json!([])));
        assert_eq!(template["warnings"].as_array().unwrap().len(), hints.len());
        for (key, _) in hints {
            assert!(template["warnings"].to_string().contains(key), "{key} in {}", template["warnings"]);
        }
    }
}

#[tokio::test]
async fn an_oke_pool_states_its_storage_in_a_tag_of_its_own() {
    let tagged = |size| GroupSpec::default().tag("cluster-autoscaler/node-ephemeral-storage", size);
    assert_eq!(template_of(Provider::Oci, tagged("50 Gi")).await["resources"], json!({"ephemeral-storage": "50Gi"}));
    assert!(template_of(Provider::Oci, tagged("plenty")).await["warnings"].to_string().contains("plenty"));
}

#[tokio::test]
async fn arm_shapes_whose_names_have_no_generation_are_still_arm() {
    for (shape, cpu) in [("VM.Standard.Ampere.Generic", 4), ("BM.GPU.GB200.4", 144)] {
        let template = template_of(Provider::Oci, GroupSpec { shape_config: (4.0, 24.0), ..of_type(shape) }).await;
        assert_eq!((&template["architecture"], &template["cpu"]), (&json!("arm64"), &json!(cpu)), "{shape}");
    }
}

#[tokio::test]
async fn oke_taints_the_nodes_of_a_gpu_shape() {
    for (shape, key, value) in [("VM.GPU.A10.1", "nvidia.com/gpu", ""), ("BM.GPU.MI300X.8", "amd.com/gpu", "present")] {
        assert_eq!(
            template_of(Provider::Oci, of_type(shape)).await["taints"],
            json!([taint(key, value, "NoSchedule")])
        );
    }
}

async fn a_boot_script_gives_its_taints(provider: Provider) {
    let script = "#!/bin/bash\r\n# was: --register-with-taints=old=yes:NoSchedule\r\nbash /var/run/init.sh \\\r\n  \
                  --kubelet-extra-args=\"--register-with-taints=team=data:NoExecute,both=script:NoSchedule,$MORE\";\r\n";
    for launch_source in [LaunchSource::Template, LaunchSource::Configuration, LaunchSource::MixedOverride] {
        let spec = GroupSpec {
            launch_source,
            user_data: Some(script.into()),
            taints: [("both".into(), "declared:NoSchedule".into())].into(),
            ..GroupSpec::default()
        };
        let template = template_of(provider, spec).await;
        let taints = [taint("both", "declared", "NoSchedule"), taint("team", "data", "NoExecute")];
        assert_eq!(template["taints"], json!(taints), "{launch_source:?}");
        assert_eq!(template["warnings"].as_array().unwrap().len(), 1);
        assert!(template["warnings"].to_string().contains("$MORE"));
    }
}

on_every_provider!(a_boot_script_gives_its_taints);

#[tokio::test]
async fn tencent_labels_a_zone_by_its_number_or_not_at_all() {
    const LABEL: &str = "topology.kubernetes.io/zone";
    let (app, group) = one(Provider::Tencent, GroupSpec::default()).await;
    app.sim.fail("DescribeZones", Fault::Denied);
    let template = group.get("/template").await.ok();
    assert_eq!(template["labels"].get(LABEL), None);
    assert!(template["warnings"].to_string().contains(LABEL));

    app.sim.heal();
    app.advance(60);
    for _ in 0..2 {
        let template = group.get("/template").await.ok();
        assert_eq!([&template["zone"], &template["labels"][LABEL]], ["ap-guangzhou-3", "100003"]);
        assert_eq!(template["warnings"], json!([]));
    }
    assert_eq!(app.sim.calls("DescribeZones"), 2);
}
