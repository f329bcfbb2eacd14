//! Every route refuses exactly the callers whose role is too low.

use std::collections::BTreeSet;

use super::{submit, with_roles, with_workers};

const ROLES: [&str; 3] = ["read", "write", "admin"];

/// The least role of each route. `~` stands for `/v1/clouds/{cloud}`.
const NEEDS: &str = "
    none  GET    /healthz
    none  GET    /readyz
    read  GET    /v1/clouds
    read  GET    /v1/stats
    read  GET    /v1/queries
    read  GET    /v1/requests
    read  GET    /v1/audit
    read  GET    /v1/autoscalers
    read  GET    /v1/instances
    read  GET    /v1/changes
    read  GET    /v1/operations
    read  GET    /v1/operations/{id}
    read  GET    /v1/freezes
    admin POST   /v1/freezes
    admin DELETE /v1/freezes/{id}
    admin DELETE ~/cache
    admin POST   ~/refresh
    read  GET    ~/instances
    read  GET    ~/instances/{id}
    read  POST   ~/instances/search
    read  GET    ~/instances/{id}/node-group
    read  GET    ~/node-groups
    read  GET    ~/node-groups/{id}
    read  GET    ~/node-groups/{id}/registration
    admin PUT    ~/node-groups/{id}/registration
    admin DELETE ~/node-groups/{id}/registration
    read  GET    ~/node-groups/{id}/nodes
    read  GET    ~/node-groups/{id}/template
    read  GET    ~/node-groups/{id}/target-size
    write PUT    ~/node-groups/{id}/target-size
    write POST   ~/node-groups/{id}/increase
    write POST   ~/node-groups/{id}/decrease-target
    write POST   ~/node-groups/{id}/remove-nodes
    admin POST   ~/node-groups/{id}/refresh
    read  GET    ~/resource-limits
    admin PUT    ~/resource-limits
    read  GET    ~/reservations
    read  GET    ~/reservations/{id}
    read  POST   ~/reservations/search
    write POST   ~/reservations/{id}/launches
    write POST   ~/reservations/{id}/terminations
    write POST   ~/reservations/unavailable
    write PUT    ~/reservations/{id}/availability
    read  GET    ~/reservations/{id}/claims
    write POST   ~/reservations/{id}/claims
    write DELETE ~/reservations/{id}/claims/{claim}
    read  POST   ~/images/resolve
    read  GET    ~/node-classes
    read  GET    ~/node-classes/{name}
    write PUT    ~/node-classes/{name}
    write DELETE ~/node-classes/{name}";

fn expectations() -> Vec<(&'static str, String, String)> {
    let parse = |line: &'static str| {
        let [role, method, path] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
        (role, method.to_owned(), path.replace('~', "/v1/clouds/{cloud}"))
    };
    NEEDS.trim().lines().map(parse).collect()
}

fn filled(path: &str) -> String {
    let part = |part| {
        if part == "{cloud}" {
            "aws"
        } else if str::starts_with(part, '{') {
            "x"
        } else {
            part
        }
    };
    path.split('/').map(part).collect::<Vec<_>>().join("/")
}

fn suffices(role: &str, needed: &str) -> bool {
    let rank = |role| ROLES.iter().position(|known| *known == role);
    rank(role) >= rank(needed)
}

#[tokio::test]
async fn every_route_of_the_openapi_document_needs_its_role_and_its_cloud() {
    let setup = with_roles(with_workers().await).cloud("other", super::AWS);
    let app = setup.client("outsider", "role = \"admin\"\nclouds = [\"other\"]").start().await;
    let document = app.as_client("read").get("/openapi.json").await.ok();
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.clone()))
    });
    let expected: BTreeSet<_> = expectations().into_iter().map(|(_, method, path)| (method, path)).collect();
    let differing = Vec::from_iter(BTreeSet::from_iter(documented).symmetric_difference(&expected).cloned());
    assert_eq!(differing, [], "each route needs a line in NEEDS");

    for (needed, method, template) in expectations() {
        let path = filled(&template);
        for stranger in [app.on_cloud("aws"), app.as_client("unknown")] {
            let status = stranger.request(&method, &path).await.status;
            assert_eq!(status, if needed == "none" { 200 } else { 401 }, "{method} {path} without a valid token");
        }
        for role in ROLES {
            let reply = app.as_client(role).request(&method, &path).await;
            let refused = (reply.status == 403, reply.json["code"] == "forbidden");
            assert_eq!(refused, (!suffices(role, needed), !suffices(role, needed)), "{method} {path} as {role}");
            assert!(reply.status != 401 && reply.status < 500, "{method} {path} as {role}: {}", reply.text);
        }
        if template.contains("{cloud}") {
            app.as_client("outsider").request(&method, &path).await.problem(404, "unknown-cloud");
        }
    }
    assert_eq!(app.sim.groups().writes("workers").len(), 0);
}

#[tokio::test]
async fn every_form_needs_the_role_of_its_rest_route() {
    let app = with_roles(with_workers().await).start().await;
    for (needed, path) in [
        ("write", "/node-group/preview"),
        ("write", "/node-group/apply"),
        ("admin", "/node-group/refresh"),
        ("admin", "/node-groups/freeze"),
        ("admin", "/node-groups/unfreeze"),
        ("admin", "/caches/invalidate"),
        ("admin", "/caches/refresh"),
    ] {
        let fields = [("cloud", "aws"), ("id", "workers")];
        assert_eq!(submit(&app, path, &fields).await.header("location"), "/sign-in", "{path}");
        for role in ROLES {
            let reply = submit(&app.as_client(role), path, &fields).await;
            assert_eq!(reply.status == 403, !suffices(role, needed), "{path} as {role}: {}", reply.text);
        }
    }
}

#[tokio::test]
async fn pages_offer_only_what_the_role_may_do_and_nothing_to_strangers() {
    let app = with_roles(with_workers().await).start().await;
    app.as_client("read").get("node-groups/workers").await.ok();
    for (role, offers) in [("read", [false; 3]), ("write", [true, false, false]), ("admin", [true; 3])] {
        let all: String = super::crawl(&app.as_client(role)).await.into_values().collect();
        let forms = ["/node-group/preview", "/node-groups/freeze", "/caches/invalidate"];
        assert_eq!(forms.map(|form| all.contains(form)), offers, "{role}");
    }
    let pages = super::crawl(&app.as_client("admin")).await.into_keys();
    for path in pages.chain(["/metrics".to_owned(), "/docs/swagger-ui-bundle.js".to_owned()]) {
        let reply = app.get(&path).await;
        assert!(reply.status == 401 || reply.header("location").starts_with("/sign-in?next="), "{path}");
    }
}
