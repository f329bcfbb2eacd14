//! EC2's own Query protocol. `/ec2` serves tools that only read, which then need only another
//! endpoint. The [`proxy`] serves those that also write.

mod authenticate;
mod error;
mod instances;
mod params;
pub mod proxy;
mod regions;
mod signature;
mod xml;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use self::authenticate::{Authenticated, authenticate};
use self::error::Ec2Error;
use self::instances::PageTokens;
use self::params::DescribeInstances;
use super::access::Access;
use super::body::UnverifiedBodies;
use super::cache_headers::requested_freshness;
use super::{AppState, current_request};
use crate::error::Error;
use crate::flow::cache::Freshness;
use crate::service::{Cloud, CloudInUse};
use crate::text::quoted;

/// What the endpoint keeps between requests.
#[derive(Default)]
struct Endpoint {
    page_tokens: PageTokens,
    unverified: UnverifiedBodies,
}

pub fn routes() -> Router<AppState> {
    let endpoint = Arc::new(Endpoint::default());
    let handler =
        move |State(state): State<AppState>, request: Request| async move { answer(&state, &endpoint, request).await };
    let methods = get(handler.clone()).post(handler);
    Router::new()
        .route("/ec2", methods.clone())
        .route("/ec2/", methods.clone())
        .route("/ec2/{cloud}", methods.clone())
        .route("/ec2/{cloud}/", methods)
}

pub fn serves(path: &str) -> bool {
    path == "/ec2" || path.starts_with("/ec2/")
}

/// For a request that did not reach this door or the proxy.
pub fn refusal(error: Error) -> Response {
    Ec2Error::from(error).into_response()
}

async fn answer(state: &AppState, endpoint: &Endpoint, request: Request) -> Result<Response, Ec2Error> {
    let (head, body) = request.into_parts();
    let Authenticated { access, region, body } = authenticate(state, &endpoint.unverified, &head, body).await?;
    let freshness = requested_freshness(&head.headers)?;
    let query = params::parse(head.uri.query().unwrap_or_default().as_bytes(), &body)?;
    current_request::note_action(&query);

    let named_cloud = cloud_in(head.uri.path());
    let reader_of = |cloud: &Cloud| {
        // These clients cannot see that an answer is stale, so they get one only if the settings say so.
        let allow_stale = cloud.settings().cache.stale_over_ec2;
        access.reader_with(Freshness { allow_stale, ..freshness })
    };
    // All but lookups are boxed, since each request moves this future several times.
    if query.action == regions::ACTION {
        return Box::pin(regions::describe(&access, named_cloud, &query, reader_of)).await;
    }
    let cloud = choose_cloud(&access, named_cloud, region).await?;
    let reader = reader_of(&cloud);
    if query.action == "DescribeInstances"
        && let Some(request) = DescribeInstances::parse(&query.parameters)?
    {
        return instances::describe(&cloud, &endpoint.page_tokens, request, reader).await;
    }
    // The body stays as EC2 wrote it, so it has EC2's id of the call that fetched it.
    let reply = Box::pin(cloud.aws()?.forwarder.forward(&query.action, &query.parameters, reader)).await?;
    Ok(xml::response(reply.value.into(), Some(reply.provenance)))
}

fn cloud_in(path: &str) -> Option<&str> {
    let name = path.trim_start_matches("/ec2").trim_matches('/');
    (!name.is_empty()).then_some(name)
}

/// The cloud that the path names, or else the only one in the region that the request was signed for.
async fn choose_cloud(access: &Access, name: Option<&str>, region: Option<&str>) -> Result<CloudInUse, Ec2Error> {
    let cloud = match name {
        Some(name) => access.use_cloud(name).await?,
        None => access.use_cloud(only_cloud_in(access, region)?.name()).await?,
    };
    let own = &cloud.aws()?.region;
    if let Some(signed) = region.filter(|signed| signed != own) {
        let name = cloud.name();
        return Err(Ec2Error::auth(format!(
            "The request is signed for {}, but the cloud `{name}` is in {own}",
            quoted(signed)
        )));
    }
    Ok(cloud)
}

fn only_cloud_in(access: &Access, region: Option<&str>) -> Result<Arc<Cloud>, Ec2Error> {
    let mut candidates = access.visible_clouds();
    // A cloud that refuses requests still counts, or another in its region would answer for it.
    candidates.retain(|cloud| cloud.connection.aws.is_some() && region.is_none_or(|it| it == cloud.connection.region));
    match &candidates[..] {
        [only] => Ok(only.clone()),
        [] => {
            let signed = region.map_or_else(|| "any region".to_owned(), quoted);
            Err(Ec2Error::auth(format!("This gateway has no AWS cloud in {signed} for this client")))
        }
        [first, ..] => {
            let advice = format!("name one in the endpoint, as in /ec2/{}", first.name());
            Err(Ec2Error::invalid(format!("Several clouds match; {advice}")))
        }
    }
}
