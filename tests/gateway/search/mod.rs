//! One search over all of a caller's clouds, through the API and on the dashboard.

mod clouds;
mod forms;
mod pages;

use fleetgate::sim::{InstanceSpec, Sim, SimOptions};
use serde_json::Value;

use crate::harness::{Api, Request, Setup};

/// The cloud `aws` on the setup's own simulator, and `staging` on the one returned. Both get `lines`.
async fn two_accounts(lines: &str) -> (Setup, Sim) {
    let lines = format!("max_attempts = 1\ntimeout = \"120s\"\n{lines}");
    let mut setup = Setup::new().await.aws(&lines);
    let staging = Sim::start(SimOptions { clock: setup.clock.clone(), ..SimOptions::default() }).await.unwrap();
    let table = format!("provider = \"aws\"\nregion = \"us-east-1\"\nendpoint = \"{}\"", staging.endpoint());
    setup.settings += &format!("[clouds.staging]\n{table}\n{lines}\n");
    (setup, staging)
}

fn at(id: &str, address: &str) -> InstanceSpec {
    InstanceSpec { id: Some(id.to_owned()), private_ip: address.parse().ok(), ..InstanceSpec::default() }
}

fn query(typed: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("q", typed).finish()
}

fn find(api: &Api, typed: &str) -> Request {
    api.get(format!("/v1/instances?{}", query(typed)))
}

fn find_on_page(api: &Api, typed: &str) -> Request {
    api.get(format!("/instances?{}", query(typed)))
}

/// Each item as `cloud id`.
fn places(list: &Value) -> Vec<String> {
    let place = |item: &Value| format!("{} {}", item["cloud"].as_str().unwrap(), item["id"].as_str().unwrap());
    list["items"].as_array().unwrap().iter().map(place).collect()
}

/// The keys of a page's rows.
fn rows(html: &str) -> Vec<&str> {
    html.split("<tr data-key=\"").skip(1).map(|rest| rest.split_once('"').unwrap().0).collect()
}
