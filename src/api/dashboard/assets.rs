//! Style sheets and scripts, from inside the binary.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use utoipa_swagger_ui::Config;

use super::request::ReadPage;
use super::response::PageResult;
use crate::api::cache_headers::entity_tag;
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::text::quoted;

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The name, content type and text of each.
const DASHBOARD_FILES: [(&str, &str, &str); 11] = [
    ("base.css", CSS, include_str!("../../../static/base.css")),
    ("parts.css", CSS, include_str!("../../../static/parts.css")),
    ("charts.css", CSS, include_str!("../../../static/charts.css")),
    ("explorer.css", CSS, include_str!("../../../static/explorer.css")),
    ("live.js", SCRIPT, include_str!("../../../static/live.js")),
    ("ticks.js", SCRIPT, include_str!("../../../static/ticks.js")),
    ("visitor.js", SCRIPT, include_str!("../../../static/visitor.js")),
    ("theme.js", SCRIPT, include_str!("../../../static/theme.js")),
    ("explorer.js", SCRIPT, include_str!("../../../static/explorer.js")),
    ("examples.js", SCRIPT, include_str!("../../../static/examples.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../../static/icon.svg")),
];
const EXPLORER_FILES: [(&str, &str); 2] = [("swagger-ui.css", CSS), ("swagger-ui-bundle.js", SCRIPT)];

/// Needs no token: the sign-in page uses these files, and they hold no data.
pub async fn dashboard_file(Path(name): Path<String>) -> PageResult {
    let file = DASHBOARD_FILES.into_iter().find(|(known, ..)| *known == name);
    let (_, content_type, text) = file.ok_or_else(|| missing(&name))?;
    Ok(file_response(content_type, text.into()))
}

pub async fn explorer_file(_: ReadPage, Path(name): Path<String>) -> PageResult {
    let file = EXPLORER_FILES.into_iter().find(|(known, _)| *known == name);
    let (_, content_type) = file.ok_or_else(|| missing(&name))?;
    let file = utoipa_swagger_ui::serve(&name, Arc::new(Config::default())).map_err(Error::internal)?;
    let file = file.ok_or_else(|| Error::internal("the API explorer's files are not in this build"))?;
    let mut response = file_response(content_type, file.bytes.into_owned().into());
    if file.gzpipped {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    Ok(response)
}

/// Browsers ask each time whether their copy is current, so an upgrade shows at once.
fn file_response(content_type: &'static str, content: Bytes) -> Response {
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static(content_type)),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
        (header::ETAG, entity_tag(Fingerprint::of(&content))),
    ];
    (headers, content).into_response()
}

fn missing(name: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no file {}", quoted(name)))
}
