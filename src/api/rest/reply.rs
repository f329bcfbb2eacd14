//! Replies to reads, with the headers that say how old they are and where they came from.

use std::fmt::Write;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;

use super::{Context, Problem};
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::flow::cache::{Provenance, Source};
use crate::model::operation::Version;

const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

impl Context {
    /// One JSON object. Pass the provenance whenever the data came from a cloud.
    pub fn reply(&self, value: &impl Serialize, provenance: Option<Provenance>) -> Result<Response, Problem> {
        let json = to_json(value)?;
        Ok(self.reply_with(entity_tag(Fingerprint::of(&json)), provenance, || json.into()))
    }

    /// As [`Self::reply`], for something of which a `PUT` replaces the part `replaced`.
    ///
    /// The tag begins with that part's version. `If-Match` compares only this, so that a refresh which changes
    /// nothing but a timestamp does not fail a write.
    pub fn reply_versioned(
        &self,
        value: &impl Serialize,
        replaced: &impl Serialize,
        provenance: Option<Provenance>,
    ) -> Result<Response, Problem> {
        let json = to_json(value)?;
        let Version(version) = Version::of(replaced);
        let mut tag = Fingerprint::of(&json);
        tag.0[..version.len()].copy_from_slice(&version);
        Ok(self.reply_with(entity_tag(tag), provenance, || json.into()))
    }

    pub(super) fn reply_with(
        &self,
        tag: HeaderValue,
        provenance: Option<Provenance>,
        body: impl FnOnce() -> Body,
    ) -> Response {
        let mut headers = HeaderMap::with_capacity(6);
        let (status, body) = if self.already_has(&tag) {
            (StatusCode::NOT_MODIFIED, Body::empty())
        } else {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            (StatusCode::OK, body())
        };
        headers.insert(header::ETAG, tag);
        if let Some(provenance) = provenance {
            describe(provenance, &mut headers);
        }
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    fn already_has(&self, tag: &HeaderValue) -> bool {
        let mut held = self.if_none_match.iter().flat_map(tags_in);
        self.method != Method::POST && held.any(|held| held == "*" || tags_in(tag).any(|tag| tag == held))
    }
}

pub fn to_json(value: &impl Serialize) -> Result<Bytes, Error> {
    serde_json::to_vec(value).map(Bytes::from).map_err(Error::internal)
}

pub fn entity_tag(fingerprint: Fingerprint) -> HeaderValue {
    let mut tag = [b'"'; 34];
    hex::encode_to_slice(fingerprint.0, &mut tag[1..33]).expect("16 bytes are 32 digits");
    HeaderValue::from_bytes(&tag).expect("hex digits are valid in a header")
}

/// The tags in a header, without their quotes, which a shell strips from a pasted tag anyway.
pub fn tags_in(header: &HeaderValue) -> impl Iterator<Item = &str> {
    header.to_str().unwrap_or_default().split(',').map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'))
}

/// Adds `Age`, and `Cache-Status` as in RFC 9211.
pub fn describe(Provenance { source, age, lifetime }: Provenance, headers: &mut HeaderMap) {
    let ttl = lifetime.as_secs_f64() - age.as_secs_f64();
    let status = match source {
        Source::Miss => HeaderValue::from_static("fleetgate; fwd=miss"),
        Source::Joined => HeaderValue::from_static("fleetgate; fwd=miss; collapsed"),
        Source::Hit | Source::Stale => {
            let ttl = if source == Source::Stale { ttl.floor().min(-1.0) } else { ttl.max(0.0) };
            let mut status = String::with_capacity(32);
            let _ = write!(status, "fleetgate; hit; ttl={}", ttl as i64);
            HeaderValue::try_from(status).expect("digits are valid in a header")
        }
    };
    headers.insert(header::AGE, age.as_secs().into());
    headers.insert(CACHE_STATUS, status);
}
