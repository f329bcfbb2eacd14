//! A reply that is cut short, garbled, endless or from somebody else is an error and never data.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::{IntoResponse, Redirect, Response};
use fleetgate::sim::{Fault, GroupSpec, OCI_COMPARTMENT, Provider};
use serde_json::json;

use super::fixture::{BOTH, Cloud, items, slow_to_leave};
use super::{check, with_cloud};
use crate::harness::Setup;

/// A cloud whose endpoint answers every request with `reply`, and the count of those requests.
async fn answering(provider: Provider, lines: &str, reply: fn() -> Response) -> (Setup, Arc<AtomicUsize>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut setup = with_cloud(Setup::new().await, provider, lines);
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    setup.settings = setup.settings.replace(&setup.sim.endpoint(), &endpoint);
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let router = axum::Router::new().fallback(move |_body: String| async move {
        counted.fetch_add(1, Ordering::SeqCst);
        reply()
    });
    tokio::spawn(axum::serve(listener, router).into_future());
    (setup, requests)
}

#[tokio::test]
async fn a_broken_read_changes_nothing_and_permits_no_write() {
    let reads = [
        (Provider::Tencent, "DescribeAutoScalingGroups"),
        (Provider::Tencent, "DescribeAutoScalingInstances"),
        (Provider::Oci, "GetNodePool"),
    ];
    for (provider, action) in reads {
        for fault in [Fault::Truncated, Fault::Garbled] {
            let cloud = Cloud::start(Setup::new().await, provider, [GroupSpec::sized(3)], "max_attempts = 2").await;
            cloud.sim.fail(action, fault);
            cloud.get(cloud.path("/nodes")).no_cache().await.problem(503, "cloud-unavailable");
            assert_eq!(cloud.sim.calls(action), 2);
            assert_eq!(items(cloud.get(cloud.path("/nodes")).await.ok()).len(), 3);
            cloud.decrease(1).await.problem(503, "cloud-unavailable");
            assert_eq!(cloud.sim.calls(provider.resize_action()), 0);
        }
    }
}

#[tokio::test]
async fn a_removal_with_a_broken_reply_is_settled_by_reading_and_never_repeated() {
    for provider in BOTH {
        for fault in [Fault::Truncated, Fault::Garbled, Fault::ErrorAfterApply, Fault::DropReply] {
            let cloud = Cloud::one(provider, slow_to_leave(3)).await;
            cloud.sim.fail(provider.remove_action(), fault);
            assert_eq!(cloud.remove(&cloud.members()[..1]).await.ok()["target_size"], 2);
            assert_eq!((cloud.desired(), cloud.sim.calls(provider.remove_action())), (2, 1));
        }
    }
}

#[tokio::test]
async fn status_200_from_somebody_else_does_not_acknowledge_a_write() {
    let spec = GroupSpec::sized(3);
    let cloud = Cloud::start(Setup::new().await, Provider::Oci, [spec], "timeout = \"3s\"").await;
    cloud.sim.fail("UpdateNodePool", Fault::code(200, "Welcome", "Please sign in."));
    cloud.increase(1).await.problem(504, "outcome-unknown");
    assert_eq!((cloud.desired(), cloud.sim.calls("UpdateNodePool")), (3, 1));
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_an_oversized_reply_not_kept() {
    type MakeResponse = fn() -> Response;
    let replies: [(MakeResponse, &str); 2] = [
        (|| Redirect::temporary("/elsewhere").into_response(), "status 307"),
        (|| vec![b' '; (16 << 20) + 1].into_response(), "larger than 16 MiB"),
    ];
    for (reply, cause) in replies {
        let (setup, requests) = answering(Provider::Oci, "max_attempts = 1", reply).await;
        let (passed, output) = check(&setup).await;
        assert!(!passed && output.contains(cause), "{output}");
        assert_eq!(requests.load(Ordering::SeqCst), 1);
    }
}

#[tokio::test]
async fn a_page_that_names_itself_as_the_next_ends_the_listing() {
    let lines = format!("refresh = \"24h\"\ncompartment_id = {OCI_COMPARTMENT:?}\ndiscover_tags = {{ a = \"*\" }}");
    let (setup, requests) = answering(Provider::Oci, &lines, || ([("opc-next-page", "1")], "[]").into_response()).await;
    let app = setup.start().await;
    let detail = app.on_cloud("oci").post("refresh", json!({})).await.problem(503, "cloud-unavailable");
    assert!(detail.contains("do not end"), "{detail}");
    // Two pages for this refresh, and two for the one at the start.
    assert!(requests.load(Ordering::SeqCst) <= 4);
}
