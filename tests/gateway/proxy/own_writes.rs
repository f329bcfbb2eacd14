//! A tool reads its own writes as soon as EC2 shows them, however much is cached.

use std::time::Duration;

use fleetgate::sim::{Fault, InstanceSpec};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::{EC2_LAG, LAG_WINDOW, RUN, Tool, lag, prepare, start};
use crate::harness::{TestApp, eventually};
use crate::instances::{DESCRIBE, until_saved};

const STATE: &str = "instance-state-name";

/// One running instance, with its lookup and the listing of running instances cached. EC2 lags.
async fn warm(lines: &str) -> (TestApp, Tool, String) {
    let setup = prepare(lines).await;
    let id = setup.sim.ec2().launch(InstanceSpec::default());
    let app = setup.start().await;
    let tool = Tool::new(&app, "tool");
    assert_eq!(tool.ok(DESCRIBE).await.all("instanceId"), std::slice::from_ref(&id));
    assert_eq!(tool.list(STATE, "running").await, std::slice::from_ref(&id));
    tool.describe(&id).await;
    lag(&app);
    app.sim.reset_calls();
    (app, tool, id)
}

/// Listings and crawls, as against lookups by id.
fn listings(app: &TestApp) -> usize {
    app.sim.log(DESCRIBE).iter().filter(|call| call.params.get("InstanceId.1").is_none()).count()
}

const BOTH_WAYS: [&str; 2] = ["", "inventory = \"1day\""];

#[tokio::test]
async fn a_launch_shows_as_soon_as_ec2_shows_it() {
    for lines in BOTH_WAYS {
        let (app, tool, old) = warm(lines).await;
        let new = tool.launch().await;
        tool.describe(&new).await.assert_error(400, "InvalidInstanceID.NotFound", &new);
        assert_eq!(tool.list(STATE, "running").await, std::slice::from_ref(&old));

        app.advance(EC2_LAG + 1);
        assert_eq!(tool.list(STATE, "running").await, crate::instances::sorted(vec![old, new.clone()]));
        assert_eq!(tool.describe(&new).await.first("instanceId"), new);
        assert_eq!(listings(&app), 0, "{lines}");
    }
}

#[tokio::test]
async fn what_was_read_while_ec2_lagged_does_not_outlive_the_window() {
    for lines in BOTH_WAYS {
        let (app, tool, id) = warm(lines).await;
        tool.ok(&format!("CreateTags&ResourceId.1={id}&Tag.1.Key=owner&Tag.1.Value=us")).await;
        assert_eq!(tool.list("tag:owner", "us").await, [""; 0]);
        assert!(!tool.describe(&id).await.text.contains("<key>owner</key>"));

        app.advance(LAG_WINDOW + 1);
        app.sim.reset_calls();
        for _ in 0..3 {
            assert_eq!(tool.list("tag:owner", "us").await, std::slice::from_ref(&id));
            assert!(tool.describe(&id).await.text.contains("<key>owner</key>"));
        }
        assert_eq!(app.sim.calls(DESCRIBE), 1, "it is cached again");
    }
}

#[tokio::test]
async fn a_write_that_failed_or_lost_its_reply_shows_too() {
    for fault in [Fault::DropReply, Fault::ErrorAfterApply] {
        let (app, tool, id) = warm("").await;
        app.sim.fail_next("TerminateInstances", 1, fault);
        assert_ne!(tool.call(&format!("TerminateInstances&InstanceId.1={id}")).await.status, 200);
        assert_eq!(tool.list(STATE, "running").await.len(), 1);
        app.advance(EC2_LAG + 1);
        assert_eq!((tool.list(STATE, "running").await.len(), listings(&app)), (0, 0));
    }
}

#[tokio::test]
async fn a_launch_whose_ids_were_lost_is_listed() {
    for lines in BOTH_WAYS {
        let (app, tool, old) = warm(lines).await;
        app.sim.fail_next("RunInstances", 1, Fault::DropReply);
        assert_eq!(tool.call(RUN).await.status, 400);
        assert_eq!(tool.list(STATE, "running").await.len(), 1);
        app.advance(EC2_LAG + 1);
        assert_eq!(tool.list(STATE, "running").await.len(), 2);
        // Each listing went to EC2 by its own filter, and lookups are still cached.
        tool.describe(&old).await;
        assert!(app.sim.log(DESCRIBE).iter().all(|call| call.params.get("Filter.1.Name") == Some(STATE)));
    }
}

#[tokio::test]
async fn a_write_that_names_only_an_interface_shows_on_its_instance() {
    let (app, tool, id) = warm("").await;
    let before = tool.describe(&id).await;
    let interface = before.first("networkInterfaceId");
    tool.ok(&format!("AssignPrivateIpAddresses&NetworkInterfaceId={interface}&SecondaryPrivateIpAddressCount=2")).await;
    assert_eq!(app.sim.calls(DESCRIBE), 0, "the index knows its instance");
    tool.describe(&id).await;
    app.advance(EC2_LAG + 1);
    assert_eq!(tool.describe(&id).await.all("privateIpAddress").len(), before.all("privateIpAddress").len() + 2);
}

#[tokio::test]
async fn an_attachment_that_ec2_does_not_show_yet_is_known_from_its_write() {
    let (app, tool, id) = warm("").await;
    let subnet = tool.describe(&id).await.first("subnetId");
    let interface = tool.ok(&format!("CreateNetworkInterface&SubnetId={subnet}")).await.first("networkInterfaceId");
    let attach = format!("AttachNetworkInterface&InstanceId={id}&NetworkInterfaceId={interface}&DeviceIndex=1");
    let attachment = tool.ok(&attach).await.first("attachmentId");
    // Just before the first write's window ends, with nothing read since.
    app.advance(LAG_WINDOW - 50);
    tool.ok(&format!("DetachNetworkInterface&AttachmentId={attachment}")).await;
    assert_eq!(app.sim.calls(DESCRIBE), 0);
    app.advance(60);
    assert!(tool.describe(&id).await.text.contains(&interface));
    app.advance(EC2_LAG);
    assert!(!tool.describe(&id).await.text.contains(&interface));
}

#[tokio::test]
async fn the_holder_of_an_unknown_volume_is_asked_for_once() {
    let (app, tool) = start("").await;
    let id = tool.launch().await;
    let zone = app.sim.ec2().instance(&id).unwrap().zone;
    let volume = tool.ok(&format!("CreateVolume&AvailabilityZone={zone}&Size=8")).await.first("volumeId");
    tool.ok(&format!("AttachVolume&InstanceId={id}&VolumeId={volume}&Device=/dev/sdf")).await;
    app.advance(2 * LAG_WINDOW);
    let app = app.restart().await;
    let tool = Tool::new(&app, "tool");
    lag(&app);

    app.sim.fail_next("DetachVolume", 1, Fault::DropReply);
    assert_eq!(tool.call(&format!("DetachVolume&VolumeId={volume}")).await.status, 400);
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    assert!(tool.describe(&id).await.text.contains(&volume));
    app.advance(EC2_LAG + 1);
    assert!(!tool.describe(&id).await.text.contains(&volume));
}

#[tokio::test]
async fn a_write_just_before_a_restart_shows_too() {
    let (app, tool, id) = warm("").await;
    tool.ok(&format!("TerminateInstances&InstanceId.1={id}")).await;
    let app = app.restart().await;
    let tool = Tool::new(&app, "tool");
    assert_eq!(tool.list(STATE, "running").await.len(), 1);
    app.advance(EC2_LAG + 1);
    assert_eq!(tool.list(STATE, "running").await.len(), 0);
}

#[tokio::test]
async fn a_stored_inventory_is_corrected_for_a_write_that_a_crash_kept_from_it() {
    let (app, tool, id) = warm(BOTH_WAYS[1]).await;
    until_saved(&app.as_client("reader")).await;
    tool.ok(&format!("TerminateInstances&InstanceId.1={id}")).await;
    let setup = app.stop().await;
    let mut database = SqliteConnectOptions::new().filename(setup.database()).connect().await.unwrap();
    sqlx::query("UPDATE inventories SET outdated = '[]'").execute(&mut database).await.unwrap();
    setup.clock.advance(Duration::from_hours(1));
    let app = setup.start().await;
    assert_eq!(Tool::new(&app, "tool").list(STATE, "running").await.len(), 0);
    assert_eq!((app.sim.calls(DESCRIBE), listings(&app)), (1, 0));
}

#[tokio::test]
async fn readers_on_the_other_doors_see_it_too() {
    let (app, tool, id) = warm("").await;
    let reader = app.as_client("reader");
    let calls_after_reading = async |action: &str| {
        assert_eq!(reader.get(format!("/ec2?Action={action}")).await.status, 200);
        app.sim.calls(action)
    };
    assert_eq!((calls_after_reading("DescribeTags").await, calls_after_reading("DescribeVpcs").await), (1, 1));
    tool.ok(&format!("TerminateInstances&InstanceId.1={id}")).await;
    assert_eq!(calls_after_reading("DescribeTags").await, 2);
    app.advance(EC2_LAG + 1);
    assert_eq!(reader.get(format!("instances/{id}")).await.ok()["state"], "terminated");
    assert_eq!((calls_after_reading("DescribeTags").await, calls_after_reading("DescribeVpcs").await), (3, 1));
}

#[tokio::test]
async fn a_launch_that_the_tool_gave_up_on_is_listed_while_its_call_is_still_out() {
    let (app, tool, _) = warm("timeout = \"1h\"").await;
    let reply = app.sim.hold_next("RunInstances");
    tokio::select! {
        _ = tool.call(RUN) => panic!("its reply is held"),
        _ = reply.arrived() => {}
    }
    app.advance(EC2_LAG + 1);
    eventually(async || tool.list(STATE, "running").await.len(), |listed| *listed == 2).await;
    reply.release();
}

#[tokio::test]
async fn a_listing_that_cannot_show_a_write_fails_even_where_stale_answers_are_allowed() {
    let (app, tool, _) = warm("max_attempts = 1\ncache = { ttl = \"1h\", stale_over_ec2 = true }").await;
    tool.launch().await;
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    let listing = format!("DescribeInstances&Filter.1.Name={STATE}&Filter.1.Value.1=running");
    assert!(tool.call(&listing).await.status >= 500);
    assert!(app.as_client("reader").get(format!("/ec2?Action={listing}")).await.status >= 500);
}

#[tokio::test]
async fn a_refused_write_or_a_new_listing_costs_no_further_call() {
    let (app, tool, _) = warm("").await;
    assert_eq!(
        Tool { secret: "wrong", ..tool.clone() }.call("DisassociateAddress&PublicIp=192.0.2.1").await.status,
        400
    );
    tool.list(STATE, "running").await;
    assert_eq!(app.sim.calls(DESCRIBE), 0);
    tool.launch().await;
    tool.list("tag:never", "listed").await;
    assert_eq!(app.sim.calls(DESCRIBE), 1);
    // That a thing is attached to nothing is remembered too.
    for _ in 0..3 {
        tool.call("DetachVolume&VolumeId=vol-0000000a").await;
    }
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn an_inventory_that_a_lost_launch_outdated_is_replaced_after_the_window() {
    let (app, tool, _) = warm(BOTH_WAYS[1]).await;
    app.sim.fail_next("RunInstances", 1, Fault::DropReply);
    tool.call(RUN).await;
    app.advance(LAG_WINDOW + 1);
    eventually(async || listings(&app), |crawls| *crawls == 1).await;
    assert_eq!((tool.ok(DESCRIBE).await.all("instanceId").len(), app.sim.calls(DESCRIBE)), (2, 1));
}

#[tokio::test]
async fn a_crawl_inside_the_window_does_not_put_off_the_one_after_it() {
    let (app, tool, _) = warm("inventory = \"250s\"").await;
    app.sim.fail_next("RunInstances", 1, Fault::DropReply);
    tool.call(RUN).await;
    app.advance(250);
    eventually(async || listings(&app), |crawls| *crawls == 1).await;
    app.advance(LAG_WINDOW - 250 + 1);
    eventually(async || listings(&app), |crawls| *crawls == 2).await;
}

#[tokio::test]
async fn a_listing_that_joins_one_from_before_a_launch_shows_the_launch() {
    let (app, tool) = start("timeout = \"1h\"").await;
    let reply = app.sim.hold_next(DESCRIBE);
    let launch_and_list = async {
        reply.arrived().await;
        let id = tool.launch().await;
        let release = async {
            let requests = async || {
                let stats = app.as_client("admin").get("/v1/stats").await.ok();
                let clients = stats["clients"].as_array().unwrap();
                clients.iter().find(|client| client["name"] == "tool").unwrap()["requests"].clone()
            };
            eventually(requests, |count| *count == 6).await;
            reply.release();
        };
        let later = futures::future::join_all((0..4).map(|_| tool.list(STATE, "running")));
        assert_eq!(tokio::join!(later, release).0, vec![vec![id]; 4]);
    };
    tokio::join!(tool.list(STATE, "running"), launch_and_list);
    assert_eq!(listings(&app), 1);
}

#[tokio::test]
async fn a_volume_that_was_free_has_its_holder_asked_for_after_an_attach_without_a_reply() {
    let (app, tool) = start("").await;
    let id = tool.launch().await;
    let zone = app.sim.ec2().instance(&id).unwrap().zone;
    let volume = tool.ok(&format!("CreateVolume&AvailabilityZone={zone}&Size=8")).await.first("volumeId");
    let detach = format!("DetachVolume&VolumeId={volume}");
    assert_eq!(tool.call(&detach).await.status, 400);
    app.sim.fail_next("AttachVolume", 1, Fault::DropReply);
    tool.call(&format!("AttachVolume&InstanceId={id}&VolumeId={volume}&Device=/dev/sdf")).await;
    tool.call(&detach).await;
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn tagging_another_resource_beside_an_instance_outdates_its_cached_reply() {
    let (app, tool, id) = warm("").await;
    let mut calls = Vec::new();
    for more in ["", "", "&ResourceId.2=sg-0000000a"] {
        tool.call(&format!("CreateTags&ResourceId.1={id}{more}&Tag.1.Key=a&Tag.1.Value=b")).await;
        assert_eq!(app.as_client("reader").get("/ec2?Action=DescribeSecurityGroups").await.status, 200);
        calls.push(app.sim.calls("DescribeSecurityGroups"));
    }
    assert_eq!(calls, [1, 1, 2]);
}
