//! The OpenAPI document: what the handlers declare, plus what holds for all of them.

use axum::http::StatusCode;
use serde_json::{Value, json};
use utoipa::OpenApi;

use crate::api::http_status::status_of;
use crate::api::problem::ProblemBody;
use crate::error::Code;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "fleetgate",
        description = "A caching gateway between cluster tooling and cloud compute APIs.\n\n\
            Reads are cached and batched: `Cache-Control` bounds the age of an answer, and `Age` and `Cache-Status` \
            report it. Writes take an `Idempotency-Key`. Errors are RFC 9457 problems with a stable `code`.",
        license(name = "Apache-2.0", identifier = "Apache-2.0")
    ),
    tags(
        (name = "instances", description = "EC2 instances."),
        (name = "node-groups", description = "Auto Scaling groups on AWS and Tencent Cloud, and node pools on OCI."),
        (name = "operations", description = "The audit trail of writes, and the freezes that stop them."),
        (name = "reservations", description = "EC2 capacity reservations, with launches and claims counted in."),
        (name = "images", description = "Selecting AMIs."),
        (name = "node-classes", description = "Selections of AMIs and reservations that are kept up to date."),
        (name = "clouds", description = "What applies to a cloud as a whole."),
        (name = "status", description = "The gateway's health and figures."),
    ),
    components(schemas(ProblemBody, crate::service::CacheKind))
)]
struct BaseDocument;

/// What decides which conventions an operation follows.
#[derive(Clone, Copy)]
struct RouteKind {
    names_cloud: bool,
    is_read: bool,
    has_body: bool,
    has_etag: bool,
    is_put: bool,
}

pub fn document() -> Value {
    let declared = BaseDocument::openapi().merge_from(super::documented_routes().into_openapi());
    let mut document = json!(declared);
    document["components"]["securitySchemes"]["token"] = json!({
        "type": "http",
        "scheme": "bearer",
        "description": "A client's token. A gateway without configured clients needs none.",
    });
    let schemas = document["components"]["schemas"].clone();
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            if matches!(path.as_str(), "/healthz" | "/readyz") {
                operation["security"] = json!([]);
                continue;
            }
            let route = RouteKind {
                names_cloud: path.contains("{cloud}"),
                is_read: method == "get" || path.ends_with("/search") || path.ends_with("/resolve"),
                has_body: operation.get("requestBody").is_some(),
                has_etag: method == "get" && path.starts_with("/v1/"),
                is_put: method == "put",
            };
            operation["security"] = json!([{ "token": [] }]);
            add_parameters(operation, route);
            if let Some(body) = operation.get_mut("requestBody") {
                body["required"] = (route.is_put || needs_a_field(body, &schemas)).into();
            }
            add_cache_responses(&mut operation["responses"], route);
            add_errors(&mut operation["responses"], route);
            add_request_id(&mut operation["responses"]);
        }
    }
    document
}

/// An empty body counts as `{}`, except in a `PUT`, where that would wipe what is there.
fn needs_a_field(body: &Value, schemas: &Value) -> bool {
    let schema = &body["content"]["application/json"]["schema"];
    let name = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
    name.map_or(schema, |name| &schemas[name]).get("required").is_some()
}

/// The headers have no examples: the explorer would send them, and a reused key would make a second write fail.
fn add_parameters(operation: &mut Value, route: RouteKind) {
    let parameter = |name: &str, place: &str, description: &str| {
        let required = place == "path";
        let schema = json!({ "type": "string" });
        json!({ "name": name, "in": place, "required": required, "description": description, "schema": schema })
    };
    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    if route.names_cloud {
        parameters.retain(|declared| declared["name"] != "cloud");
        parameters.insert(0, parameter("cloud", "path", "The cloud's name in the settings."));
        parameters[0]["example"] = json!("aws");
    }
    if route.names_cloud && route.is_read {
        let description = "`max-age=N` bounds the age of the answer in seconds; `no-cache` asks the cloud anew.";
        parameters.push(parameter("Cache-Control", "header", description));
    }
    if !route.is_read && parameters.iter().all(|declared| declared["name"] != "Idempotency-Key") {
        let description = "Repeating a request with the same key, within 24 hours, does not repeat its effect.";
        let mut key = parameter("Idempotency-Key", "header", description);
        key["schema"] = json!({ "type": "string", "minLength": 1, "maxLength": 255 });
        parameters.push(key);
    }
    if route.has_etag {
        parameters.push(parameter("If-None-Match", "header", "An `ETag` that the caller holds."));
    }
    if route.is_put {
        parameters.push(parameter("If-Match", "header", "Replace only what the reply with this `ETag` showed."));
        parameters.push(parameter("If-None-Match", "header", "`*` creates, and never replaces."));
    }
    operation["parameters"] = json!(parameters);
}

fn add_cache_responses(responses: &mut Value, route: RouteKind) {
    if route.has_etag {
        responses["304"] = json!({ "description": "Unchanged since the `ETag` in `If-None-Match`." });
    }
    if route.names_cloud && route.is_read {
        responses["200"]["headers"] = json!({
            "Age": header("integer", "Seconds since the cloud call behind this answer began."),
            "Cache-Status": header("string", "As in RFC 9211. A negative `ttl` means that the answer is stale."),
            "ETag": header("string", "Changes when the content does, but not with its age."),
        });
    }
}

/// Completes each error status that a handler declares too. Its own description wins over the general one.
fn add_errors(responses: &mut Value, RouteKind { names_cloud, is_read, has_body, is_put, .. }: RouteKind) {
    let can_conflict = names_cloud || !is_read;
    let missing = if names_cloud { Code::UnknownCloud } else { Code::NotFound };
    let unprocessable = if is_read { Code::Unsupported } else { Code::IdempotencyKeyReused };
    // Whether it applies, the code of the example, and all the codes of that status.
    let errors = [
        (true, Code::InvalidRequest, "`invalid-request`, or `cursor-expired`."),
        (true, Code::Unauthenticated, "`unauthenticated`: the token is missing or unknown."),
        (true, Code::Forbidden, "`forbidden`: the role is too low. `writes-disabled`: the cloud lacks `allow_writes`."),
        (true, missing, "`not-found`, `no-match`, `no-node-group` or `unknown-cloud`."),
        (has_body, Code::RequestTimeout, "`request-timeout`: the body arrived too slowly."),
        (can_conflict, Code::InProgress, "The present state forbids it; `code` says why. Nothing was changed."),
        (is_put, Code::PreconditionFailed, "`invalid-request`: `If-Match` or `If-None-Match` does not hold."),
        (has_body, Code::TooLarge, "`too-large`: the body, or a list in it, is past its limit."),
        (can_conflict, unprocessable, "`unsupported` by this provider, or `idempotency-key-reused`."),
        (true, Code::RateLimited, "`rate-limited`: past the client's own `rate`."),
        (true, Code::InternalError, "`internal-error`."),
        (names_cloud, Code::CloudDenied, "`cloud-error`, `cloud-denied` or `partly-applied`."),
        (true, Code::Overloaded, "`cloud-throttled`, `cloud-unavailable`, `overloaded` or `storage-unavailable`."),
        (names_cloud, Code::Timeout, "`timeout`: a write was not sent. `outcome-unknown`: it may have taken effect."),
    ];
    for (applies, code, general) in errors {
        let status = status_of(code);
        if !applies && responses.get(status.as_str()).is_none() {
            continue;
        }
        let response = &mut responses[status.as_str()];
        let content = json!({
            "schema": { "$ref": "#/components/schemas/Problem" },
            "example": {
                "title": status.canonical_reason(),
                "status": status.as_u16(),
                "code": code,
                "detail": "what went wrong, and what to do about it",
            },
        });
        let description = response["description"].as_str().unwrap_or(general);
        *response = json!({ "description": description, "content": { "application/problem+json": content } });
        if matches!(
            status,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT
        ) {
            response["headers"]["Retry-After"] = header("integer", "Seconds to wait before trying again.");
        }
    }
}

/// Every reply has the header. It is declared for successes, since a problem has the id in its body too.
fn add_request_id(responses: &mut Value) {
    let description = "Names this request in the gateway's log. A caller's own is kept if it is short and plain.";
    for (status, response) in responses.as_object_mut().into_iter().flatten() {
        if status.starts_with('2') {
            response["headers"]["X-Request-Id"] = header("string", description);
        }
    }
}

fn header(kind: &str, description: &str) -> Value {
    json!({ "description": description, "schema": { "type": kind } })
}
