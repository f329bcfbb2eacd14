//! The settings and the database of the first release still work, and lose nothing.

use chrono::{DateTime, TimeDelta, Utc};
use fleetgate::sim::Fault;
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};

use crate::harness::{Process, Setup, fleetgate, token_of};
use crate::reservations::ids;

const SETTINGS: &str = include_str!("../../../fixtures/first_release/fleetgate.toml");
const DUMP: &str = include_str!("../../../fixtures/first_release/database.sql");
const DUMPED_AT: &str = "2026-12-25T16:57:16Z";

/// The dump with its times moved as if it had been made `now`, so that nothing in it has expired.
fn dump_as_of(now: DateTime<Utc>) -> String {
    let shift = TimeDelta::seconds((now - DUMPED_AT.parse::<DateTime<Utc>>().unwrap()).num_seconds());
    let shifted = |token: &str| match (token.parse::<DateTime<Utc>>(), token.parse::<i64>()) {
        (Ok(time), _) => (time + shift).to_rfc3339(),
        (_, Ok(millis)) if token.len() == 13 => (millis + shift.num_milliseconds()).to_string(),
        _ => token.to_owned(),
    };
    let is_separator = |character| matches!(character, '"' | ',');
    let pieces = DUMP.split_inclusive(is_separator).map(|piece| {
        let token = piece.trim_end_matches(is_separator);
        shifted(token) + &piece[token.len()..]
    });
    pieces.collect()
}

/// Writes both files, with the cloud named `cloud` in the settings.
async fn install(cloud: &str) -> Setup {
    let setup = Setup::new().await;
    let settings = SETTINGS.replace("http://127.0.0.1:15871", &setup.sim.endpoint());
    let settings =
        settings.replace("clouds.aws", &format!("clouds.{cloud}")).replace("[\"aws\"]", &format!("[{cloud:?}]"));
    std::fs::write(setup.folder.path().join("fleetgate.toml"), settings).unwrap();
    let options = SqliteConnectOptions::new().filename(setup.database()).create_if_missing(true);
    let mut database = options.connect().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(dump_as_of(setup.clock.now()))).execute(&mut database).await.unwrap();
    database.close().await.unwrap();
    setup
}

fn command(setup: &Setup, words: &str) -> tokio::process::Command {
    let mut command = fleetgate(setup.folder.path());
    command.env("TOKEN_ops", token_of("ops")).args(words.split(' ')).args(["--config", "fleetgate.toml"]);
    command
}

fn column<'a>(page: &'a Value, field: &str) -> Vec<&'a Value> {
    page["items"].as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[tokio::test]
async fn every_record_is_served_while_the_cloud_is_down() {
    let setup = install("aws").await;
    assert_every_record_is_served(&setup, "serve").await;
    assert_eq!(super::count(&setup, "SELECT keys FROM idempotency_key_counts WHERE client = 'ops'").await, 5);
}

#[tokio::test]
async fn it_moves_to_postgresql_and_back_by_backup_and_restore() {
    let setup = install("aws").await.on_postgres().await;
    let url = setup.postgres.as_ref().unwrap().url();
    let run = async |words: &str| {
        let output = command(&setup, words).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    run("backup first.db").await;
    run(&format!("restore first.db --database {url}")).await;
    run(&format!("backup second.db --database {url}")).await;
    assert_every_record_is_served(&setup, &format!("serve --database {url}")).await;
    run("restore second.db --database third.db").await;
    assert_every_record_is_served(&setup, "serve --database third.db").await;
}

async fn assert_every_record_is_served(setup: &Setup, serve: &str) {
    setup.sim.fail("*", Fault::Unavailable);
    let gateway = Process::start(command(setup, serve)).await;
    let api = gateway.as_client("ops");

    let groups = api.get("node-groups").await.ok();
    assert_eq!(ids(&groups["items"]), ["registered", "tagged", "workers"]);
    assert_eq!(column(&groups, "target_size"), [2, 1, 2]);
    assert_eq!(column(&groups, "max_size"), [4, 100, 20]);
    assert_eq!(api.get("resource-limits").await.ok()["nodes"]["max"], 30);
    let operations = api.get("/v1/operations").await.ok();
    let states = ["applied", "unknown", "rejected", "applied", "applied", "applied", "applied"];
    assert_eq!(column(&operations, "state"), states);

    let reservation = api.get("reservations/cr-1").await.ok();
    assert_eq!([&reservation["available"], &reservation["claimed"], &reservation["launches_since_sync"]], [7, 2, 1]);
    let found = api.post("reservations/search", json!({"terms": [{"tags": {"fixture": "yes"}}]})).await.ok();
    assert_eq!(ids(&found["items"]), ["cr-1"]);
    let status = api.get("node-classes/web").await.ok()["status"].clone();
    assert_eq!([ids(&status["amis"]), ids(&status["capacity_reservations"])], [["ami-1"], ["cr-1"]]);

    let repeat = |path: &str, key: &str, body: Value| api.post(path, body).header("Idempotency-Key", key);
    let increase = json!({"delta": 1});
    assert_eq!(repeat("node-groups/registered/increase", "increase", increase.clone()).await.ok()["target_size"], 2);
    repeat("node-groups/tagged/increase", "lost", increase.clone()).await.problem(504, "outcome-unknown");
    repeat("node-groups/workers/increase", "new", increase).await.problem(409, "frozen");
    let freeze = json!({"cloud": "aws", "node_group": "workers", "reason": "failover"});
    let freeze = repeat("/v1/freezes", "freeze", freeze).await.expect(201);
    assert_eq!(api.get("/v1/freezes").await.ok()["items"], json!([freeze]));
    let claim = repeat("reservations/cr-1/claims", "claim", json!({"count": 3, "ttl_seconds": 3600})).await;
    assert_eq!(claim.expect(201)["remaining"], 2);
    assert_eq!(setup.sim.calls("SetDesiredCapacity"), 0);
}

#[tokio::test]
async fn a_cloud_that_is_renamed_with_the_upgrade_is_warned_of_and_can_be_moved() {
    let setup = install("prod").await;
    let held = "1 freeze, resource limits, 1 write in doubt, 1 registration, 1 node class, 1 claim";
    let before = std::fs::read(setup.database()).unwrap();
    let checked = command(&setup, "check").output().await.unwrap();
    assert!(String::from_utf8_lossy(&checked.stdout).contains(held), "{checked:?}");
    assert!(std::fs::read(setup.database()).unwrap() == before, "`check` changed the file");

    let gateway = Process::start(command(&setup, "serve")).await;
    assert!(gateway.log().contains(held), "{}", gateway.log());
    gateway.kill().await;
    assert!(command(&setup, "state rename aws prod").output().await.unwrap().status.success());
    let gateway = Process::start(command(&setup, "serve")).await;
    let api = gateway.as_client("ops").on_cloud("prod");
    api.post("node-groups/workers/increase", json!({"delta": 1})).await.problem(409, "frozen");
    assert!(!gateway.log().contains("not in the settings"), "{}", gateway.log());
}
