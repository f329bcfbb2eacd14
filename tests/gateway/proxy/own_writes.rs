//! A tool reads its own writes as soon as EC2 shows them, however much is cached.

use fleetgate::sim::{Fault, InstanceSpec};

use super::{EC2_LAG, LAG_WINDOW, RUN, Tool, lag, prepare, start};
use crate::harness::TestApp;
use crate::instances::DESCRIBE;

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
async fn readers_on_the_other_doors_see_it_too() {
    let (app, tool, id) = warm("").await;
    let groups = async || app.as_client("reader").get("/ec2?Action=DescribeSecurityGroups").await.status;
    assert_eq!(groups().await, 200);
    tool.ok(&format!("TerminateInstances&InstanceId.1={id}")).await;
    app.advance(EC2_LAG + 1);
    assert_eq!(app.as_client("reader").get(format!("instances/{id}")).await.ok()["state"], "terminated");
    assert_eq!((groups().await, app.sim.calls("DescribeSecurityGroups")), (200, 2));
}
