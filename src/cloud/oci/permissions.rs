//! The harmless reads that `fleetgate check` makes on OCI.
//!
//! OCI answers 404 for what is forbidden, so only a success proves a permission.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::api::{Api, Request};
use super::error::not_found_as_denied;
use crate::cloud::{CloudError, Kind, PermissionCheck};
use crate::config::CloudSettings;
use crate::flow::budget::Priority;
use crate::text::quoted;

pub async fn check(api: &Api, settings: &CloudSettings) -> Vec<PermissionCheck> {
    let mut checks = Vec::new();
    let mut record = |permission, result: Result<Value, CloudError>| {
        checks.push(PermissionCheck { permission, result: result.as_ref().map(drop).map_err(Clone::clone) });
        result.unwrap_or_default()
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let mut pool = settings.node_groups.first().map(|group| group.id.clone());
    let mut compartment = settings.compartment_id.clone();

    if let Some(compartment) = &compartment {
        let request = first_of(api.oke("ListNodePools", &["nodePools"]), compartment);
        let listed = record("inspect cluster-node-pools", get(api, request).await);
        pool = pool.or_else(|| text(&listed[0]["id"]));
    }
    if let Some(id) = &pool {
        // The id may be at fault, and not the permission.
        let named =
            |error: CloudError| CloudError { message: format!("pool {}: {}", quoted(id), error.message), ..error };
        let read = get(api, api.oke("GetNodePool", &["nodePools", id])).await;
        let read = record("read cluster-node-pools", read.map_err(named));
        compartment = text(&read["compartmentId"]).or(compartment);
    }
    if let Some(compartment) = &compartment {
        let request = first_of(api.compute("ListShapes", &["shapes"]), compartment);
        record("inspect instances", get(api, request).await);
    }
    if checks.is_empty() {
        checks.push(PermissionCheck { permission: "authentication", result: authenticate(api).await });
    }
    checks
}

/// With no pool and no compartment to ask about, a 404 still shows that the signature was accepted.
async fn authenticate(api: &Api) -> Result<(), CloudError> {
    let request = first_of(api.oke("ListNodePools", &["nodePools"]), &api.tenancy());
    match api.read::<IgnoredAny>(&request, Priority::Background.into()).await {
        Err(error) if error.kind != Kind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn first_of(request: Request, compartment: &str) -> Request {
    request.query("compartmentId", compartment).query("limit", "1")
}

async fn get(api: &Api, request: Request) -> Result<Value, CloudError> {
    api.read(&request, Priority::Background.into()).await.map_err(not_found_as_denied)
}
