//! Keeps other web sites from using a browser to reach the gateway, except those that
//! `cors_origins` lists.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, Request, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use tower::ServiceBuilder;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use tower_http::csrf::{CsrfLayer, ProtectionError};

use crate::api::{AppState, Problem};
use crate::error::{Code, Error};

/// `data:` is for the icons in the API explorer's style sheet.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
     connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(600);

/// Adds the security headers to these routes, and closes their forms to every other origin, listed or not.
pub fn protect_pages(pages: Router<AppState>) -> Router<AppState> {
    pages.route_layer(ServiceBuilder::new().map_response(protect_page).layer(same_origin_only()))
}

pub fn protect_page(mut page: Response) -> Response {
    let headers = page.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_SECURITY_POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    page
}

/// Lets scripts of the `listed` origins read replies. It never allows credentials, which to a
/// browser means cookies.
pub fn cors(listed: &[String]) -> anyhow::Result<Option<CorsLayer>> {
    if listed.is_empty() {
        return Ok(None);
    }
    let origins: Vec<HeaderValue> = listed.iter().map(|origin| origin.parse()).collect::<Result<_, _>>()?;
    let layer = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::DELETE])
        // A wildcard would not cover `Authorization`.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any)
        .max_age(PREFLIGHT_LIFETIME);
    Ok(Some(layer))
}

pub fn is_preflight<B>(request: &Request<B>) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

/// Goes with the problem of a cross-site request, so that a browser can be shown a page instead.
#[derive(Clone)]
pub struct CrossSite(pub Error);

type Csrf = CsrfLayer<fn(ProtectionError) -> Response>;

/// Refuses what could change something, if a browser sends it for another origin that is not `listed`.
pub fn csrf(listed: &[String]) -> anyhow::Result<Csrf> {
    Ok(listed.iter().try_fold(same_origin_only(), Csrf::add_trusted_origin)?)
}

fn same_origin_only() -> Csrf {
    CsrfLayer::new().with_rejection_response(|_| {
        let error = Error::new(Code::Forbidden, "a page of another site may not change anything here");
        (Extension(CrossSite(error.clone())), Problem::from(error)).into_response()
    })
}

/// A listed origin passes the CSRF check, so it must not be able to use the session.
///
/// CORS alone does not ensure that. A browser sends the cookie from a sibling host or port, and
/// sends a simple POST without asking first.
pub fn drop_cross_origin_cookies<B>(listed: &[String]) -> impl Fn(Request<B>) -> Request<B> + Clone + use<B> {
    let listed: Arc<[String]> = listed.into();
    move |mut request| {
        let headers = request.headers_mut();
        if listed.iter().any(|origin| is_cross_origin_from(origin, headers)) {
            headers.remove(header::COOKIE);
        }
        request
    }
}

/// False for the gateway's own pages, so that listing its own origin does not lock the dashboard.
fn is_cross_origin_from(origin: &str, headers: &HeaderMap) -> bool {
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|found| found == value);
    if !has("origin", origin) {
        return false;
    }
    match headers.get("sec-fetch-site") {
        Some(site) => site != "same-origin",
        None => !origin.split_once("://").is_some_and(|(_, host)| has("host", host)),
    }
}

/// Stops DNS rebinding, in which a stranger's name resolves to loopback and makes their page the
/// gateway's own origin.
pub fn require_loopback_host(headers: &HeaderMap) -> Result<(), Error> {
    let Some(host) = headers.get(header::HOST) else { return Ok(()) };
    if host.to_str().is_ok_and(is_loopback_host) {
        return Ok(());
    }
    let advice = "use 127.0.0.1 or localhost, or configure [clients]";
    Err(Error::new(Code::Forbidden, format!("this gateway is open only to its own machine; {advice}")))
}

pub fn is_loopback_host(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
