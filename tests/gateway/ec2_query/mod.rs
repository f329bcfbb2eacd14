//! EC2's own protocol. Real clients and their signatures are in `tests/interop`.

mod agreement;
mod denials;
mod other_reads;
mod regions;
pub mod signatures;

use fleetgate::sim::Fault;
use futures::future::join_all;

use crate::harness::{Api, Reply, Setup, TestApp};
use crate::instances::{DESCRIBE, launch, unknown_id};

async fn call(api: &Api, path: &str, form: &str) -> Reply {
    let request = api.request("POST", path).header("content-type", "application/x-www-form-urlencoded");
    request.body(format!("Version=2016-11-15&Action={form}")).await
}

/// The gateway's reply.
async fn ec2(app: &Api, form: &str) -> Reply {
    call(app, "/ec2/aws", form).await
}

/// The simulator's own reply.
async fn direct(app: &TestApp, form: &str) -> Reply {
    let request = Api::new(app.sim.endpoint()).request("POST", "/").header("authorization", &signed_for("us-east-1"));
    request
        .header("content-type", "application/x-www-form-urlencoded")
        .body(format!("Version=2016-11-15&Action={form}"))
        .await
}

fn signed_for(region: &str) -> String {
    format!("AWS4-HMAC-SHA256 Credential=any/20260101/{region}/ec2/aws4_request, SignedHeaders=host, Signature=00")
}

fn texts(reply: &Reply, element: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(&reply.text).unwrap_or_else(|error| panic!("{error}: {}", reply.text));
    let found = document.descendants().filter(|node| node.has_tag_name(element));
    found.map(|node| node.text().unwrap_or_default().to_owned()).collect()
}

/// Every value in the reply by its path, whatever the order of fields and without the request's own id.
fn content(reply: &Reply) -> (u16, Vec<String>) {
    fn walk(node: roxmltree::Node, path: &str, values: &mut Vec<String>) {
        let children: Vec<_> = node.children().filter(roxmltree::Node::is_element).collect();
        if children.is_empty() {
            values.push(format!("{path}={}", node.text().unwrap_or_default()));
        }
        for (index, child) in children.into_iter().enumerate() {
            match child.tag_name().name() {
                "requestId" | "RequestID" => {}
                "item" => walk(child, &format!("{path}/{index}"), values),
                name => walk(child, &format!("{path}/{name}"), values),
            }
        }
    }
    let mut values = Vec::new();
    walk(roxmltree::Document::parse(&reply.text).unwrap().root(), "", &mut values);
    values.sort();
    (reply.status, values)
}

fn fault(reply: &Reply) -> (u16, String) {
    (reply.status, texts(reply, "Code").concat())
}

#[tokio::test]
async fn replies_and_errors_are_the_same_as_ec2s() {
    for settings in ["", "inventory = \"1000s\""] {
        let setup = Setup::new().await.aws(settings);
        let ids = setup.sim.ec2().seed(150);
        setup.sim.ec2().configure(|ec2| ec2.short_pages = Some(49));
        let app = setup.start().await;
        let too_many: String = (1..=201).map(|n| format!("&Filter.1.Value.{n}={n}")).collect();
        let first_ten: String = (1..).zip(&ids[..10]).map(|(n, id)| format!("&InstanceId.{n}={id}")).collect();
        for form in [
            "DescribeInstances".to_owned(),
            format!("DescribeInstances{first_ten}"),
            format!("DescribeInstances{first_ten}&Filter.1.Name=tag:team&Filter.1.Value.1=web"),
            format!("DescribeInstances{first_ten}&Filter.1.Name=tenancy&Filter.1.Value.1=default"),
            "DescribeInstances&Filter.1.Name=tag-key&Filter.1.Value.1=team&Filter.2.Name=tag-key&Filter.2.Value.1=x"
                .to_owned(),
            format!("DescribeInstances&InstanceId.1={}", unknown_id(1)),
            format!(
                "DescribeInstances&InstanceId.1={}&InstanceId.2={}&InstanceId.3={}",
                unknown_id(1),
                ids[0],
                unknown_id(2)
            ),
            format!("DescribeInstances&InstanceId.1={}&MaxResults=10", ids[0]),
            "DescribeInstances&Filter.1.Name=colour&Filter.1.Value.1=%3Cred%3E".to_owned(),
            format!("DescribeInstances&Filter.1.Name=tag:a{too_many}"),
            "DescribeInstances&DryRun=true".to_owned(),
            "DescribeAvailabilityZones".to_owned(),
            "DescribeSubnets&DryRun=true".to_owned(),
        ] {
            assert_eq!(
                content(&ec2(&app, &form).await),
                content(&direct(&app, &form).await),
                "{form} with {settings:?}"
            );
        }
        for form in
            ["DescribeInstances&InstanceId.1=*", "DescribeInstances&MaxResults=4", "DescribeInstances&MaxResults=x"]
        {
            assert_eq!(fault(&ec2(&app, form).await), fault(&direct(&app, form).await), "{form}");
        }
    }
}

#[tokio::test]
async fn both_protocols_share_one_cache_on_every_spelling_of_the_path() {
    let app = TestApp::start("").await;
    let id = launch(&app, "web");
    app.get(format!("instances/{id}")).await.ok();
    let form = format!("DescribeInstances&InstanceId.1={id}");
    for path in ["/ec2", "/ec2/", "/ec2/aws", "/ec2/aws/"] {
        for reply in [call(&app, path, &form).await, app.get(format!("{path}?Action={form}")).await] {
            assert_eq!(texts(&reply, "instanceId"), std::slice::from_ref(&id));
        }
    }
    assert_eq!(app.sim.total_calls(), 1);
}

#[tokio::test]
async fn pages_come_only_when_asked_for_and_from_one_snapshot() {
    let app = TestApp::start("").await;
    let ids = app.sim.ec2().seed(1200);
    let whole = ec2(&app, DESCRIBE).await;
    assert_eq!((texts(&whole, "instanceId"), texts(&whole, "nextToken")), (ids.clone(), vec![]));

    let first = ec2(&app, "DescribeInstances&MaxResults=1000").await;
    app.sim.ec2().remove(&ids[1100]);
    app.delete("cache").await.expect(204);
    let next = format!("DescribeInstances&MaxResults=1000&NextToken={}", texts(&first, "nextToken")[0]);
    let second = ec2(&app, &next).await;
    assert_eq!([texts(&first, "instanceId"), texts(&second, "instanceId"), texts(&second, "nextToken")].concat(), ids);
    assert_eq!(app.sim.calls(DESCRIBE), 2);
    let other_filters = ec2(&app, &format!("{next}&Filter.1.Name=vpc-id&Filter.1.Value.1=x")).await;
    assert_eq!(fault(&other_filters), (400, "InvalidPaginationToken".into()));
}

#[tokio::test]
async fn other_reads_are_collapsed_cached_and_signed_by_the_gateway() {
    let app = TestApp::start("").await;
    for reply in join_all((0..50).map(|_| ec2(&app, "DescribeVpcs"))).await {
        assert!(!texts(&reply, "vpcId").is_empty());
    }
    let log = app.sim.log("*");
    assert_eq!((log.len(), log[0].access_key_id.as_deref()), (1, Some("FAKE-ACCESS-KEY")));
    app.sim.fail("DescribeVpcs", Fault::Truncated);
    app.sim.fail_next("DescribeSubnets", 1, Fault::Garbled);
    assert_eq!((ec2(&app, "DescribeSubnets").await.status, app.sim.calls("DescribeSubnets")), (200, 2));
}

#[tokio::test]
async fn writes_and_reads_off_the_list_never_reach_the_cloud() {
    let app = TestApp::start("allow_writes = true\nec2_actions = [\"DescribeRegions\"]").await;
    for (form, status, code) in [
        ("TerminateInstances&InstanceId.1=i-0000000a", 403, "UnauthorizedOperation"),
        ("DescribeInstanceAttribute&Attribute=userData", 403, "UnauthorizedOperation"),
        ("DescribeVpcs", 403, "UnauthorizedOperation"),
        ("%3Cx%3E%00", 403, "UnauthorizedOperation"),
        ("DescribeRegions&Action=TerminateInstances", 400, "InvalidParameterValue"),
        ("DescribeRegions&action=TerminateInstances", 400, "UnknownParameter"),
    ] {
        assert_eq!(fault(&ec2(&app, form).await), (status, code.into()), "{form}");
    }
    assert_eq!(fault(&app.get("/ec2/aws").await), (400, "MissingAction".into()));
    assert_eq!(app.sim.total_calls(), 0);
    assert_eq!(ec2(&app, "DescribeRegions").await.status, 200);
}

#[tokio::test]
async fn a_parameter_unknown_here_goes_to_ec2() {
    let app = TestApp::start("").await;
    ec2(&app, "DescribeInstances&Novelty=1").await;
    assert_eq!(app.sim.log(DESCRIBE)[0].params.get("Novelty"), Some("1"));
}

#[tokio::test]
async fn a_failing_cloud_is_an_error_that_clients_retry_unless_stale_answers_are_allowed() {
    for (stale, fault_kind, expected) in [
        (false, Fault::Throttle, (503, "RequestLimitExceeded")),
        (false, Fault::DropRequest, (503, "Unavailable")),
        (true, Fault::Throttle, (200, "")),
    ] {
        let app = TestApp::start(&format!("max_attempts = 1\ncache = {{ stale_over_ec2 = {stale} }}")).await;
        let forms = [
            DESCRIBE.to_owned(),
            format!("DescribeInstances&InstanceId.1={}", launch(&app, "web")),
            "DescribeVpcs".to_owned(),
        ];
        for form in &forms {
            assert_eq!(ec2(&app, form).await.status, 200);
        }
        app.advance(31);
        app.sim.fail("*", fault_kind);
        for form in &forms {
            assert_eq!(fault(&ec2(&app, form).await), (expected.0, expected.1.into()), "{form}");
        }
    }
}

#[tokio::test]
async fn the_signed_region_chooses_the_cloud_and_another_regions_is_refused() {
    let west = "provider = \"aws\"\nregion = \"eu-west-1\"";
    let app = Setup::new().await.aws("").cloud("west", west).cloud("west-too", west).start().await;
    let ask = async |path: &str, region| {
        fault(&app.get(format!("{path}?Action=DescribeInstances")).header("authorization", &signed_for(region)).await)
    };
    assert_eq!(ask("/ec2/aws", "eu-west-1").await, (401, "AuthFailure".into()));
    assert_eq!(ask("/ec2", "ap-south-1").await, (401, "AuthFailure".into()));
    assert_eq!(ask("/ec2", "eu-west-1").await, (400, "InvalidParameterValue".into()));
    assert_eq!(app.sim.total_calls(), 0);
    assert_eq!((ask("/ec2", "us-east-1").await.0, ask("/ec2/west", "eu-west-1").await.0), (200, 200));
    assert_eq!(
        app.sim.log(DESCRIBE).into_iter().filter_map(|call| call.region).collect::<Vec<_>>(),
        ["us-east-1", "eu-west-1"]
    );
}

#[tokio::test]
async fn a_client_keeps_its_scope_freshness_and_rate_here_too() {
    let setup = Setup::new().await.aws("").cloud("other", "provider = \"aws\"\nregion = \"eu-west-1\"");
    let app =
        setup.client("karpenter", "max_age = \"0s\"\nclouds = [\"aws\"]").client("slow", "rate = 0.01").start().await;
    assert_eq!(fault(&ec2(&app, DESCRIBE).await), (401, "AuthFailure".into()));
    let karpenter = app.as_client("karpenter");
    assert_eq!(fault(&call(&karpenter, "/ec2/other", DESCRIBE).await), (403, "UnauthorizedOperation".into()));
    for client in [&karpenter, &karpenter, &app.as_client("slow")] {
        assert_eq!(ec2(client, DESCRIBE).await.status, 200);
    }
    assert_eq!(fault(&ec2(&app.as_client("slow"), DESCRIBE).await), (503, "RequestLimitExceeded".into()));
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn a_forwarded_reply_from_before_a_change_stands_in_as_stale_while_ec2_fails() {
    let app = TestApp::start("max_attempts = 1\ncache = { stale_over_ec2 = true }").await;
    let id = launch(&app, "web");
    let read = || app.get("/ec2?Action=DescribeCapacityReservations");
    assert_eq!(read().await.status, 200);
    app.delete(format!("cache?kind=instances&id={id}")).await.expect(204);
    app.sim.fail("DescribeCapacityReservations", Fault::Unavailable);
    let reply = read().await;
    assert_eq!((reply.status, reply.is_stale()), (200, true), "{}", reply.text);
    assert_eq!(app.sim.calls("DescribeCapacityReservations"), 2);
}
