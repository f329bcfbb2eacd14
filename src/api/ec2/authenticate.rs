//! Finds out who is calling. Whatever can be refused by its headers is refused before its body is read.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::http::request::Parts;
use bytes::Bytes;
use secrecy::ExposeSecret;

use super::fault::Fault;
use super::signature::{self, Signature};
use crate::api::rest::AppState;
use crate::api::rest::upload::{UnverifiedBodies, read_body};
use crate::auth::Caller;
use crate::config::Role;

/// A request from a caller who may read.
pub struct Admitted<'a> {
    pub caller: Arc<Caller>,
    /// The region that it was signed for, if it was signed.
    pub region: Option<&'a str>,
    pub body: Bytes,
}

pub async fn admit<'a>(
    state: &AppState,
    unverified: &UnverifiedBodies,
    head: &'a Parts,
    body: Body,
) -> Result<Admitted<'a>, Fault> {
    let authorization = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let signature = authorization.filter(|value| value.starts_with("AWS")).map(Signature::parse).transpose()?;
    let region = signature.as_ref().map(|signature| signature.region);

    let Some(signature) = signature.filter(|_| state.auth.anonymous().is_none()) else {
        let caller = state.auth.authenticate(&head.headers)?;
        caller.admit(Role::Read)?;
        let body = read_body(body, &caller).await?;
        return Ok(Admitted { caller, region, body });
    };
    let signed_at = signature::signing_time(head, state.fleet.shared.clock.now())?;
    // An unknown client is read and verified too, so that neither timing nor the error tells which names exist.
    let body = unverified.read(body).await?;
    let client = state.auth.signing_secret(signature.access_key);
    let secret = client.map_or("", |(_, token)| token.expose_secret());
    signature.verify(head, &body, secret, signed_at)?;
    let (caller, _) = client.ok_or_else(signature::refusal)?;
    caller.admit(Role::Read)?;
    Ok(Admitted { caller: caller.clone(), region, body })
}
