//! Node groups on Oracle's OKE node pools.
//!
//! A write carries the etag of the read that it was planned on.

mod api;
mod credentials;
mod error;
mod ids;
mod key;
mod permissions;
mod pool;
mod regions;
mod shapes;
mod signer;
mod taints;
mod work_requests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;

use self::api::{Api, Change};
use self::credentials::Credentials;
use crate::cloud::groups::{BatchSizes, Discovered, GroupProvider, InvalidId, Progress, Receipt};
use crate::cloud::http::Response;
use crate::cloud::{
    CallOptions, CloudError, Connection, Identity, Kind, PermissionCheck, WriteConditions, run_blocking,
};
use crate::config::{CloudSettings, Environment};
use crate::model::node_group::labels::{self, Labels};
use crate::model::node_group::{Group, Machine};

/// Checks the settings and the config file, and gives the region that they name.
pub fn region(settings: &CloudSettings, environment: &Environment) -> anyhow::Result<String> {
    // The root compartment goes by the tenancy's id.
    if let Some(id) = settings.compartment_id.as_deref().filter(|id| !ids::is_ocid(id, "tenancy")) {
        ids::check(id, "compartment").context("`compartment_id`")?;
    }
    Ok(Credentials::load(settings, environment)?.region)
}

/// The config file names the tenancy, so no call is made.
pub async fn identity(connection: &Connection) -> Result<Identity, CloudError> {
    let Connection { settings, environment, .. } = connection.clone();
    let loaded = run_blocking(move || Credentials::load(&settings, &environment)).await?;
    let Credentials { tenancy, user, .. } =
        loaded.map_err(|cause| CloudError::new(Kind::Denied, format!("{cause:#}")))?;
    Ok(Identity { account: tenancy, principal: user.unwrap_or_else(|| "the user of a session token".to_owned()) })
}

pub struct Oci {
    api: Api,
    settings: Arc<CloudSettings>,
}

impl Oci {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        Ok(Self { api: Api::new(connection)?, settings: connection.settings.clone() })
    }

    fn compartment<'a>(&'a self, of_pool: Option<&'a str>) -> Result<&'a str, CloudError> {
        of_pool
            .or(self.settings.compartment_id.as_deref())
            .ok_or_else(|| CloudError::new(Kind::Unsupported, "this needs `compartment_id` in the cloud's settings"))
    }
}

#[async_trait]
impl GroupProvider for Oci {
    fn batch_sizes(&self) -> BatchSizes {
        BatchSizes { groups: 1, removals: 1, owners: None }
    }

    fn check_group_id(&self, id: &str) -> Result<(), InvalidId> {
        ids::check(id, "nodepool")
    }

    fn check_instance_id(&self, id: &str) -> Result<(), InvalidId> {
        ids::check(id, "instance")
    }

    async fn read_groups(
        &self,
        ids: &[String],
        options: CallOptions,
    ) -> Result<HashMap<String, Result<Group, CloudError>>, CloudError> {
        let mut groups = HashMap::new();
        for id in ids {
            groups.insert(id.clone(), pool::read(&self.api, id, options).await);
        }
        Ok(groups)
    }

    async fn discover(
        &self,
        tags: &BTreeMap<String, String>,
        options: CallOptions,
    ) -> Result<Vec<Discovered>, CloudError> {
        let ids = pool::discover(&self.api, self.compartment(None)?, tags, options).await?;
        Ok(ids.into_iter().map(|id| Discovered { id, group: None }).collect())
    }

    async fn machine(
        &self,
        instance_type: &str,
        scope: Option<&str>,
        options: CallOptions,
    ) -> Result<Machine, CloudError> {
        shapes::fixed(&self.api, self.compartment(scope)?, instance_type, options).await
    }

    fn add_node_labels(&self, labels: &mut Labels, group: &Group, _zone: Option<&str>) {
        // OKE spells the region as ids do: `iad` for Ashburn, but `eu-frankfurt-1`.
        labels.add(labels::REGION, ids::region(&group.id));
        labels.add_beta_names();
    }

    fn gpu_label(&self) -> &'static str {
        ""
    }

    async fn set_target_size(
        &self,
        group: &Group,
        target: u32,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError> {
        let request = self.api.oke("UpdateNodePool", &["nodePools", &group.id]);
        let body = json!({ "nodeConfigDetails": { "size": target } }).to_string();
        let change = Change { method: Method::PUT, body: Some(body), if_match: group.version.as_deref() };
        // The pool was just read, so a 404 means that the write is forbidden.
        self.api.write(&request, change, conditions).await.map(receipt).map_err(error::not_found_as_denied)
    }

    /// Does not override the eviction grace period, so the pool's own settings govern the drain.
    async fn remove_nodes(
        &self,
        group: &Group,
        nodes: &[String],
        decrement: bool,
        conditions: WriteConditions<'_>,
    ) -> Result<Receipt, CloudError> {
        let [node] = nodes else { return Err(CloudError::new(Kind::Unsupported, "OKE deletes one node per call")) };
        let request = self
            .api
            .oke("DeleteNode", &["nodePools", &group.id, "node", node])
            .query("isDecrementSize", &decrement.to_string());
        let change = Change { method: Method::DELETE, body: None, if_match: group.version.as_deref() };
        self.api.write(&request, change, conditions).await.map(receipt)
    }

    async fn progress(&self, follow_up: &str, options: CallOptions) -> Result<Progress, CloudError> {
        work_requests::progress(&self.api, follow_up, options).await
    }

    fn after_failed_removal(&self) -> Option<&'static str> {
        Some("the node stays marked for deletion, and the pool's next update, even a scale-up, terminates it")
    }

    async fn check_permissions(&self) -> Vec<PermissionCheck> {
        permissions::check(&self.api, &self.settings).await
    }
}

fn receipt(response: Response) -> Receipt {
    Receipt { request_id: response.header("opc-request-id"), follow_up: response.header("opc-work-request-id") }
}
