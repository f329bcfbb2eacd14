//! A forward proxy for EC2 alone. A tool signs for EC2's own host, and names itself in
//! `Proxy-Authorization`.
//!
//! Only DescribeInstances is answered here. All else goes to the cloud's endpoint as it came, and
//! nothing in a request can choose another destination.

mod destination;
mod headers;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use self::destination::Destination;
use super::error::Ec2Error;
use super::instances::{self, PageTokens};
use super::params::{self, DescribeInstances};
use crate::api::access::Access;
use crate::api::body::read_body;
use crate::api::cache_headers::requested_freshness;
use crate::api::{AppState, ServedCloud, current_request};
use crate::config::Role;
use crate::error::Code;
use crate::model::ec2::Ec2Request;
use crate::service::author::{Author, CallerDeadline};
use crate::service::proxy::ToolRequest;
use crate::text::quoted;

/// The server sends these the requests that are meant for a proxy, whatever their path.
pub fn routes() -> Router<AppState> {
    let page_tokens = Arc::new(PageTokens::default());
    Router::new().fallback(move |State(state): State<AppState>, request: Request| async move {
        let mut response = answer(&state, &page_tokens, request).await.into_response();
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            let challenge = HeaderValue::from_static("Basic realm=\"fleetgate\"");
            response.headers_mut().insert(header::PROXY_AUTHENTICATE, challenge);
        }
        response
    })
}

pub fn is_read(head: &Parts, body: &[u8]) -> bool {
    understand(head, body).is_ok_and(|request| !request.is_write())
}

async fn answer(state: &AppState, page_tokens: &PageTokens, request: Request) -> Result<Response, Ec2Error> {
    let (head, body) = request.into_parts();
    if head.method == Method::CONNECT {
        let advice = "give the tool an http:// endpoint for EC2, and set only HTTP_PROXY to the gateway";
        return Err(Ec2Error::new(403, "UnauthorizedOperation", format!("fleetgate opens no tunnels; {advice}")));
    }
    let caller = state.auth.authenticate_to_proxy(&head.headers);
    let caller = caller.map_err(|error| Ec2Error::new(407, "AuthFailure", error.detail))?;
    let access = Access::admit(state, caller, Role::Read)?;
    let candidates = destination::candidates(&access, &head)?;
    let signature = headers::signature(&head)?;
    let body = read_body(body, &access.caller).await?;
    let meaning = understand(&head, &body)?;
    let destination = destination::choose(&access, candidates, &head, &signature).await?;

    let served = ServedCloud(destination.cloud.name().to_owned());
    let signed = headers::request_to_send(&head, &signature, body);
    let mut response = serve(&access, &destination, page_tokens, signed, meaning).await.into_response();
    response.extensions_mut().insert(served);
    Ok(response)
}

async fn serve(
    access: &Access,
    Destination { cloud, proxy }: &Destination,
    page_tokens: &PageTokens,
    signed: hyper::Request<Bytes>,
    meaning: Ec2Request,
) -> Result<Response, Ec2Error> {
    if meaning.action == "DescribeInstances"
        && let Some(request) = DescribeInstances::parse(&meaning.parameters)?
    {
        // Whatever the settings say: these tools delete what a listing lacks.
        let reader = access.reader_with(requested_freshness(signed.headers())?.never_stale());
        return instances::describe(cloud, page_tokens, request, reader).await;
    }
    if meaning.is_write() {
        access.require(Role::Write)?;
    }
    let is_safe_to_repeat = meaning.is_safe_to_repeat();
    let left = CancellationToken::new();
    // A tool that has timed out sends its write again, so the first must not follow it.
    let _on_leaving = left.clone().drop_guard();
    let deadline = Some(CallerDeadline { at: None, left });
    let author = Author { deadline, ..access.plain_author() };
    match proxy.send(ToolRequest { signed, meaning, author, lane: access.caller.lane }).await {
        Ok(relayed) => Ok(headers::response_to_return(relayed)),
        Err(error) if error.code == Code::OutcomeUnknown && is_safe_to_repeat => {
            Err(Ec2Error::new(503, "Unavailable", error.detail))
        }
        Err(error) => Err(error.into()),
    }
}

/// Refuses whatever EC2 might read as another action than the gateway does.
fn understand(head: &Parts, body: &[u8]) -> Result<Ec2Request, Ec2Error> {
    let query = head.uri.query().unwrap_or_default().as_bytes();
    let is_form =
        |value: &HeaderValue| value.as_bytes().to_ascii_lowercase().starts_with(b"application/x-www-form-urlencoded");
    let has_plain_body =
        body.is_empty() || (head.method == Method::POST && head.headers.get(header::CONTENT_TYPE).is_some_and(is_form));
    let has_other_protocol =
        ["content-encoding", "smithy-protocol", "x-amz-target"].iter().any(|name| head.headers.contains_key(*name));
    if !has_plain_body || has_other_protocol || query.contains(&b';') || body.contains(&b';') {
        return Err(Ec2Error::invalid("The proxy carries only EC2's Query protocol, as a plain URL-encoded form"));
    }
    let request = params::parse(query, body)?;
    current_request::note_action(&request);
    if request.action.len() > 100 || !request.action.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(Ec2Error::new(
            400,
            "InvalidAction",
            format!("The action {} is not valid", quoted(&request.action)),
        ));
    }
    Ok(request)
}
