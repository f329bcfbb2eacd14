//! A browser gets every error as a page with navigation, and a program keeps its problem.

use super::{unescaped, with_roles, with_workers};

const BROWSER: &str = "text/html,application/xhtml+xml,*/*;q=0.8";

#[tokio::test]
async fn every_error_page_has_the_navigation_the_clients_name_and_the_policy() {
    let app = with_roles(with_workers().await).start().await;
    let reader = app.as_client("read");
    for (method, path, status, says) in [
        ("GET", "/node-grups", 404, "There is no page \"/node-grups\""),
        ("GET", "/caches/aws/more", 404, "There is no page"),
        ("GET", "/node-group?cloud=aws&id=C:%5C%22ops%22", 404, r#"C:\"ops""#),
        ("GET", "/operations?state=odd", 400, "The state is one of"),
        ("GET", "/node-group/apply", 405, "Nothing was done"),
        ("POST", "/caches/refresh", 403, "needs the admin role"),
    ] {
        let reply = reader.request(method, path).header("accept", BROWSER).await;
        assert_eq!(reply.status, status, "{path}");
        assert!(unescaped(&reply.text).contains(says), "{path}: {}", reply.text);
        assert!(reply.text.contains("href=\"/node-groups\"") && reply.text.contains("data-client=\"read\""), "{path}");
        assert!(reply.header("content-security-policy").starts_with("default-src 'none'"), "{path}");
    }
    let stranger = app.get("/static/none.css").await;
    assert!(stranger.status == 404 && stranger.text.contains("href=\"/node-groups\""));
    assert_eq!(
        app.get("/node-grups").header("accept", BROWSER).await.header("location"),
        "/sign-in?next=%2Fnode-grups"
    );
}

#[tokio::test]
async fn a_form_from_another_site_is_refused_with_a_page() {
    let app = with_workers().await.start().await;
    let form = app.request("POST", "/caches/refresh").header("sec-fetch-site", "cross-site");
    let reply = form.header("accept", BROWSER).await;
    assert_eq!(reply.status, 403);
    assert!(reply.text.contains("A page of another site") && reply.text.contains("href=\"/node-groups\""));
    assert!(reply.header("content-security-policy").starts_with("default-src 'none'"));
    let script = app.request("POST", "refresh").header("sec-fetch-site", "cross-site");
    script.header("accept", BROWSER).await.problem(403, "forbidden");
}

#[tokio::test]
async fn a_program_that_mistypes_a_path_gets_a_problem() {
    let app = with_workers().await.start().await;
    for (path, accept) in [("/node-grups", "*/*"), ("/clouds", "application/json"), ("/v1/cloud", BROWSER)] {
        let detail = app.get(path).header("accept", accept).await.problem(404, "not-found");
        assert!(detail.contains(path), "{detail}");
    }
    app.request("PATCH", "/v1/clouds").header("accept", BROWSER).await.problem(405, "method-not-allowed");
}
