//! Replicas whose settings differ or change.

use super::Estate;
use crate::harness::{Process, Setup, eventually, token_of};

#[tokio::test]
async fn different_settings_are_reported_by_part_and_apply_from_the_next_takeover() {
    let mut estate = Estate::new("").await;
    let active = estate.setup.replica().await;
    let standby = estate.setup.replica().await;
    active.until_metric("replicas", 2.0).await;
    assert_eq!(active.metric("replicas_differing").await, 0.0);

    // Or it would follow the file too.
    active.signal("STOP").await;
    estate.setup.settings = estate.setup.settings.replace("allow_writes = true", "allow_writes = false");
    estate.setup.save();
    standby.signal("HUP").await;
    standby.until_metric("replicas_differing", 1.0).await;
    active.signal("CONT").await;
    active.terminate().await;
    standby.until_metric("replica_active", 1.0).await;
    estate.group_at(&standby).increase(1).await.problem(403, "writes-disabled");
}

#[tokio::test]
async fn a_standby_passes_nothing_to_a_replica_that_would_let_strangers_in() {
    let setup = Setup::new().await.aws("").on_postgres().await;
    let open = setup.gateway().await.unwrap();
    let open_api = crate::harness::Api::new(open.url());
    open_api.until_ready().await;
    let guarded = setup.client("ci", "").start().await;
    let detail = guarded.get("/v1/clouds").await.problem(503, "storage-unavailable");
    assert!(detail.contains("more open than this one's"), "{detail}");
    let health = async || open_api.get("/v1/stats").await.ok()["health"]["summary"].to_string();
    eventually(health, |said| said.contains("differs from the active one in `anonymous_role`, `clients`, `tokens`"))
        .await;

    open.shutdown().await;
    guarded.as_client("ci").until_metric("replica_active", 1.0).await;
    guarded.get("/v1/clouds").await.problem(401, "unauthenticated");
}

#[tokio::test]
async fn a_replica_that_cannot_reach_the_active_one_is_not_ready_and_says_why() {
    let estate = Estate::new("").await;
    let _active = estate.setup.replica().await;
    let standby = estate.setup.replica().await;
    let database = estate.setup.postgres.as_ref().unwrap();
    // Something else answers at the address, as when a pod's has been given out again.
    let elsewhere = standby.url.replace("http://", "");
    database
        .run(&format!(
            "CREATE FUNCTION misdirect() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
             new.replica = jsonb_set(new.replica::jsonb, '{{address}}', '\"{elsewhere}\"'); RETURN new; END $$; \
             CREATE TRIGGER misdirect BEFORE UPDATE ON replicas FOR EACH ROW EXECUTE FUNCTION misdirect(); \
             UPDATE replicas SET id = id"
        ))
        .await;
    let newcomer = estate.setup.spawn().await;
    eventually(async || newcomer.log(), |log| log.contains("check its `replica.address`")).await;
    newcomer.get("/readyz").await.problem(503, "storage-unavailable");
}

#[tokio::test]
async fn no_command_prints_the_password() {
    let setup = Setup::new().await.aws("");
    for url in ["postgres://app:pg-s3cret@127.0.0.1:1/fleet", "postgres://app:1/pg-s3cret@127.0.0.1/fleet"] {
        for words in
            ["serve", "serve --help", "check", "backup copy.db", "state forget aws", "restore URL", "restore a.db URL"]
        {
            let words = words.replace("URL", url);
            let mut words = words.split(' ');
            let mut command = setup.command(words.next().unwrap());
            let output = command
                .args(words)
                .env("FLEETGATE_DATABASE", url)
                .env("FLEETGATE_LOG", "trace")
                .output()
                .await
                .unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(said.contains("database") && !said.contains("s3cret"), "{said}");
        }
    }
}

#[tokio::test]
async fn a_url_file_that_changes_is_used_for_later_connections() {
    let mut setup = Setup::new().await.aws("").on_postgres().await;
    let token = setup.folder.path().join("ci.token");
    std::fs::write(&token, token_of("first")).unwrap();
    setup.settings += &format!("[clients.ci]\ntoken_file = {token:?}\nrole = \"admin\"\n");
    let database = setup.postgres.as_ref().unwrap();
    database.run("CREATE ROLE old LOGIN SUPERUSER; CREATE ROLE new LOGIN SUPERUSER").await;
    database.run("CREATE ROLE astray LOGIN; CREATE SCHEMA AUTHORIZATION astray").await;
    let file = setup.folder.path().join("url");
    let sign_in_as = |user| std::fs::write(&file, database.url().replace("fleetgate@", user) + "\r\n").unwrap();
    sign_in_as("old@");
    let serve = setup.command("serve");
    let settings = format!("listen = \"127.0.0.1:0\"\ndatabase_url_file = {file:?}\n{}", setup.settings);
    std::fs::write(setup.folder.path().join("fleetgate.toml"), settings).unwrap();
    let gateway = Process::start(serve).await;
    gateway.until_ready().await;

    sign_in_as("nobody@");
    eventually(async || gateway.log(), |log| log.contains("refused") && log.contains("nobody")).await;
    std::fs::write(&token, token_of("second")).unwrap();
    eventually(async || gateway.as_client("first").get("/v1/clouds").await.status, |status| *status == 401).await;
    sign_in_as("astray@");
    eventually(async || gateway.log(), |log| log.contains("leads to another schema")).await;
    sign_in_as("new@");
    eventually(async || gateway.log(), |log| log.contains("the settings were reloaded\"")).await;
    database.lock_out("old").await;
    let freeze =
        async || gateway.as_client("second").post("/v1/freezes", serde_json::json!({"reason": "x"})).await.status;
    eventually(freeze, |status| *status == 201).await;
}
