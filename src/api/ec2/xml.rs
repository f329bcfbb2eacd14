//! Replies in EC2's format. Instances and reservations are copied from what EC2 sent, never rebuilt.

use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::Response;

use crate::api::cache_headers::add_provenance;
use crate::api::current_request;
use crate::api::streaming::streamed_body;
use crate::flow::cache::Provenance;
use crate::model::instance::Listing;

pub const VERSION: &str = "2016-11-15";
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

pub fn instances(
    listing: Arc<Listing>,
    page: Range<usize>,
    next_token: Option<String>,
    provenance: Option<Provenance>,
) -> Response {
    let head = opening("DescribeInstancesResponse") + "<reservationSet>";
    let token = next_token.map(|token| format!("<nextToken>{token}</nextToken>")).unwrap_or_default();
    let tail = format!("</reservationSet>{token}</DescribeInstancesResponse>");
    let body = streamed_body(head, 0..page.len(), tail, move |index, chunk| {
        let instances = &listing.instances()[page.clone()];
        if let [only] = instances {
            return chunk.extend_from_slice(&only.xml_alone());
        }
        // Neighbours of one reservation share its element.
        let reservation = instances[index].reservation;
        let is_first = index == 0 || instances[index - 1].reservation != reservation;
        let is_last = instances.get(index + 1).is_none_or(|next| next.reservation != reservation);
        instances[index].append_xml(chunk, is_first, is_last);
    });
    response(body, provenance)
}

pub fn regions(items: &str, provenance: Option<Provenance>) -> Response {
    let head = opening("DescribeRegionsResponse");
    response(format!("{head}<regionInfo>{items}</regionInfo></DescribeRegionsResponse>").into(), provenance)
}

pub fn error(code: &str, message: &str) -> Response {
    let error = format!("<Error><Code>{}</Code><Message>{}</Message></Error>", escaped(code), escaped(message));
    let id = format!("<RequestID>{}</RequestID>", current_request::id().as_str());
    response(format!("{DECLARATION}<Response><Errors>{error}</Errors>{id}</Response>").into(), None)
}

pub fn response(body: Body, provenance: Option<Provenance>) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/xml;charset=UTF-8"));
    headers.insert("x-amzn-requestid", current_request::id().to_header());
    if let Some(provenance) = provenance {
        add_provenance(headers, provenance);
    }
    response
}

/// A successful reply up to its content. The element `root` is left open.
fn opening(root: &str) -> String {
    let id = current_request::id();
    let namespace = format!("http://ec2.amazonaws.com/doc/{VERSION}/");
    format!("{DECLARATION}<{root} xmlns=\"{namespace}\"><requestId>{}</requestId>", id.as_str())
}

/// Escapes outside text, and replaces the characters that XML cannot hold at all.
fn escaped(raw: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::escape(raw).replace(is_forbidden, " ")
}
