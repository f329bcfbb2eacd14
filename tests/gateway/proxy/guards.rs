//! Who may use the proxy, where it leads, and what stops a write.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use hyper::Request;
use serde_json::json;

use super::{HOST, RUN, Tool, prepare, records, start};
use crate::harness::{TestApp, eventually, token_of};
use crate::instances::DESCRIBE;

#[tokio::test]
async fn a_tool_needs_a_clients_name_and_its_token() {
    let (app, tool) = start("").await;
    for credentials in
        [None, Some("tool:wrong".into()), Some(format!("reader:{}", token_of("tool"))), Some(token_of("tool"))]
    {
        let answer = Tool { credentials, ..tool.clone() }.call(DESCRIBE).await;
        answer.assert_error(407, "AuthFailure", "NAME:TOKEN");
        assert!(answer.headers.contains_key("proxy-authenticate"));
    }
    assert_eq!(app.sim.calls(DESCRIBE) + app.sim.calls("GetAccessKeyInfo"), 0);
}

#[tokio::test]
async fn it_leads_nowhere_but_to_the_clouds_endpoint() {
    let (app, tool) = start("").await;
    let simulator = app.sim.endpoint().replace("http://", "");
    for host in ["other.example.test", "ec2.example.test.other.test", &simulator, &tool.gateway] {
        let answer = Tool { host: host.into(), ..tool.clone() }.call(RUN).await;
        answer.assert_error(403, "UnauthorizedOperation", "a proxy for EC2 alone");
    }
    let tunnel = Request::connect(&simulator).header("host", &simulator).body(Default::default()).unwrap();
    tool.send(tunnel).await.assert_error(403, "UnauthorizedOperation", "no tunnels");

    let mut other_header = tool.request(RUN);
    other_header.headers_mut().insert("host", "other.example.test".parse().unwrap());
    let mut other_path = tool.request(RUN);
    *other_path.uri_mut() = format!("http://{HOST}/_sim/calls").parse().unwrap();
    for request in [other_header, other_path] {
        tool.send(request).await.assert_error(400, "InvalidParameterValue", "Host header");
    }
    assert_eq!(app.sim.calls("RunInstances"), 0);
}

#[tokio::test]
async fn it_is_off_by_default_and_the_ec2_endpoint_never_writes() {
    let app = TestApp::start("allow_writes = true").await;
    Tool::new(&app, "anyone").call(RUN).await.assert_error(403, "UnauthorizedOperation", "has `proxy` set");
    let (app, _) = start("").await;
    assert_eq!(app.as_client("admin").get(format!("/ec2?Action={RUN}")).await.status, 403);
    assert_eq!(app.sim.calls("RunInstances"), 0);
}

#[tokio::test]
async fn a_write_cannot_pass_for_a_read() {
    let (app, _) = start("").await;
    let reader = Tool::new(&app, "reader");
    for form in [
        format!("DescribeVpcs&Action={RUN}"),
        format!("DescribeVpcs&a=b;Action={RUN}"),
        format!("{RUN}&DryRun=true&DryRun=false"),
    ] {
        assert_eq!(reader.call(&form).await.status, 400, "{form}");
    }
    for (name, value) in
        [("x-amz-target", "AmazonEC2.RunInstances"), ("content-encoding", "gzip"), ("content-type", "application/json")]
    {
        let mut request = reader.request("DescribeVpcs");
        request.headers_mut().insert(name, value.parse().unwrap());
        reader.send(request).await.assert_error(400, "InvalidParameterValue", "Query protocol");
    }
    reader.call(RUN).await.assert_error(403, "UnauthorizedOperation", "write role");
    assert_eq!(app.sim.calls("RunInstances") + app.sim.calls("DescribeVpcs"), 0);
}

#[tokio::test]
async fn keys_of_another_account_or_region_are_refused() {
    let (app, tool) = start("").await;
    app.sim.add_aws_key("FAKE-KEY-OF-A-STRANGER", "secret", "999999999999");
    let stranger = Tool { key: "FAKE-KEY-OF-A-STRANGER", secret: "secret", ..tool.clone() };
    for form in [RUN, DESCRIBE] {
        stranger.call(form).await.assert_error(401, "AuthFailure", "account 999999999999");
        Tool { region: "eu-west-1", ..tool.clone() }.call(form).await.assert_error(401, "AuthFailure", "eu-west-1");
    }
    app.sim.fail("GetAccessKeyInfo", Fault::Denied);
    tool.call(RUN).await.assert_error(503, "Unavailable", "sts:GetAccessKeyInfo");
    assert_eq!((app.sim.calls("RunInstances") + app.sim.calls(DESCRIBE), app.sim.calls("GetAccessKeyInfo")), (0, 2));
}

#[tokio::test]
async fn a_read_only_cloud_takes_no_write() {
    let (app, tool) = start("allow_writes = false").await;
    tool.call(RUN).await.assert_error(403, "UnauthorizedOperation", "allow_writes");
    assert_eq!(app.sim.calls("RunInstances"), 0);
}

#[tokio::test]
async fn a_freeze_stops_a_write_even_while_it_waits_for_the_budget() {
    let (app, tool) = start("timeout = \"1h\"\nbudget = { rate = 0.2, burst = 1 }").await;
    tool.launch().await;
    let freeze = async {
        eventually(async || records(&app.setup).await.len(), |count| *count == 2).await;
        app.as_client("admin").post("/v1/freezes", json!({"reason": "incident"})).await.expect(201);
    };
    tokio::join!(tool.call(RUN), freeze).0.assert_error(400, "WritesFrozen", "incident");
    tool.call(RUN).await.assert_error(400, "WritesFrozen", "incident");
    assert_eq!((app.sim.calls("RunInstances"), records(&app.setup).await.remove(1).1.as_str()), (1, "not_sent"));
    tool.call("DescribeVpcs&DryRun=true").await.assert_error(412, "DryRunOperation", "");
}

#[tokio::test]
async fn a_groups_freeze_and_a_clients_groups_bind_writes_to_its_nodes() {
    let setup = prepare("node_groups = [{ id = \"ours\" }, { id = \"theirs\" }]").await;
    let [ours, theirs] = ["ours", "theirs"].map(|name| {
        let group = setup.sim.groups().create(Provider::Aws, GroupSpec::sized(1).named(name));
        format!("RebootInstances&InstanceId.1={}", setup.sim.groups().members(&group)[0])
    });
    let app = setup.client("cluster", "role = \"write\"\nnode_groups = [\"ours\"]").start().await;
    app.as_client("admin").get("node-groups").await.ok();
    let cluster = Tool::new(&app, "cluster");
    cluster.call(&theirs).await.assert_error(403, "UnauthorizedOperation", "may not change");
    cluster.ok(&ours).await;
    let without_an_instance = [
        "ReplaceIamInstanceProfileAssociation&AssociationId=iip-assoc-0000000a&IamInstanceProfile.Name=other",
        "DisassociateAddress&PublicIp=192.0.2.1",
        "DeleteFleets&FleetId.1=fleet-1&TerminateInstances=true",
    ];
    for form in without_an_instance {
        cluster.call(form).await.assert_error(403, "UnauthorizedOperation", "could not be found out");
    }

    let freeze = json!({"cloud": "aws", "node_group": "ours", "reason": "incident"});
    app.as_client("admin").post("/v1/freezes", freeze).await.expect(201);
    cluster.call(&ours).await.assert_error(400, "WritesFrozen", "incident");
    cluster.launch().await;
    assert_eq!(app.sim.calls("RebootInstances"), 1);
    for form in without_an_instance {
        Tool::new(&app, "tool").call(form).await.assert_error(400, "WritesFrozen", "incident");
        assert_eq!(app.sim.calls(form.split('&').next().unwrap()), 0);
    }

    // A volume whose instance cannot be found out may be a frozen node's.
    app.sim.fail(DESCRIBE, Fault::Denied);
    Tool::new(&app, "tool").call("DetachVolume&VolumeId=vol-0000000a").await.assert_error(400, "WritesFrozen", "");
    assert_eq!(app.sim.calls("DetachVolume"), 0);
}
