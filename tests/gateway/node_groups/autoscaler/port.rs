//! The port itself.

use fleetgate::sim::{GroupSpec, Provider};
use tokio::net::{TcpListener, TcpStream};

use super::super::fixture::prepare;
use super::{Autoscaler, assert_refused, node, one};
use crate::harness::grpc::Message;

#[tokio::test]
async fn a_bad_message_is_refused_and_the_connection_goes_on() {
    let (_app, blue, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    blue.0.call("NodeGroupIncreaseSize", Message(vec![0xff; 20])).await.unwrap_err();
    let huge = Message::default().with_bytes(1, node(&"x".repeat(600_000)));
    assert!(blue.0.call("NodeGroupForNode", huge).await.unwrap_err().message.contains("too large"));
    assert_refused(blue.0.call("Teleport", Message::default()).await, 12, "externalgrpc");
    assert_eq!((blue.size(&group).await, group.writes()), (2, 0));
}

#[tokio::test]
async fn idle_connections_keep_no_autoscaler_out() {
    let (app, _, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(app.autoscaler_address("blue").await).await.unwrap());
    }
    assert_eq!(Autoscaler::connect(&app, "blue").await.size(&group).await, 2);
}

#[tokio::test]
async fn a_stop_waits_for_a_write_and_answers_it() {
    let (app, blue, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let gate = app.sim.hold_next(Provider::Aws.resize_action());
    let stop = async {
        gate.arrived().await;
        tokio::join!(app.stop(), async { gate.release() })
    };
    let (written, _) = tokio::join!(blue.increase(&group, 1), stop);
    assert_eq!((written, group.desired()), (Ok(()), 3));
}

#[tokio::test]
async fn calls_are_counted_under_the_autoscalers_name() {
    let (app, blue, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let requests = async || {
        let stats = app.get("/v1/stats").await.ok();
        let mut clients = stats["clients"].as_array().unwrap().iter();
        clients.find(|client| client["name"] == "blue").unwrap()["requests"].as_u64().unwrap()
    };
    let before = requests().await;
    blue.size(&group).await;
    assert_eq!(requests().await, before + 1);
}

#[tokio::test]
async fn a_port_in_use_names_the_autoscaler() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (mut setup, _) = prepare(Provider::Aws, [], "").await;
    setup.settings += &format!("[autoscalers.blue]\ncloud = \"aws\"\nlisten = \"{}\"\n", taken.local_addr().unwrap());
    let error = setup.gateway().await.err().unwrap();
    assert!(error.starts_with("autoscaler `blue`: cannot listen on"), "{error}");
}
