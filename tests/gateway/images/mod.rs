//! Images and node classes: the same terms give the same images, and a failure is never taken for no match.

mod causes;
mod class_status;
mod manifests;
mod node_classes;
mod resolution;
mod unknown;
mod unreadable;

use chrono::{DateTime, TimeDelta};
use fleetgate::sim::{Fault, ImageSpec, Rule, Sim};
use serde_json::{Value, json};

use crate::harness::{Setup, TestApp, eventually};
use crate::reservations::{ids, page_rows, text_of};

const DESCRIBE: &str = "DescribeImages";
const GET_PARAMETER: &str = "GetParameter";
/// No retries, so that every call is one that the test caused.
const QUIET: &str = "refresh = \"1000h\"\nmax_attempts = 1\nbudget = { rate = 1000, burst = 1000 }";

/// An image of this account, made on that day of 1970.
fn image(id: &str, name: &str, day: i64) -> ImageSpec {
    let created_at = DateTime::UNIX_EPOCH + TimeDelta::days(day);
    ImageSpec { id: Some(id.into()), created_at, ..ImageSpec::named(name) }
}

/// Stores a class, and returns its status once every term has been read or has failed.
async fn stored_status(app: &TestApp, name: &str, spec: Value) -> Value {
    let path = format!("node-classes/{name}");
    app.put(&path, spec).await.expect(201);
    let is_settled = |status: &Value| !status["conditions"].to_string().contains("Reconciling");
    eventually(async || app.get(&path).await.ok()["status"].clone(), is_settled).await
}

/// The text of a class's page.
async fn class_page(app: &TestApp, name: &str) -> String {
    text_of(&app.get(format!("/node-class?cloud=aws&name={name}")).await.text)
}

/// `ami-a1` to `ami-a5`, under the parameters of `al2023@latest` for Kubernetes 1.32.
fn publish_al2023(sim: &Sim) {
    let builds = ["x86_64/standard", "x86_64/nvidia", "x86_64/neuron", "arm64/standard", "arm64/nvidia"];
    for (number, build) in (1..).zip(builds) {
        let id = format!("ami-a{number}");
        let architecture = build.split('/').next().unwrap().to_owned();
        sim.ec2().add_image(ImageSpec { owner: "amazon".into(), architecture, ..image(&id, build, 1) });
        sim.ssm()
            .put(&format!("/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/{build}/recommended/image_id"), &id);
    }
}
