//! Style sheets and scripts, from inside the binary.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use utoipa_swagger_ui::Config;

use super::visit::{Failure, Read};
use crate::api::rest::reply::entity_tag;
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::text::quoted;

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const OWN: [(&str, &str, &str); 7] = [
    ("base.css", CSS, include_str!("../../../static/base.css")),
    ("parts.css", CSS, include_str!("../../../static/parts.css")),
    ("charts.css", CSS, include_str!("../../../static/charts.css")),
    ("live.js", SCRIPT, include_str!("../../../static/live.js")),
    ("theme.js", SCRIPT, include_str!("../../../static/theme.js")),
    ("explorer.js", SCRIPT, include_str!("../../../static/explorer.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../../static/icon.svg")),
];
const OF_EXPLORER: [(&str, &str); 2] = [("swagger-ui.css", CSS), ("swagger-ui-bundle.js", SCRIPT)];

/// Needs no token: the sign-in page uses these files, and they hold no data.
pub async fn own(Path(name): Path<String>, headers: HeaderMap) -> Result<Response, Failure> {
    let (_, kind, text) = OWN.into_iter().find(|(own, ..)| *own == name).ok_or_else(|| missing(&name))?;
    Ok(revalidated(kind, text.into(), &headers))
}

pub async fn of_explorer(_: Read, Path(name): Path<String>, headers: HeaderMap) -> Result<Response, Failure> {
    let (_, kind) = OF_EXPLORER.into_iter().find(|(known, _)| *known == name).ok_or_else(|| missing(&name))?;
    let file = utoipa_swagger_ui::serve(&name, Arc::new(Config::default())).map_err(Error::internal)?;
    let file = file.ok_or_else(|| Error::internal("the API explorer's files are not in this build"))?;
    let mut response = revalidated(kind, file.bytes.into_owned().into(), &headers);
    if file.gzpipped {
        response.headers_mut().insert(header::CONTENT_ENCODING, header::HeaderValue::from_static("gzip"));
    }
    Ok(response)
}

/// Browsers ask each time whether their copy is current, so an upgrade shows at once.
fn revalidated(kind: &'static str, content: Bytes, request: &HeaderMap) -> Response {
    let tag = entity_tag(Fingerprint::of(&content));
    let is_current = request.get(header::IF_NONE_MATCH) == Some(&tag);
    let headers = ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")], [(header::ETAG, tag)]);
    match is_current {
        true => (StatusCode::NOT_MODIFIED, headers.0, headers.1, ()).into_response(),
        false => (headers.0, headers.1, content).into_response(),
    }
}

fn missing(name: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no file {}", quoted(name)))
}
