//! `Idempotency-Key`, for every route that writes.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::rest::reply::to_json;
use crate::api::rest::{Context, Problem};
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::model::operation::IdempotencyKey;
use crate::service::operations::Author;

/// The answer to a write that succeeded, in a form that can be kept and given again.
#[derive(Serialize, Deserialize)]
pub struct Written {
    status: u16,
    body: Option<Value>,
}

impl Written {
    pub const NO_CONTENT: Self = Self { status: 204, body: None };

    pub fn json(status: StatusCode, body: &impl Serialize) -> Result<Self, Error> {
        Ok(Self { status: status.as_u16(), body: Some(serde_json::to_value(body).map_err(Error::internal)?) })
    }
}

impl IntoResponse for Written {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::OK);
        match self.body {
            Some(body) => (status, axum::Json(body)).into_response(),
            None => status.into_response(),
        }
    }
}

impl Context {
    pub fn author(&self, body: &impl Serialize) -> Result<Author, Error> {
        Ok(Author {
            client: self.caller.name.clone(),
            scope: self.scope(),
            key: self.key_for(body)?,
            precondition: self.precondition.clone(),
        })
    }

    /// The clouds that the caller may see; all when absent.
    pub fn scope(&self) -> Option<Vec<String>> {
        let names = self.caller.clouds(&self.state.fleet).map(|cloud| cloud.name().to_owned());
        (!self.caller.sees_every_cloud()).then(|| names.collect())
    }

    /// The request's key, bound to its method, path, query and parsed `body`, so that spacing and order do not count.
    pub fn key_for(&self, body: &impl Serialize) -> Result<Option<IdempotencyKey>, Error> {
        let Some(header) = &self.idempotency_key else { return Ok(None) };
        let segments = self.uri.path().split('/').map(|part| percent_encoding::percent_decode_str(part).collect());
        let others = [self.method.as_str(), self.uri.query().unwrap_or_default()].map(|part| part.as_bytes().to_vec());
        let request = Fingerprint::of_parts(segments.chain(others).chain([to_json(body)?.to_vec()]));
        let now = self.state.fleet.shared.clock.now();
        IdempotencyKey::new(&self.caller.name, header.as_bytes(), request, now).map(Some).map_err(Error::invalid)
    }

    /// Runs a write that is harmless to repeat, or replays its answer if `key` has been used. An error uses no key up.
    pub async fn once(
        &self,
        key: Option<IdempotencyKey>,
        write: impl Future<Output = Result<Written, Error>> + Send + 'static,
    ) -> Result<Written, Problem> {
        Ok(self.state.fleet.shared.idempotency.once(key, write).await?)
    }
}
