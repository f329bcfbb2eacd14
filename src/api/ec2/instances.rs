//! `DescribeInstances`, answered from the gateway's own lookups and listings.

use axum::response::Response;

use super::error::Ec2Error;
use super::params::{DescribeInstances, malformed_id};
use super::xml;
use crate::api::current_request;
use crate::api::cursors::{CursorScope, Cursors};
use crate::api::snapshot::Snapshot;
use crate::flow::Reader;
use crate::model::instance::Listing;
use crate::service::Cloud;
use crate::service::instances::Lookup;

/// The listings that each `NextToken` points into.
pub type PageTokens = Cursors<Snapshot<Listing>>;

pub async fn describe(
    cloud: &Cloud,
    tokens: &PageTokens,
    request: DescribeInstances,
    reader: Reader,
) -> Result<Response, Ec2Error> {
    current_request::note_instance_read(!request.ids.is_empty(), &request.filters);
    if request.ids.is_empty() {
        // Boxed, to keep the future of a lookup small.
        return Box::pin(list(cloud, tokens, request, reader)).await;
    }
    look_up(cloud, request, reader).await
}

async fn look_up(cloud: &Cloud, request: DescribeInstances, reader: Reader) -> Result<Response, Ec2Error> {
    if request.next_token.is_some() {
        return Err(invalid_token("A request with instance ids has only one page"));
    }
    let (lookups, provenance) = cloud.aws()?.instances.lookup_all(&request.ids, &request.filters, reader).await?;
    let mut unknown = Vec::new();
    for (id, lookup) in request.ids.iter().zip(&lookups) {
        match lookup {
            Lookup::Malformed => return Err(malformed_id(id.as_str())),
            Lookup::Absent => unknown.push(id.as_str()),
            Lookup::Found(_) | Lookup::NoMatch => {}
        }
    }
    if !unknown.is_empty() {
        return Err(not_found(&unknown));
    }
    let listing = Listing::grouped(lookups.into_iter().filter_map(Lookup::found).collect());
    let whole = 0..listing.instances().len();
    Ok(xml::instances(listing, whole, None, provenance))
}

async fn list(
    cloud: &Cloud,
    tokens: &PageTokens,
    request: DescribeInstances,
    reader: Reader,
) -> Result<Response, Ec2Error> {
    let clock = &cloud.connection.clock;
    let scope = || CursorScope::new(reader.lane(), &format!("{} {:?}", cloud.name(), request.filters));
    let (snapshot, start) = match &request.next_token {
        Some(token) => Snapshot::resume(tokens, &scope(), token, clock).map_err(|error| invalid_token(error.detail))?,
        None => {
            let (rows, provenance) = cloud.aws()?.instances.list(&request.filters, reader).await?;
            (Snapshot { rows, provenance }, 0)
        }
    };
    // Paged only when asked: some clients ignore a token, and would silently lose instances.
    let page = snapshot.page(start, request.max_results.unwrap_or(usize::MAX));
    let has_more = page.end < snapshot.rows.instances().len();
    let next_token = has_more.then(|| tokens.pin(&scope(), snapshot.rows.serial, &snapshot, page.end, clock));
    Ok(xml::instances(snapshot.rows, page, next_token, snapshot.provenance))
}

fn not_found(ids: &[&str]) -> Ec2Error {
    let message = match ids {
        [id] => format!("The instance ID '{id}' does not exist"),
        _ => format!("The instance IDs '{}' do not exist", ids.join(", ")),
    };
    Ec2Error::new(400, "InvalidInstanceID.NotFound", message)
}

fn invalid_token(message: impl Into<String>) -> Ec2Error {
    Ec2Error::new(400, "InvalidPaginationToken", message)
}
