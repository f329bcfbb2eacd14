//! HTTP's cache headers: how fresh a caller wants an answer, how old one is, and its entity tag.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

use super::current_request;
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::flow::cache::{Freshness, Provenance, Source};

const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// Reads `Cache-Control`. The tightest bound wins.
pub fn requested_freshness(headers: &HeaderMap) -> Result<Freshness, Error> {
    let mut freshness = Freshness::ANY;
    for value in headers.get_all(header::CACHE_CONTROL) {
        let directives = String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase();
        for directive in directives.split([',', ';']) {
            freshness = freshness.at_most(max_age_of(directive)?);
        }
    }
    Ok(freshness)
}

/// `None` for a directive that does not bound the age, which HTTP requires to be ignored.
fn max_age_of(directive: &str) -> Result<Option<Duration>, Error> {
    let (name, argument) = directive.split_once('=').unwrap_or((directive, ""));
    match name.trim() {
        "no-cache" | "no-store" => Ok(Some(Duration::ZERO)),
        "max-age" => {
            let digits = argument.trim().trim_matches('"');
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(Error::invalid("in Cache-Control, write max-age in whole seconds: `max-age=5`"));
            }
            let seconds = digits.parse().unwrap_or(u32::MAX);
            Ok(Some(Duration::from_secs(seconds.into())))
        }
        _ => Ok(None),
    }
}

/// Adds `Age`, and `Cache-Status` as in RFC 9211.
pub fn add_provenance(headers: &mut HeaderMap, provenance: Provenance) {
    current_request::note_source(provenance.source);
    let ttl = provenance.lifetime.as_secs_f64() - provenance.age.as_secs_f64();
    let status = match provenance.source {
        Source::Miss => HeaderValue::from_static("fleetgate; fwd=miss"),
        Source::Joined => HeaderValue::from_static("fleetgate; fwd=miss; collapsed"),
        Source::Hit => hit_status(ttl.max(0.0)),
        // Only a negative `ttl` tells a caller that the answer is stale.
        Source::Stale => hit_status(ttl.floor().min(-1.0)),
    };
    headers.insert(header::AGE, provenance.age.as_secs().into());
    headers.insert(CACHE_STATUS, status);
}

fn hit_status(ttl_seconds: f64) -> HeaderValue {
    let status = ["fleetgate; hit; ttl=", itoa::Buffer::new().format(ttl_seconds as i64)].concat();
    HeaderValue::try_from(status).expect("digits are valid in a header")
}

/// A reply only has to carry this: the server answers `If-None-Match`, and weakens the tag if it compresses.
pub fn entity_tag(fingerprint: Fingerprint) -> HeaderValue {
    let mut tag = [b'"'; 34];
    hex::encode_to_slice(fingerprint.0, &mut tag[1..33]).expect("16 bytes are 32 digits");
    HeaderValue::from_bytes(&tag).expect("hex digits are valid in a header")
}

/// The tags in a header, weak or strong, without their quotes, which a shell strips from a pasted tag anyway.
pub fn tags_in(header: &HeaderValue) -> impl Iterator<Item = &str> {
    let tags = header.to_str().unwrap_or_default().split(',');
    tags.map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'))
}

/// Whether an `If-None-Match` names the entity tag among a reply's `headers`.
pub fn includes_tag_of(held: &HeaderValue, headers: &HeaderMap) -> bool {
    let Some(current) = headers.get(header::ETAG) else { return false };
    tags_in(held).any(|held| held == "*" || tags_in(current).any(|current| current == held))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_tightest_bound_in_cache_control_wins(
            ages in prop::collection::vec(any::<u32>(), 0..3),
            name in "(?i-u)max-age",
            gap in " {0,2}",
            other in "|private|s-maxage=1|x=[!-+]{0,5}",
        ) {
            let mut headers = HeaderMap::new();
            for age in &ages {
                headers.append(header::CACHE_CONTROL, format!("{other},{gap}{name}={gap}{age}").parse().unwrap());
            }
            let tightest = ages.iter().min().map(|age| Duration::from_secs((*age).into()));
            prop_assert_eq!(requested_freshness(&headers).unwrap().max_age, tightest);
        }
    }
}
