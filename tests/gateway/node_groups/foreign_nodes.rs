//! A cluster has nodes that are no instance of this cloud. An autoscaler asks for the group of
//! each, and takes an error for a reason to stop.

use fleetgate::sim::{GroupSpec, Provider};

use super::fixture::{one, stranger};

on_every_provider!(a_node_that_is_not_this_clouds_instance_has_no_group);

async fn a_node_that_is_not_this_clouds_instance_has_no_group(provider: Provider) {
    let (app, group) = one(provider, GroupSpec::sized(1)).await;
    let member = group.members().remove(0);
    let mut foreign = [
        "aws:///us-east-1a/0a1b2c3d4e-5f6a7b8c/fargate-ip-10-0-0-9.ec2.internal",
        "eks-hybrid:///us-east-1/prod/mi-0123456789abcdef0",
        "qcloud:///100003/eklet-subnet-1a2b3c4d",
        "ocid1.virtualnode.oc1.iad.aaaaaaaa",
        "gce://project/europe-west1-b/node-1",
        "azure:///subscriptions/1/resourceGroups/a/providers/Microsoft.Compute/virtualMachines/b",
        "kind://docker/kind/kind-worker",
        "cn-hangzhou.i-bp1a2b3c4d",
    ]
    .map(String::from)
    .to_vec();
    for (other, scheme) in Provider::ALL.into_iter().zip(["aws:///zone/", "qcloud:///zone/", "oci://"]) {
        if other != provider {
            foreign.extend([stranger(other, 1), format!("{scheme}{member}")]);
        }
    }
    for node in &foreign {
        let detail = group.owner_of(node).no_cache().await.problem(404, "no-node-group");
        assert!(detail.contains("not an instance of this cloud"), "{detail}");
    }
    // What looks like this cloud's instance and is not well formed is a mistake, and "no group"
    // would hide it.
    for mistyped in [format!("{member}!"), member.to_uppercase(), " ".into()] {
        group.owner_of(&mistyped).await.problem(400, "invalid-request");
    }
    assert_eq!(app.sim.total_calls(), 0);
}
