//! A gateway with simulated groups, and a handle on each group that sees both sides.

use std::time::Duration;

use fleetgate::sim::{GroupSpec, Provider, RemovalCause, Sim};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};

use crate::harness::{Api, Reply, Request, Setup, TestApp, eventually};

/// Long enough that it passes only when a test moves the clock. So is the refresh interval.
pub const LAG_WINDOW: u64 = 300;
pub const REFRESH: u64 = 3600;

#[derive(Clone)]
pub struct Group {
    pub id: String,
    pub api: Api,
    provider: Provider,
    sim: Sim,
}

/// Adds a cloud that is named after its provider and serves `ids`. `lines` replace the defaults of
/// the same key.
pub fn with_cloud(setup: Setup, provider: Provider, ids: &[String], lines: &str) -> Setup {
    let folder = setup.folder.path();
    let name = provider.name();
    let region = provider.region();
    let credentials = match provider {
        Provider::Aws => String::new(),
        Provider::Tencent => format!("credentials_file = {:?}", setup.sim.write_tencent_credentials(folder).unwrap()),
        Provider::Oci => format!(
            "config_file = {:?}\ncompartment_id = {:?}",
            setup.sim.write_oci_config(folder).unwrap(),
            fleetgate::sim::OCI_COMPARTMENT
        ),
    };
    let groups: Vec<_> = ids.iter().map(|id| format!("{{ id = {id:?} }}")).collect();
    let defaults = [
        ("allow_writes", "true".to_owned()),
        ("lag_window", format!("\"{LAG_WINDOW}s\"")),
        ("refresh", format!("\"{REFRESH}s\"")),
        ("max_attempts", "3".to_owned()),
        ("budget", "{ rate = 1000, burst = 1000 }".to_owned()),
        ("node_groups", format!("[{}]", groups.join(", "))),
    ];
    let defaults = defaults.iter().filter(|(key, _)| !lines.lines().any(|line| line.starts_with(key)));
    let defaults: String = defaults.map(|(key, value)| format!("{key} = {value}\n")).collect();
    setup.cloud(name, &format!("provider = {name:?}\nregion = {region:?}\n{credentials}\n{defaults}{lines}"))
}

pub async fn prepare<const N: usize>(provider: Provider, specs: [GroupSpec; N], lines: &str) -> (Setup, [String; N]) {
    let setup = Setup::new().await;
    let ids = specs.map(|spec| setup.sim.groups().create(provider, spec));
    (with_cloud(setup, provider, &ids, lines), ids)
}

/// Returns once the first refresh is over, with the counts of calls at zero.
pub async fn start<const N: usize>(provider: Provider, specs: [GroupSpec; N], lines: &str) -> (TestApp, [Group; N]) {
    let (setup, ids) = prepare(provider, specs, lines).await;
    let app = setup.start().await;
    let first_refresh = if provider == Provider::Oci { N } else { 1 };
    eventually(async || app.sim.calls(provider.read_action()), |calls| *calls >= first_refresh).await;
    let groups = ids.map(|id| Group::new(&app, &app.sim, provider, &id));
    for group in &groups {
        eventually(async || group.get("").await.ok(), |group| group["instance_type"].is_string()).await;
    }
    app.sim.reset_calls();
    (app, groups)
}

pub async fn one(provider: Provider, spec: GroupSpec) -> (TestApp, Group) {
    let (app, [group]) = start(provider, [spec], "").await;
    (app, group)
}

/// Removed nodes stay listed until a test moves the clock by a day.
pub fn draining(size: u32) -> GroupSpec {
    GroupSpec { terminate_delay: Duration::from_secs(24 * 3600), ..GroupSpec::sized(size) }
}

/// Well formed, and in no group.
pub fn stranger(provider: Provider, number: u32) -> String {
    match provider {
        Provider::Aws => format!("i-{number:017x}"),
        Provider::Tencent => format!("ins-{number:08}"),
        Provider::Oci => format!("ocid1.instance.oc1.iad.stranger{number}"),
    }
}

pub fn encoded(segment: &str) -> String {
    utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string()
}

pub async fn database(setup: &Setup) -> SqliteConnection {
    SqliteConnectOptions::new().filename(setup.database()).connect().await.unwrap()
}

/// The outcome of each node of an operation, in order.
pub fn outcomes(operation: &Value) -> Vec<&str> {
    operation["nodes"].as_array().unwrap().iter().map(|node| node["outcome"].as_str().unwrap()).collect()
}

impl Group {
    pub fn new(api: &Api, sim: &Sim, provider: Provider, id: &str) -> Self {
        Self { id: id.to_owned(), api: api.on_cloud(provider.name()), provider, sim: sim.clone() }
    }

    /// The same group through a gateway that was started again.
    pub fn at(&self, api: &Api) -> Self {
        Self::new(api, &self.sim, self.provider, &self.id)
    }

    pub fn path(&self, rest: &str) -> String {
        format!("node-groups/{}{rest}", encoded(&self.id))
    }

    pub fn get(&self, rest: &str) -> Request {
        self.api.get(self.path(rest))
    }

    pub fn post(&self, rest: &str, body: Value) -> Request {
        self.api.post(self.path(rest), body)
    }

    pub fn put(&self, rest: &str, body: Value) -> Request {
        self.api.put(self.path(rest), body)
    }

    pub fn increase(&self, delta: u32) -> Request {
        self.post("/increase", json!({ "delta": delta }))
    }

    pub fn decrease(&self, delta: u32) -> Request {
        self.post("/decrease-target", json!({ "delta": delta }))
    }

    pub fn set(&self, size: u32) -> Request {
        self.put("/target-size", json!({ "target_size": size }))
    }

    pub fn force(&self, size: u32) -> Request {
        self.put("/target-size", json!({ "target_size": size, "force": true }))
    }

    pub fn remove(&self, ids: &[String]) -> Request {
        self.post("/remove-nodes", json!({ "ids": ids }))
    }

    pub fn refresh(&self) -> Request {
        self.post("/refresh", json!({}))
    }

    pub fn owner_of(&self, instance: &str) -> Request {
        self.api.get(format!("instances/{}/node-group", encoded(instance)))
    }

    /// As the gateway says from its cache.
    pub async fn size(&self) -> Value {
        self.get("/target-size").await.ok()["target_size"].clone()
    }

    /// As the gateway says after asking the cloud.
    pub async fn fresh_size(&self) -> Value {
        self.get("/target-size").no_cache().await.ok()["target_size"].clone()
    }

    pub async fn stored_size(&self, setup: &Setup) -> u32 {
        let query = sqlx::query_scalar("SELECT target_size FROM node_groups WHERE node_group = ?").bind(&self.id);
        query.fetch_one(&mut database(setup).await).await.unwrap()
    }

    /// Newest first.
    pub async fn operations(&self) -> Vec<Value> {
        let listed = self.api.get(format!("/v1/operations?node_group={}", encoded(&self.id))).await.ok();
        listed["items"].as_array().unwrap().clone()
    }

    /// Waits for the operation in a problem to reach `state`.
    pub async fn becomes(&self, operation: &Value, state: &str) -> Value {
        let path = format!("/v1/operations/{}", operation["id"].as_str().unwrap());
        eventually(async || self.api.get(&path).await.ok(), |operation| operation["state"] == state).await
    }

    pub fn desired(&self) -> u32 {
        self.sim.groups().desired(&self.id)
    }

    pub fn members(&self) -> Vec<String> {
        self.sim.groups().members(&self.id)
    }

    /// Nodes that the cloud chose to terminate because the size fell below them.
    pub fn victims(&self) -> usize {
        self.sim.groups().removals(&self.id).iter().filter(|it| it.cause == RemovalCause::ScaleIn).count()
    }

    /// Calls that read groups, of any group.
    pub fn reads(&self) -> usize {
        self.sim.calls(self.provider.read_action())
    }

    /// Calls that resize or remove, of any group, whatever their outcome.
    pub fn writes(&self) -> usize {
        self.sim.calls(self.provider.resize_action()) + self.sim.calls(self.provider.remove_action())
    }
}

/// The operation of a write that was not applied.
#[track_caller]
pub fn refused(reply: &Reply, status: u16, code: &str) -> Value {
    reply.problem(status, code);
    assert_eq!(reply.json["operation"]["error"]["code"], code, "{}", reply.text);
    reply.json["operation"].clone()
}
