//! Why capacity does not arrive, and whether another group might do better.

use fleetgate::sim::{GroupSpec, Launches, Provider};
use serde_json::{Value, json};

use super::fixture::{Group, one};
use crate::harness::TestApp;

async fn launch_error(app: &TestApp, group: &Group, code: Option<&str>, message: &str) -> Value {
    app.sim.groups().update(&group.id, |spec| {
        spec.desired = 1;
        spec.launches = Launches::Fail(message.into());
        spec.launch_failure_code = code.map(String::from);
    });
    let error = group.refresh().await.ok()["launch_error"].clone();
    assert_eq!(error["message"], message);
    error
}

/// Each case is a code, a message, and whether capacity or quota ran out.
async fn assert_classified(provider: Provider, cases: &[(Option<&str>, &str, bool)]) {
    let (app, group) = one(provider, GroupSpec::sized(0)).await;
    let mut wrong = Vec::new();
    for &(code, message, ran_out) in cases {
        let error = launch_error(&app, &group, code, message).await;
        if error["out_of_capacity"] != ran_out || error["code"] != json!(code) {
            wrong.push(error);
        }
    }
    assert_eq!(json!(wrong), json!([]));
}

#[tokio::test]
async fn aws_failures_are_classified_by_their_sentence() {
    let ran_out = [
        "There are not enough free addresses in subnet 'subnet-1' to satisfy the requested number of instances.",
        "We currently do not have sufficient m5.large capacity in the Availability Zone you requested (us-east-1a).",
        "There is no Spot capacity available that matches your request.",
        "Your Spot request price of 0.01 is lower than the minimum required Spot request fulfillment price of 0.03.",
        "The requested reservation does not have sufficient compatible and available capacity for this request.",
        "You have requested more vCPU capacity than your current vCPU limit of 32 allows for the instance bucket.",
        "You have requested more instances (21) than your current instance limit of 20 allows.",
        "20 instance(s) are already running.",
        "Your quota allows for 0 more running instance(s). You requested at least 1.",
        "You have exceeded your maximum gp3 storage limit of 50 TiB in this region.",
        "Max spot instance count exceeded.",
        "Insufficient capacity. Launching EC2 instance failed.",
    ];
    let others = [
        "Request limit exceeded. Launching EC2 instance failed.",
        "The security group 'unlimited-egress' does not exist.",
        "The key pair 'InsufficientInstanceCapacity' does not exist.",
        "Capacity Reservation cr-1 is not yet active.",
        "Insufficient permissions to use the KMS key.",
        "Your requested instance type (p5.48xlarge) is not supported in your requested Availability Zone.",
    ];
    let cases = ran_out.map(|text| (None, text, true)).into_iter().chain(others.map(|text| (None, text, false)));
    assert_classified(Provider::Aws, &Vec::from_iter(cases)).await;
}

#[tokio::test]
async fn a_code_inside_an_aws_message_is_shown_and_decides() {
    let fleet = |code: &str| format!("Could not launch Spot Instances. {code} - No. Launching EC2 instance failed.");
    let died = |reason: &str| format!("Instance became unhealthy. Termination Reason: {reason}: A limit was met");
    let cases = [
        (Some("UnfulfillableCapacity"), &*fleet("UnfulfillableCapacity"), true),
        (Some("InsufficientFreeAddressesInSubnet"), &fleet("InsufficientFreeAddressesInSubnet"), true),
        (Some("RequestLimitExceeded"), &fleet("RequestLimitExceeded"), false),
        (Some("InvalidCapacityReservationId.NotFound"), &fleet("InvalidCapacityReservationId.NotFound"), false),
        (Some("VolumeLimitExceeded"), &died("Client.VolumeLimitExceeded"), true),
        (Some("InsufficientInstanceCapacity"), &died("Server.InsufficientInstanceCapacity"), true),
        (Some("InternalError"), "Client.InternalError: Client error on launch", false),
    ];
    assert_classified(Provider::Aws, &cases).await;
}

#[tokio::test]
async fn tencent_failures_are_classified_by_their_code() {
    let cases = [
        ("ResourceInsufficient.CloudDiskSoldOut", true),
        ("ResourceInsufficient.ZoneSoldOutForSpecifiedInstance", true),
        ("ResourceInsufficient.DisasterRecoverGroupCvmQuota", true),
        ("InvalidParameterValue.InsufficientOffering", true),
        ("ResourcesSoldOut.EipInsufficient", true),
        ("LimitExceeded.VpcSubnetNum", true),
        ("LimitExceeded.InstanceQuota", true),
        ("LimitExceeded.InstanceTypeBandwidth", false),
        ("LimitExceeded.IPv6AddressNum", false),
        ("ResourceInsufficient.CloudDiskUnavailable", false),
        ("RequestLimitExceeded", false),
        ("InvalidAccount.InsufficientBalance", false),
    ];
    assert_classified(Provider::Tencent, &cases.map(|(code, ran_out)| (Some(code), code, ran_out))).await;
}

#[tokio::test]
async fn oci_failures_are_classified_by_their_code_or_the_one_that_they_wrap() {
    let cases = [
        ("QuotaExceeded", "The compartment's quota is used up.", true),
        ("InternalError", "Out of host capacity.", true),
        ("InternalError", "Out of capacity for shape VM.Standard.A1.Flex in availability domain AD-1.", true),
        ("InternalError", "1 node(s) launch failure. (400, LimitExceeded, false) Service limits were exceeded.", true),
        ("InvalidParameter", "All 5 non-reserved IP addresses of 10.0.0.0/29 have already been allocated.", true),
        ("TooManyRequests", "The request limit was exceeded.", false),
        ("InternalError", "1 node(s) register timeout.", false),
    ];
    assert_classified(Provider::Oci, &cases.map(|(code, message, ran_out)| (Some(code), message, ran_out))).await;
}

#[tokio::test]
async fn a_suspended_launch_process_is_the_reason_until_it_is_resumed() {
    let suspended_processes = ["AZRebalance", "Launch"].map(String::from).into();
    let (app, group) = one(Provider::Aws, GroupSpec { suspended_processes, ..GroupSpec::sized(2) }).await;
    let shown = group.get("").await.ok();
    assert_eq!((&shown["status"], &shown["launch_error"]), (&json!("Suspended: Launch"), &json!(null)));

    group.increase(2).await.ok();
    assert_blocked(&group, "LaunchSuspended", "resume").await;
    group.refresh().await.ok();
    assert_eq!(app.sim.calls("DescribeScalingActivities"), 0);

    let app = app.restart().await;
    let group = group.at(&app);
    assert_blocked(&group, "LaunchSuspended", "resume").await;
    app.sim.groups().update(&group.id, |spec| spec.suspended_processes.clear());
    let shown = group.refresh().await.ok();
    assert_eq!((&shown["status"], &shown["launch_error"]), (&json!(null), &json!(null)));
    assert_eq!(shown["node_counts"]["running"], 4);
}

#[tokio::test]
async fn a_suspended_terminate_process_is_shown_beside_the_nodes_that_it_keeps() {
    let spec = GroupSpec { suspended_processes: vec!["Terminate".into()], ..GroupSpec::sized(3) };
    let (_app, group) = one(Provider::Aws, spec).await;
    group.force(1).await.ok();
    let shown = group.refresh().await.ok();
    assert_eq!((&shown["target_size"], &shown["node_counts"]["running"]), (&json!(1), &json!(3)));
    assert_eq!((&shown["status"], group.victims()), (&json!("Suspended: Terminate"), 0));
}

#[tokio::test]
async fn a_disabled_tencent_group_says_why_it_replaces_nothing() {
    let (app, group) = one(Provider::Tencent, GroupSpec { disabled: true, ..GroupSpec::sized(4) }).await;
    for node in &group.members()[..2] {
        app.sim.groups().terminate(&group.id, node);
    }
    group.refresh().await.ok();
    assert_blocked(&group, "AutoScalingGroupDisabled", "enable").await;
    assert_eq!(app.sim.calls("DescribeAutoScalingActivities"), 0);
}

/// Two nodes run, and two more never will.
async fn assert_blocked(group: &Group, code: &str, advice: &str) {
    let shown = group.get("").await.ok();
    let error = &shown["launch_error"];
    assert_eq!((&error["code"], &error["out_of_capacity"]), (&json!(code), &json!(false)), "{shown}");
    assert!(error["message"].as_str().unwrap().contains(advice));
    assert_eq!(shown["node_counts"], json!({"creating": 0, "running": 2, "deleting": 0, "stopped": 0, "failed": 2}));
    assert_eq!(&group.get("/nodes").await.ok()["items"][3]["error"], error);
}
