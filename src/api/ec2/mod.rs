//! EC2's own Query protocol, so that existing tools need only another endpoint. Nothing here can write.

mod authenticate;
mod fault;
mod params;
mod regions;
mod signature;
mod xml;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::get;

use self::authenticate::{Admitted, admit};
use self::fault::Fault;
use self::params::{Call, DescribeInstances, malformed};
use crate::api::rest::cursors::{Cursors, Pinned, Scope, Weighed, aged};
use crate::api::rest::upload::UnverifiedBodies;
use crate::api::rest::{AppState, freshness};
use crate::auth::Caller;
use crate::flow::Reader;
use crate::flow::cache::{Freshness, Provenance};
use crate::model::instance::Listing;
use crate::service::instances::Lookup;
use crate::service::{Cloud, Fleet};
use crate::text::quoted;

type Tokens = Cursors<Snapshot>;

/// The listing that a `NextToken` points into.
#[derive(Clone)]
struct Snapshot {
    listing: Arc<Listing>,
    provenance: Option<Provenance>,
}

impl Weighed for Snapshot {
    fn weight(&self) -> usize {
        self.listing.own_bytes()
    }
}

/// What the endpoint keeps between requests.
#[derive(Default)]
struct Endpoint {
    tokens: Tokens,
    unverified: UnverifiedBodies,
}

pub fn routes() -> Router<AppState> {
    let endpoint = Arc::new(Endpoint::default());
    let handler =
        move |State(state): State<AppState>, request: Request| async move { answer(&state, &endpoint, request).await };
    let methods = get(handler.clone()).post(handler);
    let paths = ["/ec2", "/ec2/", "/ec2/{cloud}", "/ec2/{cloud}/"];
    paths.into_iter().fold(Router::new(), |router, path| router.route(path, methods.clone()))
}

async fn answer(state: &AppState, endpoint: &Endpoint, request: Request) -> Result<Response, Fault> {
    let (head, body) = request.into_parts();
    let Admitted { caller, region, body } = admit(state, &endpoint.unverified, &head, body).await?;
    let name = Some(head.uri.path().trim_start_matches("/ec2").trim_matches('/')).filter(|name| !name.is_empty());
    let freshness = freshness(&head.headers)?.at_most(caller.max_age);
    let reader_of = |cloud: &Cloud| {
        // These clients cannot see that an answer is stale.
        let allow_stale = cloud.settings().cache.stale_over_ec2;
        Reader::client(caller.lane, Freshness { allow_stale, ..freshness })
    };
    let call = Call::parse(head.uri.query().unwrap_or_default().as_bytes(), &body)?;
    if call.action == regions::ACTION {
        return regions::describe(&state.fleet, &caller, name, &call, reader_of).await;
    }
    let cloud = choose_cloud(&state.fleet, &caller, name, region)?;
    let reader = reader_of(cloud);
    if call.action == "DescribeInstances"
        && let Some(request) = DescribeInstances::parse(&call.parameters)?
    {
        return match request.ids.is_empty() {
            true => list(cloud, &caller, &endpoint.tokens, request, reader).await,
            false => look_up(cloud, request, reader).await,
        };
    }
    let reply = cloud.aws()?.forwarder.forward(&call.action, &call.parameters, reader).await?;
    Ok(xml::response(reply.value.into(), &xml::new_request_id(), Some(reply.provenance)))
}

fn choose_cloud<'a>(
    fleet: &'a Fleet,
    caller: &'a Caller,
    name: Option<&str>,
    region: Option<&str>,
) -> Result<&'a Arc<Cloud>, Fault> {
    // A cloud that refuses requests still counts, or another in its region would answer for it.
    let serves =
        |cloud: &Cloud| cloud.connection.aws.is_some() && region.is_none_or(|region| region == cloud.connection.region);
    let signed = region.map_or_else(|| "any region".to_owned(), quoted);
    if let Some(name) = name {
        let cloud = caller.cloud(fleet, name)?;
        let own = &cloud.aws()?.region;
        let foreign = || Fault::auth(format!("The request is signed for {signed}, but the cloud `{name}` is in {own}"));
        return serves(cloud).then_some(cloud).ok_or_else(foreign);
    }
    match caller.clouds(fleet).filter(|cloud| serves(cloud)).collect::<Vec<_>>()[..] {
        [only] => Ok(caller.cloud(fleet, only.name())?),
        [] => Err(Fault::auth(format!("This gateway has no AWS cloud in {signed} for this client"))),
        [first, ..] => {
            Err(Fault::invalid(format!("Several clouds match; name one in the endpoint, as in /ec2/{}", first.name())))
        }
    }
}

async fn look_up(cloud: &Cloud, request: DescribeInstances, reader: Reader) -> Result<Response, Fault> {
    if request.next_token.is_some() {
        return Err(Fault::new(400, "InvalidPaginationToken", "A request with instance ids has only one page"));
    }
    let (answers, provenance) = cloud.aws()?.instances.lookup_all(&request.ids, &request.filters, reader).await?;
    let mut unknown = Vec::new();
    for (id, answer) in request.ids.iter().zip(&answers) {
        match answer {
            Lookup::Malformed => return Err(malformed(id.as_str())),
            Lookup::Absent => unknown.push(id.as_str()),
            Lookup::Found(_) | Lookup::NoMatch => {}
        }
    }
    let message = match unknown[..] {
        [] => {
            let listing = Listing::grouped(answers.into_iter().filter_map(Lookup::found).collect());
            let whole = 0..listing.instances().len();
            return Ok(xml::instances(listing, whole, None, provenance));
        }
        [id] => format!("The instance ID '{id}' does not exist"),
        _ => format!("The instance IDs '{}' do not exist", unknown.join(", ")),
    };
    Err(Fault::new(400, "InvalidInstanceID.NotFound", message))
}

/// Pages only when asked: some clients ignore a token, and would silently lose instances.
async fn list(
    cloud: &Cloud,
    caller: &Caller,
    tokens: &Tokens,
    request: DescribeInstances,
    reader: Reader,
) -> Result<Response, Fault> {
    let clock = &cloud.connection.clock;
    let scope = || Scope::new(caller.lane, &format!("{} {:?}", cloud.name(), request.filters));
    let (snapshot, start) = match &request.next_token {
        Some(token) => {
            let unusable = |error: crate::error::Error| Fault::new(400, "InvalidPaginationToken", error.detail);
            let (Pinned { mut snapshot, at }, start) =
                tokens.resume(&scope(), token, clock.instant()).map_err(unusable)?;
            snapshot.provenance = snapshot.provenance.map(|provenance| aged(provenance, clock.since(at)));
            (snapshot, start)
        }
        None => {
            let (listing, provenance) = cloud.aws()?.instances.list(&request.filters, reader).await?;
            (Snapshot { listing, provenance }, 0)
        }
    };
    let count = snapshot.listing.instances().len();
    let page = start.min(count)..request.max_results.map_or(count, |size| start.saturating_add(size).min(count));
    let next_token =
        (page.end < count).then(|| tokens.pin(&scope(), snapshot.listing.serial, &snapshot, page.end, clock));
    Ok(xml::instances(snapshot.listing, page, next_token, snapshot.provenance))
}
