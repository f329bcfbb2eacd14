//! The door for Cluster Autoscaler. Both wire forms and mutual TLS are tested in `tests/interop`.

mod deadlines;
mod deletions;
mod groups;
mod outages;
mod placeholders;
mod port;
mod reloads;
mod replicas;
mod resizes;
mod status;
mod stopped;

use fleetgate::sim::{GroupSpec, Launches, Provider};

use super::fixture::{Group, prepare};
use crate::harness::grpc::{Channel, Message, Status};
use crate::harness::{Setup, TestApp, eventually};

const RUNNING: i64 = 1;
const CREATING: i64 = 2;
const DELETING: i64 = 3;

/// Calls as an autoscaler does.
#[derive(Clone)]
struct Autoscaler(Channel);

#[derive(Clone, Debug, PartialEq)]
struct Instance {
    id: String,
    state: i64,
    /// The class and the message of its error.
    error: Option<(i64, String)>,
}

fn with_autoscaler(mut setup: Setup, name: &str, provider: Provider, lines: &str) -> Setup {
    setup.settings +=
        &format!("[autoscalers.{name}]\ncloud = {:?}\nlisten = \"127.0.0.1:0\"\n{lines}\n", provider.name());
    setup
}

/// A gateway with the autoscaler `blue`, once that sees `offered` groups. The counts of calls are zero.
async fn start_with<const N: usize>(
    provider: Provider,
    specs: [GroupSpec; N],
    cloud_lines: &str,
    autoscaler_lines: &str,
    offered: usize,
) -> (TestApp, Autoscaler, [Group; N]) {
    let (setup, ids) = prepare(provider, specs, cloud_lines).await;
    let app = with_autoscaler(setup, "blue", provider, autoscaler_lines).start().await;
    let groups = ids.map(|id| Group::new(&app, &app.sim, provider, &id));
    let blue = Autoscaler::connect(&app, "blue").await;
    eventually(async || blue.group_ids().await, |ids| ids.len() == offered).await;
    for group in &groups {
        group.get("/template").await;
    }
    app.sim.reset_calls();
    (app, blue, groups)
}

async fn one(provider: Provider, spec: GroupSpec) -> (TestApp, Autoscaler, Group) {
    let (app, blue, [group]) = start_with(provider, [spec], "", "", 1).await;
    (app, blue, group)
}

/// It has `size` nodes, and gets no more.
async fn stalled(provider: Provider, size: u32) -> (TestApp, Autoscaler, Group) {
    one(provider, GroupSpec { launches: Launches::Stall, ..GroupSpec::sized(size) }).await
}

fn by_id(group: &Group) -> Message {
    Message::default().with_bytes(1, &group.id)
}

fn node(provider_id: &str) -> Message {
    Message::default().with_bytes(1, provider_id).with_bytes(2, "node-name")
}

/// As an autoscaler sends back an id that no Kubernetes node has.
fn unregistered(id: &str) -> Message {
    let reason = Message::default().with_bytes(1, "k8s.io/cluster-autoscaler/fake-node-reason");
    Message::default().with_bytes(1, id).with_bytes(2, id).with_bytes(4, reason.with_bytes(2, "unregistered"))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Status>, code: u32, cause: &str) {
    let status = result.unwrap_err();
    assert!(status.code == code && status.message.contains(cause), "{status:?}");
}

impl Autoscaler {
    async fn connect(app: &TestApp, name: &str) -> Self {
        Self(Channel::connect(app.autoscaler_address(name).await).await)
    }

    fn with_timeout(&self, timeout: &'static str) -> Self {
        let mut hurried = self.clone();
        hurried.0.timeout = timeout;
        hurried
    }

    /// Each with its minimum and maximum.
    async fn groups(&self) -> Result<Vec<(String, i64, i64)>, Status> {
        let groups = self.0.call("NodeGroups", Message::default()).await?.all(1);
        Ok(groups.iter().map(|group| (group.text(1), group.number(2), group.number(3))).collect())
    }

    async fn group_ids(&self) -> Vec<String> {
        self.groups().await.unwrap_or_default().into_iter().map(|(id, ..)| id).collect()
    }

    async fn group_of(&self, provider_id: &str) -> Option<String> {
        let reply = self.0.call("NodeGroupForNode", Message::default().with_bytes(1, node(provider_id))).await;
        reply.unwrap().all(1).first().map(|group| group.text(1))
    }

    async fn size(&self, group: &Group) -> i64 {
        self.0.call("NodeGroupTargetSize", by_id(group)).await.unwrap().number(1)
    }

    async fn instances(&self, group: &Group) -> Vec<Instance> {
        let read = |instance: &Message| {
            let status = instance.get(2);
            let error = status.all(2).pop().inspect(|error| assert_ne!(error.text(1), "", "it needs a code"));
            let error = error.map(|error| (error.number(3), error.text(2)));
            Instance { id: instance.text(1), state: status.number(1), error }
        };
        self.0.call("NodeGroupNodes", by_id(group)).await.unwrap().all(1).iter().map(read).collect()
    }

    async fn ids(&self, group: &Group) -> Vec<String> {
        self.instances(group).await.into_iter().map(|instance| instance.id).collect()
    }

    async fn placeholders(&self, group: &Group) -> Vec<String> {
        self.ids(group).await.into_iter().filter(|id| id.starts_with("fleetgate://")).collect()
    }

    /// The id under which an instance is listed.
    async fn id_of(&self, group: &Group, instance: &str) -> String {
        self.ids(group).await.into_iter().find(|id| id.ends_with(instance)).unwrap()
    }

    async fn template(&self, group: &Group) -> Message {
        self.0.call("NodeGroupTemplateNodeInfo", by_id(group)).await.unwrap().get(2)
    }

    async fn increase(&self, group: &Group, delta: i64) -> Result<(), Status> {
        self.resize("NodeGroupIncreaseSize", group, delta).await
    }

    async fn decrease(&self, group: &Group, delta: i64) -> Result<(), Status> {
        self.resize("NodeGroupDecreaseTargetSize", group, delta).await
    }

    async fn resize(&self, method: &str, group: &Group, delta: i64) -> Result<(), Status> {
        self.0.call(method, Message::default().with_number(1, delta).with_bytes(2, &group.id)).await.map(drop)
    }

    async fn delete(&self, group: &Group, ids: &[String]) -> Result<(), Status> {
        self.delete_nodes(group, ids.iter().map(|id| node(id))).await
    }

    async fn delete_nodes(&self, group: &Group, nodes: impl IntoIterator<Item = Message>) -> Result<(), Status> {
        let request = nodes.into_iter().fold(Message::default(), |request, node| request.with_bytes(1, node));
        self.0.call("NodeGroupDeleteNodes", request.with_bytes(2, &group.id)).await.map(drop)
    }
}
