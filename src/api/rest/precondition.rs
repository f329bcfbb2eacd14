//! Reads the headers that make a write depend on an entity tag.

use axum::http::{HeaderMap, HeaderName, Method, header};

use crate::api::cache_headers::tags_in;
use crate::error::Error;
use crate::model::operation::{Precondition, Version, Versions};

pub fn precondition(method: &Method, headers: &HeaderMap) -> Result<Precondition, Error> {
    if method == Method::PUT {
        let one_of = versions(headers, header::IF_MATCH);
        return Ok(Precondition { one_of, none_of: versions(headers, header::IF_NONE_MATCH) });
    }
    if !method.is_safe() && headers.contains_key(header::IF_MATCH) {
        let advice = "a resize or a removal takes `expected_target_size`";
        return Err(Error::invalid(format!("only a PUT can depend on If-Match; {advice}")));
    }
    Ok(Precondition::default())
}

/// A tag that the gateway never gave names no version.
fn versions(headers: &HeaderMap, name: HeaderName) -> Option<Versions> {
    let tags: Vec<&str> = headers.get_all(name).iter().flat_map(tags_in).collect();
    let version = |tag: &&str| Some(Version(*hex::decode(tag).ok()?.first_chunk()?));
    match tags[..] {
        [] => None,
        ["*"] => Some(Versions::Any),
        _ => Some(Versions::Listed(tags.iter().filter_map(version).collect())),
    }
}
