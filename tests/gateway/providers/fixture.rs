//! A gateway on one provider whose groups are registered and loaded, with the call counts at zero.

use std::ops::Deref;
use std::time::Duration;

use fleetgate::sim::{GroupSpec, Groups, Provider, RemovalCause, Sim};
use serde_json::{Value, json};

use super::with_cloud;
use crate::harness::{Api, Reply, Setup, TestApp, eventually};

pub const BOTH: [Provider; 2] = [Provider::Tencent, Provider::Oci];

/// No refresh comes unasked.
const QUIET: &str = "allow_writes = true\nrefresh = \"24h\"";
const AMPLE: &str = "budget = { rate = 1000, burst = 1000 }";

pub struct Cloud {
    pub app: TestApp,
    pub sim: Sim,
    pub ids: Vec<String>,
    /// The first of `ids`, which the methods without an id concern.
    pub id: String,
    api: Api,
}

/// A group whose removed nodes stay listed as leaving for an hour.
pub fn slow_to_leave(size: u32) -> GroupSpec {
    GroupSpec { terminate_delay: Duration::from_secs(3600), ..GroupSpec::sized(size) }
}

impl Cloud {
    pub async fn one(provider: Provider, spec: GroupSpec) -> Self {
        Self::start(Setup::new().await, provider, [spec], "").await
    }

    pub async fn start(
        setup: Setup,
        provider: Provider,
        specs: impl IntoIterator<Item = GroupSpec>,
        lines: &str,
    ) -> Self {
        let ids: Vec<_> = specs.into_iter().map(|spec| setup.sim.groups().create(provider, spec)).collect();
        let listed: Vec<_> = ids.iter().map(|id| format!("{{ id = {id:?} }}")).collect();
        let budget = if lines.contains("budget") { "" } else { AMPLE };
        let lines = format!("{QUIET}\n{budget}\nnode_groups = [{}]\n{lines}", listed.join(", "));
        let app = with_cloud(setup, provider, &lines).start().await;
        let api = app.on_cloud(provider.name());
        // Instance types are the last thing that a start asks for.
        let is_loaded = |group: &Value| !group["instance_type"].is_null() || !group["error"].is_null();
        eventually(async || items(api.get("node-groups").await.ok()), |groups| groups.iter().all(is_loaded)).await;
        app.sim.reset_calls();
        Self { sim: app.sim.clone(), id: ids.first().cloned().unwrap_or_default(), ids, api, app }
    }

    pub fn groups(&self) -> Groups<'_> {
        self.sim.groups()
    }

    pub fn members(&self) -> Vec<String> {
        self.groups().members(&self.id)
    }

    pub fn desired(&self) -> u32 {
        self.groups().desired(&self.id)
    }

    pub fn removal_causes(&self) -> Vec<RemovalCause> {
        self.groups().removals(&self.id).into_iter().map(|removal| removal.cause).collect()
    }

    pub fn calls<const N: usize>(&self, actions: [&str; N]) -> [usize; N] {
        actions.map(|action| self.sim.calls(action))
    }

    pub fn path(&self, rest: &str) -> String {
        format!("node-groups/{}{rest}", self.id)
    }

    pub async fn target(&self) -> Value {
        self.get(self.path("/target-size")).await.ok()["target_size"].clone()
    }

    pub async fn fresh_target(&self) -> Value {
        self.get(self.path("/target-size")).no_cache().await.ok()["target_size"].clone()
    }

    pub async fn fresh_nodes(&self) -> Vec<Value> {
        items(self.get(self.path("/nodes")).no_cache().await.ok())
    }

    pub async fn increase(&self, delta: u32) -> Reply {
        self.post(self.path("/increase"), json!({ "delta": delta })).await
    }

    pub async fn decrease(&self, delta: u32) -> Reply {
        self.post(self.path("/decrease-target"), json!({ "delta": delta })).await
    }

    pub async fn remove(&self, ids: &[String]) -> Reply {
        self.post(self.path("/remove-nodes"), json!({ "ids": ids })).await
    }

    /// Lets time pass until the operation is in `state`.
    pub async fn operation_becomes(&self, operation: &Value, state: &str) -> Value {
        let path = format!("/v1/operations/{}", operation["id"].as_str().unwrap());
        self.in_time(async || self.get(&path).await.ok(), |operation| operation["state"] == state).await
    }

    /// Like `eventually`, with a second passing between looks.
    pub async fn in_time<T: std::fmt::Debug>(&self, look: impl AsyncFn() -> T, holds: impl Fn(&T) -> bool) -> T {
        let later = async || {
            self.app.advance(1);
            look().await
        };
        eventually(later, holds).await
    }
}

impl Deref for Cloud {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

pub fn items(list: Value) -> Vec<Value> {
    list["items"].as_array().unwrap().clone()
}

/// One text field of each item, sorted; `null` where it has none.
pub fn each(items: &[Value], field: &str) -> Vec<String> {
    sorted(items.iter().map(|item| item[field].as_str().unwrap_or("null").to_owned()).collect())
}

pub fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}
