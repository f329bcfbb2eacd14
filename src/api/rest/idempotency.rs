//! `Idempotency-Key`, for every route that writes.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{CloudRequest, RestRequest};
use crate::api::Problem;
use crate::api::snapshot::to_json;
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::model::operation::IdempotencyKey;
use crate::service::author::Author;

/// The answer to a write that succeeded, in a form that can be kept and given again.
#[derive(Serialize, Deserialize)]
pub struct StoredResponse {
    status: u16,
    body: Option<Value>,
}

impl StoredResponse {
    pub const NO_CONTENT: Self = Self { status: 204, body: None };

    pub fn json(status: StatusCode, body: &impl Serialize) -> Result<Self, Error> {
        Ok(Self { status: status.as_u16(), body: Some(serde_json::to_value(body).map_err(Error::internal)?) })
    }
}

impl IntoResponse for StoredResponse {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::OK);
        match self.body {
            Some(body) => (status, axum::Json(body)).into_response(),
            None => status.into_response(),
        }
    }
}

impl RestRequest {
    pub fn author(&self, body: &impl Serialize) -> Result<Author, Error> {
        Ok(self.author_with(self.key_for(body)?, self.precondition.clone()))
    }

    /// The request's key, bound to its method, path, query and parsed `body`, so that spacing and
    /// order do not count.
    pub fn key_for(&self, body: &impl Serialize) -> Result<Option<IdempotencyKey>, Error> {
        let Some(header) = &self.idempotency_key else { return Ok(None) };
        // The digest is stored with the key, so its parts must stay as they are.
        let segments = self.uri.path().split('/');
        let mut parts: Vec<Vec<u8>> = segments.map(|segment| percent_decode_str(segment).collect()).collect();
        parts.push(self.method.as_str().into());
        parts.push(self.uri.query().unwrap_or_default().into());
        parts.push(to_json(body)?.into());
        let key = IdempotencyKey::new(&self.caller.name, header.as_bytes(), Fingerprint::of_parts(parts), self.now());
        key.map(Some).map_err(Error::invalid)
    }
}

impl<const ROLE: usize, Params> CloudRequest<ROLE, Params> {
    /// Runs a write that is harmless to repeat, or replays its answer if `key` has been used. An
    /// error uses no key up.
    pub async fn once(
        self,
        key: Option<IdempotencyKey>,
        write: impl Future<Output = Result<StoredResponse, Error>> + Send + 'static,
    ) -> Result<StoredResponse, Problem> {
        let idempotency = self.state.fleet.shared.idempotency.clone();
        let cloud = self.cloud;
        // The write goes on if its caller leaves, and needs the cloud until it ends.
        let write = async move {
            let _in_use = cloud;
            write.await
        };
        Ok(idempotency.run_then_record(key, write).await?)
    }
}
