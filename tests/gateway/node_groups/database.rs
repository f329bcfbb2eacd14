//! The database file: who may open it, how it is copied, and what is kept in it for how long.

mod audit_trail;
mod client_shares;
mod first_release;
mod identity;
mod saving;
mod unreadable_rows;

use fleetgate::sim::{GroupSpec, Provider};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use self::audit_trail::{path_of, repeat};
use super::fixture::{Group, LAG_WINDOW, database, one, prepare};
use crate::harness::{Setup, eventually};

on_every_provider!(a_restored_backup_is_never_pushed_to_the_cloud);

/// Asserts that the real binary refuses the file by name, with `cause`, and leaves it as it was.
async fn assert_refused(setup: &Setup, cause: &str) {
    let before = std::fs::read(setup.database()).unwrap();
    let output = setup.command("serve").output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(cause), "{said}");
    assert!(said.contains(setup.database().to_str().unwrap()), "{said}");
    assert!(std::fs::read(setup.database()).unwrap() == before, "the file was changed");
}

async fn count(setup: &Setup, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&mut database(setup).await).await.unwrap()
}

async fn a_restored_backup_is_never_pushed_to_the_cloud(provider: Provider) {
    let (setup, [id]) = prepare(provider, [GroupSpec::sized(2)], "lag_window = \"0s\"").await;
    let gateway = setup.spawn().await;
    let group = Group::new(&gateway, &setup.sim, provider, &id);
    group.increase(1).await.ok();
    let copy = setup.folder.path().join("it's a copy.db");
    assert!(setup.command("backup").arg(&copy).output().await.unwrap().status.success());
    let again = setup.command("backup").arg(&copy).output().await.unwrap();
    assert!(!again.status.success() && String::from_utf8_lossy(&again.stderr).contains("already exists"));
    group.set(12).await.ok();
    gateway.terminate().await;
    assert!(gateway.exit().await.success());

    std::fs::rename(&copy, setup.database()).unwrap();
    assert_eq!(group.stored_size(&setup).await, 3);
    let gateway = setup.spawn().await;
    let group = group.at(&gateway);
    let first = group.get("/target-size").await;
    assert!(first.ok()["target_size"] == 12 || first.is_stale(), "{}", first.text);
    assert_eq!(group.operations().await.len(), 1);
    assert_eq!(group.increase(1).await.ok()["target_size"], 13);
    assert_eq!((group.desired(), group.victims(), group.writes()), (13, 0, 3));
}

#[tokio::test]
async fn broken_settings_do_not_prevent_the_backup_of_a_named_database() {
    let mut setup = Setup::new().await.aws("").start().await.stop().await;
    setup.settings += "[broken";
    let mut backup = setup.command("backup");
    assert!(!backup.arg("copy.db").output().await.unwrap().status.success());
    assert!(backup.arg("--database").arg(setup.database()).output().await.unwrap().status.success());
    assert!(setup.folder.path().join("copy.db").exists());
}

#[tokio::test]
async fn a_second_gateway_on_the_same_file_is_refused_even_through_a_link() {
    let (setup, [id]) = prepare(Provider::Aws, [GroupSpec::sized(2)], "").await;
    let first = setup.spawn().await;
    assert_refused(&setup, "another gateway").await;
    let link = setup.folder.path().join("link.db");
    std::os::unix::fs::symlink(setup.database(), &link).unwrap();
    let output = setup.command("serve").arg("--database").arg(link).output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("another gateway"));
    Group::new(&first, &setup.sim, Provider::Aws, &id).increase(1).await.ok();
}

#[tokio::test]
async fn a_file_from_a_newer_version_is_refused() {
    let setup = Setup::new().await.aws("").start().await.stop().await;
    let mut connection = database(&setup).await;
    let future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
         VALUES (9999, 'future', true, x'00', 0)";
    sqlx::query(future).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    assert_refused(&setup, "newer version").await;
}

#[tokio::test]
async fn a_file_that_is_not_this_database_is_refused() {
    let setup = Setup::new().await.aws("");
    let options = SqliteConnectOptions::new().filename(setup.database()).create_if_missing(true);
    let mut foreign = options.connect().await.unwrap();
    sqlx::query("CREATE TABLE customers (name TEXT)").execute(&mut foreign).await.unwrap();
    foreign.close().await.unwrap();
    assert_refused(&setup, "not a fleetgate database").await;
    std::fs::write(setup.database(), "notes\n").unwrap();
    assert_refused(&setup, "not a fleetgate database").await;
    assert!(!setup.folder.path().join("fleetgate.db.lock").exists());
    let backup = setup.command("backup").arg("copy.db").output().await.unwrap();
    assert!(!backup.status.success() && !setup.folder.path().join("copy.db").exists());
}

#[tokio::test]
async fn keys_are_kept_for_a_day_and_operations_for_thirty() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    group.increase(1).header("Idempotency-Key", "k").await.ok();
    assert_eq!(count(&app.setup, "SELECT count(*) FROM idempotency_keys").await, 1);
    app.advance(24 * 3600 + LAG_WINDOW);
    eventually(async || count(&app.setup, "SELECT count(*) FROM idempotency_keys").await, |keys| *keys == 0).await;
    let later = group.increase(1).await.ok();
    assert_eq!(group.operations().await.len(), 2);
    app.advance(29 * 24 * 3600);
    eventually(async || group.operations().await, |kept| *kept == [later.clone()]).await;
}

#[tokio::test]
async fn only_the_latest_hundred_thousand_operations_are_kept_and_those_whose_key_is_good() {
    let (app, group) = one(Provider::Aws, GroupSpec::sized(2)).await;
    let keyed = group.increase(1).header("Idempotency-Key", "k").await.ok();
    let oldest = group.increase(1).await.ok();
    repeat(&app.setup, &oldest, 99_999).await;
    let latest = group.increase(1).await.ok();
    app.advance(61);
    eventually(async || app.get(path_of(&oldest)).await.status, |status| *status == 404).await;
    assert_eq!(count(&app.setup, "SELECT count(*) FROM operations").await, 100_001);
    for kept in [latest, keyed] {
        assert_eq!(app.get(path_of(&kept)).await.ok(), kept);
    }
}
