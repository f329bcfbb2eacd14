//! The simulator's own promises, checked over the wire. The official SDKs check its formats in `tests/interop`.

mod control;
mod devices;
mod groups;
mod instances;
mod launches;
mod read_lag;
mod signatures;
mod steering;

use std::time::Duration;

use super::{Sim, SimOptions};
use crate::clock::Clock;

#[derive(Clone)]
struct Bench {
    sim: Sim,
    clock: Clock,
    http: reqwest::Client,
}

impl Bench {
    async fn start() -> Self {
        let clock = Clock::default();
        let sim = Sim::start(SimOptions { clock: clock.clone(), ..SimOptions::default() }).await.unwrap();
        Self { sim, clock, http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    /// The reply's body, or `None` if the connection closed.
    async fn query(&self, form: String) -> Option<String> {
        self.http.post(self.sim.endpoint()).body(form).send().await.ok()?.text().await.ok()
    }

    async fn describe(&self, params: &str) -> String {
        self.query(format!("Action=DescribeInstances&{params}")).await.unwrap()
    }

    async fn ec2(&self, action: &str, params: &str) -> String {
        self.query(format!("Action={action}&{params}")).await.unwrap()
    }

    /// The error's code, or nothing after a success.
    async fn code(&self, action: &str, params: &str) -> String {
        texts(&self.ec2(action, params).await, "Code").concat()
    }

    /// The state that `DescribeInstances` shows, or its error's code.
    async fn state(&self, id: &str) -> String {
        let reply = self.describe(&format!("InstanceId.1={id}")).await;
        [texts(&reply, "name"), texts(&reply, "Code")].concat().concat()
    }

    async fn run_instance(&self) -> String {
        texts(&self.ec2("RunInstances", "ImageId=ami-0000000a&MinCount=1&MaxCount=1").await, "instanceId").remove(0)
    }

    async fn scaling(&self, action: &str, params: &str) -> Option<String> {
        self.query(format!("Version=2011-01-01&Action={action}&{params}")).await
    }

    async fn resize(&self, group: &str, size: u32) -> Option<String> {
        self.scaling("SetDesiredCapacity", &format!("AutoScalingGroupName={group}&DesiredCapacity={size}")).await
    }
}

/// The text of every element called `name`.
fn texts(xml: &str, name: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let elements = document.descendants().filter(|node| node.tag_name().name() == name);
    elements.map(|node| node.text().unwrap_or_default().to_owned()).collect()
}
