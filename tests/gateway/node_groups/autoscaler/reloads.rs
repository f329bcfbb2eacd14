//! Autoscalers that stay, change, come and go at a reload.

use super::*;
use crate::harness::grpc::FAILED_PRECONDITION;

const AWS: Provider = Provider::Aws;

/// The groups `a` and `b`. The autoscaler `blue` has the first.
async fn start() -> (TestApp, Autoscaler) {
    let (setup, _) = prepare(AWS, ["a", "b"].map(|name| GroupSpec::sized(1).named(name)), "").await;
    let app = with_autoscaler(setup, "blue", AWS, "node_groups = [\"a\"]").start_from_file().await;
    let blue = Autoscaler::connect(&app, "blue").await;
    eventually(async || blue.group_ids().await, |ids| *ids == ["a"]).await;
    (app, blue)
}

#[tokio::test]
async fn one_connection_lasts_through_a_restart_of_its_cloud_and_a_change_of_its_groups() {
    let (mut app, blue) = start().await;
    let group = Group::new(&app, &app.sim, AWS, "a");
    app.edit("max_attempts = 3", "max_attempts = 4");
    let calls = async {
        for _ in 0..200 {
            assert_eq!(blue.group_ids().await, ["a"]);
        }
    };
    tokio::join!(app.reload(), calls);
    blue.0.call("NodeGroupIncreaseSize", Message::default().with_number(1, 1).with_bytes(2, "a")).await.unwrap();
    assert_eq!((blue.size(&group).await, group.writes()), (2, 1));

    app.reload_with("node_groups = [\"a\"]", "node_groups = [\"b\"]").await;
    eventually(async || blue.group_ids().await, |ids| *ids == ["b"]).await;
}

#[tokio::test]
async fn ports_are_opened_and_closed_and_the_others_are_left_alone() {
    let (mut app, blue) = start().await;
    let green = "[autoscalers.green]\ncloud = \"aws\"\nlisten = \"127.0.0.1:0\"\nnode_groups = [\"b\"]\n";
    app.reload_with("", green).await;
    let address = app.autoscaler_address("green").await;
    let connected = Autoscaler::connect(&app, "green").await;
    eventually(async || connected.group_ids().await, |ids| *ids == ["b"]).await;

    app.reload_with(green, "").await;
    eventually(async || tokio::net::TcpStream::connect(address).await.is_err(), |is_closed| *is_closed).await;
    assert_eq!(blue.group_ids().await, ["a"]);
    assert_eq!(app.get("/v1/autoscalers").await.ok()["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_mismatch_of_provider_ids_still_stops_a_deletion_after_a_reload() {
    let (mut app, blue) = start().await;
    let group = Group::new(&app, &app.sim, AWS, "a");
    let listed = blue.instances(&group).await.remove(0).id;
    blue.group_of(&listed.replacen("aws", "ec2", 1)).await;
    for (old, new) in [("max_attempts = 3", "max_attempts = 4"), ("listen", "reserved = { cpu = \"1\" }\nlisten")] {
        app.reload_with(old, new).await;
        let deleted = blue.delete_nodes(&group, [unregistered(&listed)]).await;
        assert_refused(deleted, FAILED_PRECONDITION, "`provider_id_prefix`");
    }
    assert_eq!(group.writes(), 0);
}
