//! What sets a reload off, and what happens to one that cannot be used.

use std::os::unix::fs::symlink;

use super::*;
use crate::harness::eventually;

#[tokio::test]
async fn a_secret_that_is_updated_as_kubernetes_does_it_is_taken_up() {
    let setup = prepare().await;
    let folder = setup.folder.path().to_owned();
    let mount = |version: &str| {
        std::fs::create_dir(folder.join(version)).unwrap();
        std::fs::write(folder.join(version).join("token"), token_of(version)).unwrap();
        symlink(version, folder.join("..data_tmp")).unwrap();
        std::fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    };
    mount("v1");
    std::fs::remove_file(folder.join("ci.token")).unwrap();
    symlink("..data/token", folder.join("ci.token")).unwrap();
    let app = setup.start_from_file().await;
    assert_eq!(status_as(&app, "v1").await, 200);
    mount("v2");
    eventually(async || status_as(&app, "v2").await, |status| *status == 200).await;
    assert_eq!(status_as(&app, "v1").await, 401);
}

#[tokio::test]
async fn settings_that_name_a_missing_file_are_taken_up_when_it_appears() {
    let mut app = prepare().await.start_from_file().await;
    let admin = app.as_client("admin");
    app.edit("ci.token", "late.token");
    eventually(async || refusal(&admin).await, |reason| reason.as_deref() == Some("clients")).await;
    assert_eq!(status_as(&app, "ci").await, 200);
    std::fs::write(app.setup.folder.path().join("late.token"), token_of("late")).unwrap();
    eventually(async || refusal(&admin).await, Option::is_none).await;
    assert_eq!([status_as(&app, "ci").await, status_as(&app, "late").await], [401, 200]);
}

#[tokio::test]
async fn one_mistake_keeps_all_the_old_settings_and_only_an_admin_is_shown_it() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("autoscalers.blue = {{ cloud = \"aws\", listen = \"{}\" }}", taken.local_addr().unwrap());
    for (line, reason, cause) in [
        ("max_connections = \"many\"", "file", "fleetgate.toml, line 3"),
        ("clients.new = { token_env = \"UNSET\" }", "clients", "client `new`"),
        ("clients.twin = { token_env = \"TOKEN_admin\" }", "clients", "the same token"),
        ("tls = { cert_file = \"absent.pem\", key_file = \"absent.pem\" }", "tls", "absent.pem"),
        (&port, "autoscalers", "cannot listen"),
        ("clouds.new = { provider = \"oci\", config_file = \"absent\" }", "clouds", "cloud `new`"),
    ] {
        let mut app = prepare().await.start_from_file().await;
        let [admin, ci] = ["admin", "ci"].map(|client| app.as_client(client));
        give_ci(&app.setup, &["next"]);
        app.reload_with("", &format!("{line}\n")).await;
        assert_eq!((refusal(&ci).await.as_deref(), status_as(&app, "next").await), (Some(reason), 401));
        assert!(health(&admin).await.contains(cause), "{}", health(&admin).await);
        assert!(admin.get("/").await.text.contains("the new settings were refused"));
        assert!(health(&ci).await.contains("refused: the log says why"));

        app.reload_with(line, "").await;
        assert_eq!((refusal(&admin).await, status_as(&app, "next").await), (None, 200));
        assert_eq!(health(&admin).await, "[]");
    }
}

#[tokio::test]
async fn a_token_file_that_is_empty_or_has_three_tokens_is_refused() {
    let app = prepare().await.start_from_file().await;
    for (tokens, cause) in [(&[][..], "at least 16"), (&["a", "b", "c"], "it has 3 tokens")] {
        give_ci(&app.setup, tokens);
        app.reload().await;
        assert!(health(&app.as_client("admin")).await.contains(cause));
        assert_eq!(status_as(&app, "ci").await, 200);
    }
}

#[tokio::test]
async fn a_pipe_is_not_opened_again() {
    let app = prepare().await.start_from_file().await;
    let file = app.setup.folder.path().join("ci.token");
    std::fs::remove_file(&file).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(file).status().unwrap().success());
    app.reload().await;
    assert!(health(&app.as_client("admin")).await.contains("ci.token is not a regular file"));
}

#[tokio::test]
async fn what_needs_a_restart_is_named_and_the_rest_is_applied() {
    let mut app = prepare().await.start_from_file().await;
    let admin = app.as_client("admin");
    give_ci(&app.setup, &["next"]);
    app.reload_with("", "max_connections = 5\n").await;
    assert_eq!((refusal(&admin).await, status_as(&app, "next").await), (None, 200));
    assert!(health(&admin).await.contains("a restart is needed to change `max_connections`"));
    assert!(admin.get("/metrics").await.text.contains("\nfleetgate_settings_needing_restart 1.0\n"));
    app.reload_with("max_connections = 5", "").await;
    assert_eq!(health(&admin).await, "[]");
}

#[tokio::test]
async fn a_hangup_reloads_and_the_log_says_how_that_went() {
    let mut setup = prepare().await;
    let gateway = setup.spawn().await;
    // No file has changed, so only the signal can be the cause.
    gateway.signal("HUP").await;
    eventually(async || gateway.log(), |log| log.contains("the settings were reloaded")).await;

    setup = setup.setting("log_all_requests = true");
    setup.save();
    gateway.signal("HUP").await;
    let log_after_a_read = async || (gateway.get("/readyz").await.ok(), gateway.log()).1;
    eventually(log_after_a_read, |log| log.contains("/readyz")).await;

    setup = setup.setting("lisen = 1");
    setup.save();
    gateway.signal("HUP").await;
    eventually(async || gateway.log(), |log| log.contains("were refused") && log.contains("did you mean `listen`"))
        .await;
}
