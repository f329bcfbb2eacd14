//! What reaches EC2, and what comes back.

use fleetgate::sim::{Fault, InstanceSpec};
use futures::future::join_all;

use super::{HOST, KEY, RUN, Tool, records, start};
use crate::harness::eventually;
use crate::instances::DESCRIBE;

#[tokio::test]
async fn a_write_arrives_once_as_the_tool_signed_it() {
    let (app, tool) = start("").await;
    let mut request = tool.request(RUN);
    request.headers_mut().insert("cookie", "session=secret".parse().unwrap());
    let answer = tool.send(request).await;
    let id = answer.first("instanceId");

    let [call] = &app.sim.log("RunInstances")[..] else { panic!("not sent once") };
    assert_eq!((call.access_key_id.as_deref(), call.host.as_deref()), (Some(KEY), Some(HOST)));
    assert!(call.header_names.iter().all(|name| !name.starts_with("proxy-") && name != "cookie"), "{call:?}");
    assert_eq!(answer.headers["x-amzn-requestid"], call.request_id);
    assert_eq!(records(&app.setup).await, [("RunInstances".into(), "applied".into(), format!("[{id:?}]"))]);
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}

#[tokio::test]
async fn the_audit_trail_has_a_write_under_its_client_and_the_instance_that_it_launched() {
    let (app, tool) = start("").await;
    let launched = tool.launch().await;
    app.sim.fail("TerminateInstances", Fault::Denied);
    tool.call(&format!("TerminateInstances&InstanceId.1={launched}")).await;
    tool.launch().await;

    let reader = app.as_client("reader");
    let page = reader.get(format!("/v1/audit?instance={launched}")).await.ok();
    let [refused, launch] = &page["items"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!([&refused["state"], &refused["error_code"]], ["failed", "UnauthorizedOperation"]);
    assert_eq!([&launch["client"], &launch["action"], &launch["state"]], ["tool", "RunInstances", "applied"]);
    assert_eq!(launch["cloud_request_ids"][0], app.sim.log("RunInstances")[0].request_id);
    assert_eq!(crate::audit::trail(&reader, "topic=proxy").await.len(), 3);
    assert!(crate::audit::trail(&reader, "topic=caches").await.is_empty());
}

#[tokio::test]
async fn a_write_is_on_disk_before_it_is_sent() {
    let (app, tool) = start("").await;
    let gate = app.sim.hold_next_request("RunInstances");
    let look = async {
        gate.arrived().await;
        let state = records(&app.setup).await.remove(0).1;
        gate.release();
        state
    };
    assert_eq!(tokio::join!(tool.launch(), look).1, "unknown");
}

#[tokio::test]
async fn the_gateway_does_not_vouch_for_a_bad_signature() {
    let (app, tool) = start("").await;
    Tool { secret: "wrong", ..tool }.call(RUN).await.assert_error(401, "AuthFailure", "");
    assert_eq!((app.sim.calls("RunInstances"), app.sim.ec2().instance_ids().len()), (1, 0));
    assert_eq!(records(&app.setup).await[0].1, "failed");
    let stats = app.as_client("admin").get("/v1/stats");
    assert_eq!(stats.await.ok()["health"]["status"], "ok", "a tool's bad key is no fault of the cloud");
}

#[tokio::test]
async fn lookups_share_the_cache_and_other_reads_go_to_ec2_as_the_tool() {
    let (app, tool) = start("").await;
    let id = app.sim.ec2().launch(InstanceSpec::default());
    for _ in 0..3 {
        assert_eq!(tool.describe(&id).await.first("instanceId"), id);
        tool.ok("DescribeVolumes").await;
    }
    assert_eq!((app.sim.calls(DESCRIBE), app.sim.calls("GetAccessKeyInfo")), (1, 1));
    let keys: Vec<_> = app.sim.log("DescribeVolumes").into_iter().map(|call| call.access_key_id.unwrap()).collect();
    assert_eq!(keys, [KEY; 3]);
    assert_eq!(records(&app.setup).await, []);
}

#[tokio::test]
async fn a_dry_run_always_reaches_ec2_as_the_tool() {
    let (app, _) = start("allow_writes = false").await;
    let reader = Tool::new(&app, "reader");
    for (action, form) in
        [("RunInstances", RUN), (DESCRIBE, DESCRIBE), ("DescribeInstanceTypes", "DescribeInstanceTypes")]
    {
        for _ in 0..2 {
            reader.call(&format!("{form}&DryRun=true")).await.assert_error(412, "DryRunOperation", "");
        }
        assert_eq!(app.sim.log(action).iter().filter(|call| call.access_key_id.as_deref() == Some(KEY)).count(), 2);
    }
    // This action has no dry run, so it counts as a write.
    let assign = "AssignPrivateIpAddresses&NetworkInterfaceId=eni-0000000a&DryRun=true";
    reader.call(assign).await.assert_error(403, "UnauthorizedOperation", "write role");
    assert_eq!(records(&app.setup).await, []);
}

#[tokio::test]
async fn ec2s_errors_come_back_as_they_are_and_are_not_retried() {
    let (app, tool) = start("").await;
    for (fault, status, code) in [
        (Fault::Throttle, 503, "RequestLimitExceeded"),
        (Fault::code(500, "InsufficientInstanceCapacity", "None left."), 500, "InsufficientInstanceCapacity"),
        (Fault::Denied, 403, "UnauthorizedOperation"),
    ] {
        app.sim.reset_calls();
        app.sim.fail_next("RunInstances", 1, fault);
        tool.call(RUN).await.assert_error(status, code, "");
        assert_eq!(app.sim.calls("RunInstances"), 1);
    }
}

#[tokio::test]
async fn a_flood_of_reads_does_not_delay_a_launch() {
    let (app, tool) = start("timeout = \"1h\"\nbudget = { rate = 0.01, burst = 2 }").await;
    tool.ok("DescribeVolumes").await;
    let flood = join_all((0..20).map(|_| tool.call("DescribeVolumes")));
    let launch = async {
        eventually(async || app.sim.calls("DescribeVolumes"), |calls| *calls >= 3).await;
        tool.launch().await
    };
    tokio::select! {
        _ = flood => panic!("the budget holds most of these back"),
        _ = launch => assert_eq!(app.sim.calls("DescribeVolumes"), 3),
    }
}

#[tokio::test]
async fn made_up_actions_get_no_budgets_of_their_own() {
    let (app, tool) = start("").await;
    for number in 0..20 {
        tool.call(&format!("DescribeNothing{number}")).await.assert_error(400, "InvalidAction", "");
    }
    let metrics = app.as_client("admin").get("/metrics");
    let metrics = metrics.await.text;
    assert!(metrics.contains("proxy:OtherReads") && !metrics.contains("DescribeNothing"));
}

#[tokio::test]
async fn a_relayed_read_counts_as_a_call_although_its_tool_leaves() {
    let (app, tool) = start("").await;
    // A key's first request also pays for the calls that check its account.
    tool.ok("DescribeSubnets").await;
    app.sim.reset_calls();
    let gate = app.sim.hold_next("DescribeSubnets");
    let leaving = tokio::spawn(async move { tool.call("DescribeSubnets").await });
    gate.arrived().await;
    leaving.abort();

    let admin = app.as_client("admin");
    let latest = async || admin.get("/v1/requests?client=tool").await.ok()["items"][0].clone();
    let left = eventually(latest, |request| request["status"] == 499).await;
    assert_eq!((left["cloud_calls"].as_f64(), app.sim.calls("DescribeSubnets")), (Some(1.0), 1));
}
