//! The OpenAPI document: what the handlers declare, plus what holds for all of them.

use serde_json::{Value, json};
use utoipa::OpenApi;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "fleetgate",
        description = "A caching gateway between cluster tooling and cloud compute APIs.",
        license(name = "Apache-2.0", identifier = "Apache-2.0")
    ),
    components(schemas(super::problem::Body, crate::service::CacheKind))
)]
struct Base;

pub fn document() -> Value {
    let declared = Base::openapi().merge_from(super::api().into_openapi());
    let mut document = json!(declared);
    document["components"]["securitySchemes"]["token"] = json!({
        "type": "http",
        "scheme": "bearer",
        "description": "A client's token. A gateway without configured clients needs none.",
    });
    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (path, methods) in paths {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            if matches!(path.as_str(), "/healthz" | "/readyz") {
                operation["security"] = json!([]);
            } else {
                operation["security"] = json!([{ "token": [] }]);
                apply_conventions(path, method, operation);
            }
        }
    }
    document
}

fn apply_conventions(path: &str, method: &str, operation: &mut Value) {
    let on_cloud = path.contains("{cloud}");
    let reads = method == "get" || path.ends_with("/search") || path.ends_with("/resolve");
    let has_body = operation.get("requestBody").is_some();
    let parameter = |name: &str, place: &str, description: &str| json!({ "name": name, "in": place, "required": place == "path", "description": description, "schema": { "type": "string" } });

    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    if on_cloud {
        parameters.retain(|declared| declared["name"] != "cloud");
        parameters.insert(0, parameter("cloud", "path", "The cloud's name in the settings."));
        parameters[0]["example"] = json!("aws");
    }
    if on_cloud && reads {
        let description = "`max-age=N` bounds the age of the answer in seconds; `no-cache` asks the cloud anew.";
        parameters.push(parameter("Cache-Control", "header", description));
    }
    if !reads && parameters.iter().all(|declared| declared["name"] != "Idempotency-Key") {
        let description = "Repeating a request with the same key, within 24 hours, does not repeat its effect.";
        parameters.push(parameter("Idempotency-Key", "header", description));
    }
    if method == "get" && path.starts_with("/v1/") {
        parameters.push(parameter("If-None-Match", "header", "An `ETag` that the caller holds."));
        operation["responses"]["304"] = json!({ "description": "Unchanged since the `ETag` in `If-None-Match`." });
    }
    operation["parameters"] = json!(parameters);

    if on_cloud && reads {
        let header = |kind: &str, description: &str| json!({ "description": description, "schema": { "type": kind } });
        operation["responses"]["200"]["headers"] = json!({
            "Age": header("integer", "Seconds since the cloud call behind this answer began."),
            "Cache-Status": header("string", "As in RFC 9211. A negative `ttl` means that the answer is stale."),
            "ETag": header("string", "Changes when the body does."),
        });
    }
    for (applies, status, description) in [
        (true, "400", "`invalid-request`, or `cursor-expired`."),
        (true, "401", "`unauthenticated`: the token is missing or unknown."),
        (true, "403", "`forbidden`: the role is too low. `writes-disabled`: the cloud lacks `allow_writes`."),
        (true, "404", "`not-found`, `no-match`, `no-node-group` or `unknown-cloud`."),
        (has_body, "408", "`request-timeout`: the body arrived too slowly."),
        (on_cloud || !reads, "409", "The present state forbids it; `code` says why. Nothing was changed."),
        (has_body, "413", "`too-large`: the body, or a list in it, is past its limit."),
        (on_cloud || !reads, "422", "`unsupported` by this provider, or `idempotency-key-reused`."),
        (true, "429", "`rate-limited`: past the client's own `rate`. See `Retry-After`."),
        (true, "500", "`internal-error`."),
        (on_cloud, "502", "`cloud-error`, `cloud-denied` or `partly-applied`."),
        (
            true,
            "503",
            "`cloud-throttled`, `cloud-unavailable`, `overloaded` or `storage-unavailable`. See `Retry-After`.",
        ),
        (
            on_cloud,
            "504",
            "`timeout`: a write was not sent and never will be. `outcome-unknown`: it may have taken effect.",
        ),
    ] {
        if applies {
            let response = &mut operation["responses"][status];
            let description = response["description"].as_str().unwrap_or(description);
            let schema = json!({ "schema": { "$ref": "#/components/schemas/Problem" } });
            *response = json!({ "description": description, "content": { "application/problem+json": schema } });
        }
    }
}
