//! The inventory outlives a restart and a takeover.

use fleetgate::sim::Fault;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::*;
use crate::harness::Setup;

const INVENTORY: &str = "inventory = \"1000s\"\nmax_attempts = 1\n";

/// Enough instances for a dictionary, and for several transactions.
async fn saved(lines: &str) -> (TestApp, Vec<String>) {
    let setup = Setup::new().await.aws(&format!("{INVENTORY}{lines}"));
    let ids = setup.sim.ec2().seed_estate(450);
    let app = setup.start().await;
    until_saved(&app).await;
    app.sim.reset_calls();
    (app, ids)
}

/// Returns the first column of the first row.
async fn sql(setup: &Setup, statement: &'static str) -> Option<i64> {
    let mut connection = SqliteConnectOptions::new().filename(setup.database()).connect().await.unwrap();
    sqlx::query_scalar(statement).fetch_optional(&mut connection).await.unwrap()
}

/// Each instance's element.
async fn elements(api: &Api) -> Vec<String> {
    let xml = api.get("/ec2/aws?Action=DescribeInstances").await.text;
    let document = roxmltree::Document::parse(&xml).unwrap();
    let reservations = document.descendants().filter(|node| node.has_tag_name("instancesSet"));
    sorted(reservations.flat_map(|set| set.children()).map(|item| xml[item.range()].to_owned()).collect())
}

#[tokio::test]
async fn after_a_restart_in_an_outage_it_answers_as_before_with_its_true_age_and_no_call() {
    let (app, ids) = saved("").await;
    let paths = ["instances".to_owned(), "instances?filter=tag:env=prod".to_owned(), format!("instances/{}", ids[449])];
    let read_all = async |app: &TestApp| join_all(paths.iter().map(|path| app.get(path).into_future())).await;
    let (before, xml) = (read_all(&app).await, elements(&app).await);
    let setup = app.stop().await;
    setup.clock.advance(std::time::Duration::from_secs(300));
    setup.sim.fail("*", Fault::Throttle);

    let app = setup.start().await;
    for (before, after) in before.iter().zip(read_all(&app).await) {
        assert_eq!((after.ok(), after.header("etag")), (before.ok(), before.header("etag")));
        assert!((300..400).contains(&after.header("age").parse::<u64>().unwrap()) && !after.is_stale());
    }
    assert_eq!((elements(&app).await, app.sim.calls(DESCRIBE)), (xml, 0));
    app.get(&paths[2]).header("cache-control", "max-age=299").await.problem(503, "cloud-throttled");
}

#[tokio::test]
async fn the_next_crawl_comes_when_it_would_have_without_the_restart() {
    let (app, _) = saved("").await;
    app.advance(900);
    let app = app.restart().await;
    app.get("instances").await.ok();
    assert_eq!(app.sim.calls(DESCRIBE), 0);
    app.advance(100);
    eventually(async || app.sim.calls(DESCRIBE), |calls| *calls == 1).await;
}

#[tokio::test]
async fn one_that_has_expired_is_stale_and_then_an_error() {
    let (app, ids) = saved("").await;
    let mut setup = app.stop().await;
    setup.sim.fail(DESCRIBE, Fault::Unavailable);
    for (seconds, status) in [(2100, 200), (600, 503)] {
        setup.clock.advance(std::time::Duration::from_secs(seconds));
        let app = setup.start().await;
        for path in ["instances".to_owned(), format!("instances/{}", ids[0])] {
            let reply = app.get(path).await;
            assert!(reply.status == status && (status != 200 || reply.is_stale()), "{}", reply.text);
        }
        setup = app.stop().await;
    }
}

#[tokio::test]
async fn a_successor_serves_it_after_a_takeover() {
    let setup = Setup::new().await.aws(INVENTORY);
    let ids = setup.sim.ec2().seed_estate(450);
    let mut app = setup.start_behind_standby().await;
    until_saved(&app).await;
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.stop_active_replica().await;
    assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(ids));
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn only_what_changed_is_written_also_after_a_restart_or_in_a_new_order() {
    let (app, ids) = saved("").await;
    let count_writes = "CREATE TABLE written (id); \
        CREATE TRIGGER updated AFTER UPDATE ON inventory_instances BEGIN INSERT INTO written VALUES (1); END; \
        CREATE TRIGGER added AFTER INSERT ON inventory_instances BEGIN INSERT INTO written VALUES (1); END; \
        CREATE TRIGGER deleted AFTER DELETE ON inventory_instances BEGIN INSERT INTO written VALUES (1); END";
    sql(&app.setup, count_writes).await;
    let app = app.restart().await;
    until_saved(&app).await;
    app.sim.ec2().configure(|ec2| ec2.reversed_lists = true);
    app.sim.ec2().update(&ids[0], |spec| spec.key_name = Some("new".into()));
    app.sim.ec2().remove(&ids[1]);
    let new = launch(&app, "new");
    crawl_again(&app).await;
    assert_eq!(sql(&app.setup, "SELECT count(*) FROM written").await, Some(3));

    let app = app.restart().await;
    let expected = ids.iter().filter(|id| **id != ids[1]).cloned().chain([new]).collect();
    assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(expected));
    assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["key_name"], "new");
    assert_eq!(app.sim.calls(DESCRIBE), 1);
}

#[tokio::test]
async fn a_restart_undoes_no_invalidation() {
    for everything in [false, true] {
        let (app, ids) = saved("").await;
        app.sim.fail(DESCRIBE, Fault::Unavailable);
        app.sim.ec2().update(&ids[0], |spec| spec.key_name = Some("new".into()));
        let only = if everything { String::new() } else { format!("&id={}", ids[0]) };
        app.delete(format!("cache?kind=instances{only}")).await.expect(204);
        let app = app.restart().await.restart().await;
        assert_eq!(app.get(format!("instances/{}", ids[0])).await.status, 503);
        assert_eq!(app.get(format!("instances/{}", ids[1])).await.status, if everything { 503 } else { 200 });
        app.sim.heal();
        app.advance(30);
        assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["key_name"], "new");
    }
}

#[tokio::test]
async fn none_of_it_is_served_if_a_part_is_damaged_or_unfinished() {
    for damage in [
        "UPDATE inventory_instances SET xml = x'00' WHERE rowid = 300",
        "UPDATE inventory_instances SET instance = 'i-00000000' WHERE rowid = 1",
        "DELETE FROM inventory_dictionaries",
        "DELETE FROM inventories",
        "UPDATE inventories SET crawled_at = crawled_at + 86400000",
    ] {
        let (app, ids) = saved("").await;
        let setup = app.stop().await;
        sql(&setup, damage).await;
        setup.sim.ec2().remove(&ids[0]);
        let mut app = setup.start().await;
        for _ in 0..2 {
            assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(ids[1..].to_vec()), "{damage}");
            until_saved(&app).await;
            assert_eq!(app.sim.calls(DESCRIBE), 1, "{damage}");
            app = app.restart().await;
        }
    }
}

#[tokio::test]
async fn a_stop_while_a_damaged_one_is_replaced_leaves_none_to_serve() {
    let (app, ids) = saved("").await;
    let setup = app.stop().await;
    let damage_and_fill_up = "UPDATE inventory_instances SET xml = x'00' WHERE rowid = 300; \
        CREATE TRIGGER full BEFORE INSERT ON inventory_instances \
        WHEN (SELECT count(*) FROM inventory_instances) >= 300 BEGIN SELECT RAISE(ABORT, 'disk is full'); END";
    sql(&setup, damage_and_fill_up).await;
    let app = setup.start().await;
    eventually(async || inventory_stats(&app).await, |inventory| inventory["save_error"].is_string()).await;
    let setup = app.stop().await;
    assert_eq!(sql(&setup, "SELECT count(*) FROM inventory_instances").await, Some(200));

    sql(&setup, "DROP TRIGGER full").await;
    let app = setup.start().await;
    assert_eq!(ids_of(&app.get("instances").await.ok()), sorted(ids));
    until_saved(&app).await;
    assert_eq!((&app.get("/v1/changes").await.ok()["items"], app.sim.calls(DESCRIBE)), (&json!([]), 2));
}

#[tokio::test]
async fn it_is_never_served_for_another_account() {
    let (app, ids) = saved("").await;
    let has_account = "SELECT count(account) FROM cloud_identities";
    eventually(async || sql(&app.setup, has_account).await, |count| *count == Some(1)).await;
    let setup = app.stop().await;
    setup.sim.set_account("999999999999");
    let reply = setup.start().await.get(format!("instances/{}", ids[0])).await;
    assert!(reply.status != 200 && reply.text.contains("999999999999"), "{}", reply.text);
}

#[tokio::test]
async fn turning_it_off_deletes_it() {
    let rows = "SELECT (SELECT count(*) FROM inventory_instances) + (SELECT count(*) FROM inventory_dictionaries) \
        + (SELECT count(*) FROM inventories)";
    for off in ["inventory = \"1000s\"\ninventory_in_memory = true", ""] {
        let (app, _) = saved("").await;
        let mut setup = app.stop().await;
        assert_eq!(sql(&setup, rows).await, Some(452));
        setup.settings = setup.settings.replace("inventory = \"1000s\"", off);
        let app = setup.start().await;
        app.get("instances").await.ok();
        assert_eq!(app.sim.calls(DESCRIBE), 1);
        eventually(async || sql(&app.setup, rows).await, |rows| *rows == Some(0)).await;
        assert_eq!(sql(&app.stop().await, rows).await, Some(0));
    }
}

#[tokio::test]
async fn while_it_cannot_be_saved_reads_go_on_and_no_change_is_lost() {
    let (app, ids) = saved("").await;
    let refuse =
        "CREATE TRIGGER full BEFORE UPDATE ON inventory_instances BEGIN SELECT RAISE(ABORT, 'disk is full'); END";
    sql(&app.setup, refuse).await;
    app.sim.ec2().update(&ids[0], |spec| drop(spec.tags.insert("new".into(), "yes".into())));
    app.advance(1000);
    eventually(async || inventory_stats(&app).await, |inventory| inventory["save_error"].is_string()).await;
    assert_eq!(app.get(format!("instances/{}", ids[0])).await.ok()["tags"]["new"], "yes");
    assert!(app.get("/").await.text.contains("cannot be saved"));
    assert_eq!(app.get("/v1/changes").await.ok()["items"], json!([]));

    sql(&app.setup, "DROP TRIGGER full").await;
    until_saved(&app).await;
    assert_eq!(app.get("/v1/changes").await.ok()["items"].as_array().unwrap().len(), 1);
    assert_eq!(inventory_stats(&app).await["save_error"], Value::Null);
}

#[tokio::test]
async fn a_restart_in_the_middle_of_a_save_neither_loses_a_change_nor_repeats_one() {
    let (app, ids) = saved("").await;
    let refuse_second_part = "CREATE TRIGGER full BEFORE INSERT ON instance_changes \
        WHEN (SELECT count(*) FROM instance_changes) >= 300 BEGIN SELECT RAISE(ABORT, 'disk is full'); END";
    sql(&app.setup, refuse_second_part).await;
    ids.iter().for_each(|id| app.sim.ec2().update(id, |spec| drop(spec.tags.insert("new".into(), "yes".into()))));
    app.advance(1000);
    eventually(async || inventory_stats(&app).await, |inventory| inventory["save_error"].is_string()).await;
    let setup = app.stop().await;
    assert_eq!(sql(&setup, "SELECT count(*) FROM instance_changes").await, Some(200));

    sql(&setup, "DROP TRIGGER full").await;
    let crawl = setup.sim.hold_next(DESCRIBE);
    let app = setup.start().await;
    assert!(app.get("instances").await.header("age").parse::<u64>().unwrap() >= 1000);
    crawl.release();
    until_saved(&app).await;
    let changes = app.get("/v1/changes").await.ok();
    let changed = changes["items"].as_array().unwrap().iter().map(|it| it["instance"].as_str().unwrap().to_owned());
    assert_eq!(sorted(changed.collect()), sorted(ids));
}
