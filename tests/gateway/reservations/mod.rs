//! Capacity reservations: the count follows launches without asking EC2, and claims never oversell.

mod blocks;
mod claims;
mod counts;
mod durability;
mod figures;
mod histories;
mod searches;
mod unreadable;

use fleetgate::sim::ReservationSpec;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::harness::{Api, Reply, Setup, TestApp};

pub const DESCRIBE: &str = "DescribeCapacityReservations";
/// No background sync, and no retries, so that every call is one that the test caused.
const QUIET: &str = "refresh = \"1000h\"\nmax_attempts = 1\nbudget = { rate = 1000, burst = 1000 }";
const ID: &str = "cr-0123456789abcdef0";
const PATH: &str = "reservations/cr-0123456789abcdef0";

/// A cloud with the reservation [`ID`], which the gateway has not seen yet.
async fn setup(total: u32, free: u32, settings: &str) -> Setup {
    let setup = Setup::new().await.aws(settings);
    let spec = ReservationSpec { id: Some(ID.into()), ..ReservationSpec::sized(total, free) };
    setup.sim.ec2().add_reservation(spec.tag("team", "web"));
    setup
}

/// After one call.
async fn synced(total: u32, free: u32) -> TestApp {
    let app = setup(total, free, QUIET).await.start().await;
    assert_eq!(available(&app).await, free);
    app
}

fn cloud_says(app: &TestApp, free: u32) {
    app.sim.ec2().update_reservation(ID, |spec| spec.available = free);
}

async fn available(api: &Api) -> Value {
    api.get(PATH).await.ok()["available"].clone()
}

/// The count after a sync that begins now.
async fn sync(api: &Api) -> Value {
    api.get(PATH).no_cache().await.ok()["available"].clone()
}

async fn launch(api: &Api, body: Value) -> Value {
    api.post(format!("{PATH}/launches"), body).await.ok()
}

async fn terminate(api: &Api, instance: &str) -> Value {
    api.post(format!("{PATH}/terminations"), json!({ "instance_id": instance })).await.ok()
}

async fn claim(api: &Api, count: u32, ttl_seconds: u32) -> Reply {
    api.post(format!("{PATH}/claims"), json!({ "count": count, "ttl_seconds": ttl_seconds })).await
}

async fn search(api: &Api, terms: Value) -> Reply {
    api.post("reservations/search", json!({ "terms": terms })).await
}

pub fn ids(items: &Value) -> Vec<&str> {
    items.as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap()).collect()
}

/// The text of each cell of each row of a dashboard page, with a cell's note after its value.
pub async fn page_rows(api: &Api, path: &str) -> Vec<Vec<String>> {
    let reply = api.get(path).await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    let cells = |row: &str| row.split("<td").skip(1).map(|cell| text_of(cell.split_once('>').unwrap().1)).collect();
    reply.text.split("<tr data-key=").skip(1).map(|row| cells(row.split_once("</tr>").unwrap().0)).collect()
}

/// HTML without its tags, and with single spaces.
pub fn text_of(html: &str) -> String {
    let pieces = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    let text = pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    text.replace("&#34;", "\"").replace("&#39;", "'")
}

pub async fn database(setup: &Setup) -> SqliteConnection {
    SqliteConnection::connect(&format!("sqlite://{}", setup.database().display())).await.unwrap()
}

/// Makes every insert into `table` fail, as on a full disk, or work again.
pub async fn set_broken(setup: &Setup, table: &str, broken: bool) {
    let statement = if broken {
        format!("CREATE TRIGGER break_{table} BEFORE INSERT ON {table} BEGIN SELECT raise(ABORT, 'full'); END")
    } else {
        format!("DROP TRIGGER break_{table}")
    };
    run_sql(setup, &statement).await;
}

/// Runs SQL on the gateway's database, behind its back.
pub async fn run_sql(setup: &Setup, statements: &str) {
    let mut database = database(setup).await;
    sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut database).await.unwrap();
    database.close().await.unwrap();
}

/// Counts the rows that are inserted into one table or updated in it.
pub struct RowWrites<'a>(&'a Setup);

impl<'a> RowWrites<'a> {
    pub async fn watch(setup: &'a Setup, table: &str) -> Self {
        let statements = format!(
            "CREATE TABLE row_writes (one);
             CREATE TRIGGER count_inserts AFTER INSERT ON {table} BEGIN INSERT INTO row_writes VALUES (1); END;
             CREATE TRIGGER count_updates AFTER UPDATE ON {table} BEGIN INSERT INTO row_writes VALUES (1); END"
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut database(setup).await).await.unwrap();
        Self(setup)
    }

    pub async fn count(&self) -> u32 {
        sqlx::query_scalar("SELECT count(*) FROM row_writes").fetch_one(&mut database(self.0).await).await.unwrap()
    }
}
