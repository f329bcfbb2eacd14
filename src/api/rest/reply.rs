//! Replies to reads, with an entity tag and the headers that say how old they are.

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use serde::Serialize;

use crate::api::Problem;
use crate::api::cache_headers::{add_provenance, entity_tag};
use crate::api::snapshot::to_json;
use crate::fingerprint::Fingerprint;
use crate::flow::cache::Provenance;
use crate::model::operation::Version;

/// One JSON object. Pass the provenance whenever the data came from a cloud.
pub fn reply(value: &impl Serialize, provenance: Option<Provenance>) -> Result<Response, Problem> {
    let json = to_json(value)?;
    Ok(reply_tagged(Fingerprint::of(&json), provenance, json.into()))
}

/// As [`reply`], for something of which a `PUT` replaces the part `replaced`.
///
/// The tag begins with that part's version. `If-Match` compares only this, so that a refresh which
/// changes nothing but a timestamp does not fail a write.
pub fn reply_versioned(
    value: &impl Serialize,
    replaced: &impl Serialize,
    provenance: Option<Provenance>,
) -> Result<Response, Problem> {
    let json = to_json(value)?;
    let Version(version) = Version::of(replaced);
    let mut tag = Fingerprint::of(&json);
    tag.0[..version.len()].copy_from_slice(&version);
    Ok(reply_tagged(tag, provenance, json.into()))
}

/// As [`reply_versioned`], for a value that has nothing beside that part but the time when it was read.
pub fn reply_with_version_alone(
    value: &impl Serialize,
    replaced: &impl Serialize,
    provenance: Option<Provenance>,
) -> Result<Response, Problem> {
    let Version(version) = Version::of(replaced);
    let tag = Fingerprint(std::array::from_fn(|index| version[index % version.len()]));
    Ok(reply_tagged(tag, provenance, to_json(value)?.into()))
}

pub fn reply_tagged(tag: Fingerprint, provenance: Option<Provenance>, json: Body) -> Response {
    // With room for those that the server adds.
    let mut headers = HeaderMap::with_capacity(6);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(header::ETAG, entity_tag(tag));
    if let Some(provenance) = provenance {
        add_provenance(&mut headers, provenance);
    }
    let mut response = Response::new(json);
    *response.headers_mut() = headers;
    response
}
