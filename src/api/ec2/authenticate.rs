//! Finds out who is calling. Whatever can be refused by its headers is refused before its body is read.

use axum::body::Body;
use axum::http::header;
use axum::http::request::Parts;
use bytes::Bytes;

use super::error::Ec2Error;
use super::signature::{self, Signature};
use crate::api::AppState;
use crate::api::access::Access;
use crate::api::body::{UnverifiedBodies, read_body};
use crate::config::Role;

/// A request from a caller who may read.
pub struct Authenticated<'a> {
    pub access: Access,
    /// The region that it was signed for, if it was signed.
    pub region: Option<&'a str>,
    pub body: Bytes,
}

pub async fn authenticate<'a>(
    state: &AppState,
    unverified: &UnverifiedBodies,
    head: &'a Parts,
    body: Body,
) -> Result<Authenticated<'a>, Ec2Error> {
    let signature = match head.headers.get(header::AUTHORIZATION).map(|value| value.to_str()) {
        Some(Ok(value)) if value.starts_with("AWS") => Some(Signature::parse(value)?),
        _ => None,
    };
    let region = signature.as_ref().map(|signature| signature.region);

    // On a gateway without clients any keys will do, so a signature only names the region.
    let Some(signature) = signature.filter(|_| state.auth.callers().anonymous().is_none()) else {
        let access = Access::authenticate(state, &head.headers, Role::Read)?;
        let body = read_body(body, &access.caller).await?;
        return Ok(Authenticated { access, region, body });
    };
    let signed_at = signature::signing_time(head, state.fleet.shared.clock.now())?;
    // An unknown client is read and verified too, so that neither timing nor the error tells which names exist.
    let body = unverified.read(body).await?;
    let callers = state.auth.callers();
    let client = callers.signing_secrets(signature.access_key);
    signature.verify(head, &body, &client.map_or([""; 2], |(_, secrets)| secrets), signed_at)?;
    let (caller, _) = client.ok_or_else(signature::bad_credentials)?;
    let access = Access::admit(state, caller.clone(), Role::Read)?;
    Ok(Authenticated { access, region, body })
}
