//! Reads the headers that make a write depend on an entity tag.

use axum::http::{HeaderMap, HeaderName, Method, header};

use crate::api::cache_headers::tags_in;
use crate::error::Error;
use crate::model::operation::{Precondition, Version, Versions};

pub fn precondition(method: &Method, headers: &HeaderMap) -> Result<Precondition, Error> {
    if method == Method::PUT {
        return Ok(Precondition {
            one_of: versions(headers, header::IF_MATCH),
            none_of: versions(headers, header::IF_NONE_MATCH),
        });
    }
    if !method.is_safe() && headers.contains_key(header::IF_MATCH) {
        let advice = "a resize or a removal takes `expected_target_size`";
        return Err(Error::invalid(format!("only a PUT can depend on If-Match; {advice}")));
    }
    Ok(Precondition::default())
}

/// `None` without that header. A tag that the gateway cannot have given is left out, so it matches nothing.
fn versions(headers: &HeaderMap, name: HeaderName) -> Option<Versions> {
    let tags: Vec<&str> = headers.get_all(name).iter().flat_map(tags_in).collect();
    let version = |tag: &&str| Some(Version(*hex::decode(tag).ok()?.first_chunk()?));
    match tags[..] {
        [] => None,
        ["*"] => Some(Versions::Any),
        _ => Some(Versions::Listed(tags.iter().filter_map(version).collect())),
    }
}
