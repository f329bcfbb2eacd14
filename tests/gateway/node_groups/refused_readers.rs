//! A reader whose own lane is full is refused, and no other reader is affected.

use fleetgate::sim::{GroupSpec, ImageSpec, Provider};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};

use super::fixture::{encoded, prepare};
use crate::harness::{Request, Setup, eventually};

/// A client may have eight calls waiting, and they wait long.
const SCARCE: &str = "budget = { rate = 0.1, burst = 60 }\ntimeout = \"100s\"";

/// Sends rounds of requests, and leaves those that are not answered waiting, until one is refused.
async fn flood_until_refused(round: impl Fn(usize) -> Vec<Request>) {
    for number in 0.. {
        let mut replies: FuturesUnordered<_> = round(number).into_iter().map(Request::spawn).collect();
        while let Ok(Some(reply)) = tokio::time::timeout(std::time::Duration::from_secs(1), replies.next()).await {
            if reply.unwrap().json["code"] == "overloaded" {
                return;
            }
        }
    }
}

#[tokio::test]
async fn a_refusal_does_not_mark_a_group_as_failed() {
    let (setup, ids) = prepare(Provider::Oci, [1; 12].map(GroupSpec::sized), SCARCE).await;
    let app = setup.client("flood", "").client("quiet", "").start().await;
    let flood = app.as_client("flood").on_cloud("oci");
    let quiet = app.as_client("quiet").on_cloud("oci");
    quiet.get("node-groups").await.ok();
    let read = |id: &String| flood.get(format!("node-groups/{}", encoded(id))).no_cache();
    flood_until_refused(|_| ids.iter().map(read).collect()).await;
    let groups = quiet.get("node-groups").await.ok();
    let errors: Vec<_> = groups["items"].as_array().unwrap().iter().map(|group| &group["error"]).collect();
    assert_eq!(errors, [&Value::Null; 12]);
}

#[tokio::test]
async fn a_refusal_does_not_mark_a_class_as_failed() {
    let setup = Setup::new().await.aws(SCARCE).client("flood", "").client("admin", "role = \"admin\"");
    setup.sim.ec2().add_image(ImageSpec::named("node-1"));
    let app = setup.start().await;
    let flood = app.as_client("flood");
    let admin = app.as_client("admin");
    admin.put("node-classes/web", json!({ "ami_selector_terms": [{ "name": "node-*" }] })).await.expect(201);
    let status = async || admin.get("node-classes/web").await.ok()["status"].clone();
    let ready = eventually(status, |status| status["amis"][0].is_object()).await;

    let resolve = |name: String| flood.post("images/resolve", json!({ "terms": [{ "name": name }] }));
    flood_until_refused(|round| (0..20).map(|n| resolve(format!("{round}-{n}"))).collect()).await;
    flood.get("node-classes/web").no_cache().await.problem(503, "overloaded");
    assert_eq!(status().await["conditions"], ready["conditions"]);
}
