//! New settings, tokens and certificates are taken up whole or not at all, while requests go on.
//!
//! Node groups and autoscalers have their own `reloads`, and certificates are in `tests/interop`.

mod clients;
mod clouds;
mod files;

use crate::harness::{Api, Setup, TestApp, token_of};

/// The cloud `aws`, and the clients `admin` and `ci`. The tokens of `ci` are in a file.
async fn prepare() -> Setup {
    let mut setup = Setup::new().await.aws("cache = { ttl = \"1h\" }").client("admin", "role = \"admin\"");
    setup.settings += &format!("[clients.ci]\ntoken_file = {:?}\n", setup.folder.path().join("ci.token"));
    give_ci(&setup, &["ci"]);
    setup
}

/// Gives it the tokens that clients of these names would have.
fn give_ci(setup: &Setup, tokens: &[&str]) {
    let lines: String = tokens.iter().map(|name| format!("{}\r\n", token_of(name))).collect();
    std::fs::write(setup.folder.path().join("ci.token"), lines).unwrap();
}

async fn status_as(app: &TestApp, client: &str) -> u16 {
    app.as_client(client).get("/v1/clouds").await.status
}

async fn health(api: &Api) -> String {
    api.get("/v1/stats").await.ok()["health"]["concerns"].to_string()
}

/// The reason in the metric of a refused reload.
async fn refusal(api: &Api) -> Option<String> {
    let metrics = api.get("/metrics").await.text;
    let reason =
        |line: &str| Some(line.strip_prefix("fleetgate_reload_refused{reason=\"")?.strip_suffix("\"} 1.0")?.into());
    metrics.lines().find_map(reason)
}
