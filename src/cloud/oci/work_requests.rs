//! Work requests: where OKE reports whether a write that it accepted went through.

use serde::Deserialize;

use super::api::Api;
use super::error::fault;
use crate::cloud::groups::Progress;
use crate::cloud::{CallOptions, CloudError};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkRequest {
    status: String,
    compartment_id: Option<String>,
}

#[derive(Deserialize)]
struct WorkError {
    code: Option<String>,
    message: String,
}

pub async fn progress(api: &Api, id: &str, options: CallOptions) -> Result<Progress, CloudError> {
    let work: WorkRequest = api.read(&api.oke("GetWorkRequest", &["workRequests", id]), options).await?;
    match work.status.as_str() {
        "SUCCEEDED" => return Ok(Progress::Succeeded),
        "FAILED" | "CANCELED" => {}
        _ => return Ok(Progress::Running),
    }
    let request = api
        .oke("ListWorkRequestErrors", &["workRequests", id, "errors"])
        .query("compartmentId", work.compartment_id.as_deref().unwrap_or_default());
    let ended = format!("the work request ended as {}", work.status);
    // The failure is certain, so it is reported even when its reason is out of reach.
    let fault = match api.read::<Vec<WorkError>>(&request, options).await.map(|errors| errors.into_iter().next()) {
        Ok(Some(WorkError { code, message })) => fault(code, message),
        Ok(None) => fault(None, ended),
        Err(error) => fault(None, format!("{ended}, and its errors could not be read: {error}")),
    };
    Ok(Progress::Failed { fault, nodes: Vec::new() })
}
