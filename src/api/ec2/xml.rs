//! Replies in EC2's format. Instances and reservations are copied from what EC2 sent, never rebuilt.

use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::Response;

use crate::api::rest::list::streamed;
use crate::api::rest::reply::describe;
use crate::flow::cache::Provenance;
use crate::model::instance::Listing;

pub const VERSION: &str = "2016-11-15";
pub const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

pub fn instances(
    listing: Arc<Listing>,
    page: Range<usize>,
    next_token: Option<String>,
    provenance: Option<Provenance>,
) -> Response {
    let request_id = new_request_id();
    let root = format!("<DescribeInstancesResponse xmlns=\"http://ec2.amazonaws.com/doc/{VERSION}/\">");
    let head = format!("{DECLARATION}{root}<requestId>{request_id}</requestId><reservationSet>");
    let token = next_token.map(|token| format!("<nextToken>{token}</nextToken>")).unwrap_or_default();
    let tail = format!("</reservationSet>{token}</DescribeInstancesResponse>");
    let body = streamed(head, 0..page.len(), tail, move |index, chunk| {
        let instances = &listing.instances()[page.clone()];
        let reservation = &instances[index].reservation_xml;
        let shares_reservation = |other: Option<usize>| {
            other.and_then(|other| instances.get(other)).is_some_and(|other| other.reservation_xml == *reservation)
        };

        if !shares_reservation(index.checked_sub(1)) {
            chunk.extend_from_slice(format!("<item>{reservation}<instancesSet>").as_bytes());
        }
        instances[index].xml.append_to(chunk);
        if !shares_reservation(Some(index + 1)) {
            chunk.extend_from_slice(b"</instancesSet></item>");
        }
    });
    response(body, &request_id, provenance)
}

pub fn regions(items: &str, provenance: Option<Provenance>) -> Response {
    let request_id = new_request_id();
    let root = format!("<DescribeRegionsResponse xmlns=\"http://ec2.amazonaws.com/doc/{VERSION}/\">");
    let content = format!("<requestId>{request_id}</requestId><regionInfo>{items}</regionInfo>");
    response(format!("{DECLARATION}{root}{content}</DescribeRegionsResponse>").into(), &request_id, provenance)
}

pub fn response(body: Body, request_id: &str, provenance: Option<Provenance>) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/xml;charset=UTF-8"));
    if let Ok(request_id) = HeaderValue::from_str(request_id) {
        headers.insert("x-amzn-requestid", request_id);
    }
    if let Some(provenance) = provenance {
        describe(provenance, headers);
    }
    response
}

/// Marked as the gateway's, so that nobody takes it to AWS support.
pub fn new_request_id() -> String {
    format!("fleetgate-{:016x}", fastrand::u64(..))
}

/// Escapes outside text, and replaces the characters that XML cannot hold at all.
pub fn text(raw: &str) -> String {
    quick_xml::escape::escape(raw).replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}
