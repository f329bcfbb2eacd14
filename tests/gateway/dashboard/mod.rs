//! The dashboard, the figures behind it, and who may do what.

mod actions;
mod browsers;
mod browsing;
mod client_groups;
mod clients;
mod errors;
mod figures;
mod form_results;
mod invalidation;
mod operations;
mod pages;
mod paging;
mod roles;
mod scope;
mod sessions;
mod ticks;

use std::collections::{BTreeMap, BTreeSet};

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::Value;

use self::browsing::Form;
use crate::harness::{Api, Reply, Setup, TestApp, eventually};

const AWS: &str = "provider = \"aws\"\nregion = \"us-east-1\"";
/// A cloud with the group `workers`, which is not read again in the background while a test runs.
const WITH_WORKERS: &str = "allow_writes = true\nrefresh = \"1h\"\nnode_groups = [{ id = \"workers\" }]";

const WORKERS: &str = "/node-group?cloud=aws&id=workers";

/// The cloud `aws`, whose group `workers` has three nodes and may have from one to ten.
async fn with_workers() -> Setup {
    let setup = Setup::new().await.aws(WITH_WORKERS);
    setup.sim.groups().create(Provider::Aws, GroupSpec::sized(3).named("workers").bounds(1, 10));
    setup
}

/// Returns once the group of [`with_workers`] has been read.
async fn start_with_workers() -> TestApp {
    let app = with_workers().await.start().await;
    app.get("node-groups/workers").await.ok();
    app
}

/// One client for each role, named after it.
fn with_roles(setup: Setup) -> Setup {
    ["read", "write", "admin"].iter().fold(setup, |setup, role| setup.client(role, &format!("role = \"{role}\"")))
}

async fn stats(api: &Api) -> Value {
    api.get("/v1/stats").await.ok()
}

/// Waits until background work has stopped calling the cloud, and returns the calls so far.
async fn calls_at_rest(app: &TestApp, api: &Api) -> usize {
    let look = async || {
        let before = app.sim.total_calls();
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        (before, stats(api).await["totals"]["cloud_calls"].clone(), app.sim.total_calls())
    };
    eventually(look, |(before, ended, after)| before == after && ended == after).await.0
}

/// Each series, written with its labels as in the text, and its value.
async fn metrics(api: &Api) -> BTreeMap<String, f64> {
    let text = page(api, "/metrics").await;
    let series = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    series.map(|(name, value)| (name.trim_start_matches("fleetgate_").to_owned(), value.parse().unwrap())).collect()
}

async fn page(api: &Api, path: &str) -> String {
    let reply = api.get(path).await;
    assert_eq!(reply.status, 200, "{path}: {}", reply.text);
    reply.text
}

fn encoded(fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

/// As a program would send it, naming no page to return to. [`Form`] sends one as a browser does.
async fn submit(api: &Api, path: &str, fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> Reply {
    api.request("POST", path).body(encoded(fields)).await
}

/// The page that a form led to.
async fn follow(api: &Api, reply: &Reply) -> String {
    reply.expect(303);
    page(api, reply.header("location")).await
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split(end).next().unwrap())
}

fn unescaped(html: &str) -> String {
    let entities = [("&#60;", "<"), ("&#62;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&#38;", "&")];
    entities.iter().fold(html.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}

/// The key of each row of the page's tables.
fn rows(html: &str) -> Vec<String> {
    between(html, "<tr data-key=\"", "\"").map(unescaped).collect()
}

/// Where each table's `next` or `back` leads.
pub fn pager_links(html: &str, key: &str) -> Vec<String> {
    between(html, &format!("data-key=\"{key}\" href=\""), "\"").map(unescaped).collect()
}

/// The figure in a tile of that label.
fn tile(html: &str, label: &str) -> String {
    let after = html.split_once(&format!("<h2>{label}</h2>")).unwrap().1;
    between(after, "<strong>", "</strong>").next().unwrap().to_owned()
}

/// Every page that links lead to from the overview, by its address.
async fn crawl(api: &Api) -> BTreeMap<String, String> {
    let mut seen = BTreeMap::new();
    let mut ahead = BTreeSet::from(["/".to_owned()]);
    while let Some(path) = ahead.pop_first() {
        let html = page(api, &path).await;
        let links: Vec<_> = between(&html, " href=\"", "\"").map(unescaped).collect();
        seen.insert(path, html);
        let is_page =
            |link: &String| link.starts_with('/') && !link.starts_with("/static/") && !link.starts_with("/docs/");
        ahead.extend(links.into_iter().filter(|link| is_page(link) && !seen.contains_key(link)));
    }
    seen
}
