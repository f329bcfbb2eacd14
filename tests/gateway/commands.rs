//! The real binary: what stops a start says why, and how to fix it.

use std::process::Output;

use fleetgate::sim::Fault;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::harness::{Process, Setup, eventually, fleetgate};
use crate::instances::DESCRIBE;

#[track_caller]
fn assert_refused(output: Output, names: &[&str]) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(names.iter().all(|name| message.contains(name)), "{names:?} in {message}");
}

async fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.output().await.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn what_stops_a_start_is_named_with_its_fix() {
    let setup = Setup::new().await.aws("");
    let taken = setup.sim.endpoint().replace("http://", "");
    assert_refused(
        setup.command("serve").args(["--listen", &taken]).output().await.unwrap(),
        &[&taken, "in use", "--listen"],
    );
    let mut without_keys = setup.command("serve");
    without_keys.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    assert_refused(without_keys.output().await.unwrap(), &["cloud `aws`", "no AWS credentials", "AWS_PROFILE"]);
    let exposed = setup.command("serve").env("FLEETGATE_LISTEN", "0.0.0.0:0").output().await.unwrap();
    assert_refused(exposed, &["[clients]", "--anonymous-role"]);
    let missing = fleetgate(setup.folder.path()).args(["serve", "--config", "absent.toml"]).output().await.unwrap();
    assert_refused(missing, &["cannot read absent.toml"]);

    let misspelt = Setup::new().await.aws("alow_writes = true");
    assert_refused(
        misspelt.command("serve").output().await.unwrap(),
        &["fleetgate.toml, line 7", "did you mean `allow_writes`"],
    );
    let no_region = Setup::new().await.cloud("aws", "provider = \"aws\"");
    assert_refused(
        no_region.command("serve").env_remove("AWS_REGION").output().await.unwrap(),
        &["`region`", "AWS_REGION"],
    );
    let no_profile = Setup::new().await.aws("profile = \"absent\"");
    assert_refused(no_profile.command("serve").output().await.unwrap(), &["credentials", "absent"]);
    let no_token = Setup::new().await.aws("").client("ci", "");
    assert_refused(
        no_token.command("serve").env_remove("TOKEN_ci").output().await.unwrap(),
        &["client `ci`", "token_env"],
    );
    assert_eq!(setup.sim.total_calls(), 0);
}

#[tokio::test]
async fn without_a_file_it_serves_the_standard_environment_read_only() {
    let setup = Setup::new().await;
    let id = setup.sim.ec2().seed(1).remove(0);
    let mut serve = fleetgate(setup.folder.path());
    serve.args(["serve", "--listen", "localhost:0"]).env("AWS_ENDPOINT_URL", setup.sim.endpoint());
    let gateway = Process::start(serve).await;
    assert_eq!(gateway.get(format!("instances/{id}")).await.ok()["id"], id);
    assert_eq!(gateway.get("/v1/clouds").await.ok()["items"][0]["allow_writes"], false);
    assert!(setup.database().exists());
}

#[tokio::test]
async fn a_gateway_that_would_be_its_own_cloud_refuses_to_start() {
    let setup = Setup::new().await;
    // Bound but not listening, which keeps the port from other tests and still lets the gateway have it.
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.set_reuseaddr(true).unwrap();
    reserved.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = reserved.local_addr().unwrap().to_string();
    let mut serve = fleetgate(setup.folder.path());
    serve.args(["serve", "--listen", &address]).env("AWS_ENDPOINT_URL", setup.sim.endpoint());
    serve.env("AWS_ENDPOINT_URL_EC2", format!("http://{address}/ec2"));
    assert_refused(serve.output().await.unwrap(), &["AWS_ENDPOINT_URL_EC2", "unset it"]);
}

#[tokio::test]
async fn a_profile_outranks_keys_in_the_environment_and_an_endpoint_outranks_its_variable() {
    let setup = Setup::new().await.aws("profile = \"staging\"");
    let elsewhere = Setup::new().await;
    std::fs::create_dir(setup.folder.path().join(".aws")).unwrap();
    let profile = "[staging]\r\naws_access_key_id = FAKE-STAGING \r\naws_secret_access_key = fake\r\n";
    std::fs::write(setup.folder.path().join(".aws/credentials"), profile).unwrap();
    let mut serve = setup.command("serve");
    serve.env("AWS_ENDPOINT_URL_EC2", elsewhere.sim.endpoint());
    Process::start(serve).await.get("instances").await.ok();
    assert_eq!(setup.sim.log(DESCRIBE)[0].access_key_id.as_deref(), Some("FAKE-STAGING"));
    assert_eq!(elsewhere.sim.total_calls(), 0);
}

#[tokio::test]
async fn check_names_each_missing_permission() {
    let setup = Setup::new().await.aws("");
    assert!(setup.command("check").output().await.unwrap().status.success());
    setup.sim.fail(DESCRIBE, Fault::Denied);
    let report = stdout(&mut setup.command("check")).await;
    assert!(
        report.contains("MISSING  ec2:DescribeInstances") && report.contains("ok       ec2:DescribeImages"),
        "{report}"
    );
    assert_refused(setup.command("check").output().await.unwrap(), &["1 of the checks failed"]);
    assert!(!setup.database().exists());
}

#[tokio::test]
async fn the_printing_commands_need_no_settings() {
    let home = tempfile::tempdir().unwrap();
    let run = async |arguments: &[&str]| stdout(fleetgate(home.path()).args(arguments)).await;
    let token = run(&["token"]).await;
    let another = run(&["token"]).await;
    assert!(token.trim().len() >= 64 && token != another);
    assert!(run(&["completions", "bash"]).await.contains("--anonymous-role"));
    assert!(run(&["openapi"]).await.contains("\"get_instance\""));
}

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_finish() {
    let setup = Setup::new().await.aws("");
    let gateway = setup.spawn().await;
    let gate = setup.sim.hold_next(DESCRIBE);
    let listing = gateway.get("instances").spawn();
    gate.arrived().await;
    gateway.terminate().await;
    eventually(async || gateway.log(), |log| log.contains("stopping")).await;
    gate.release();
    listing.await.unwrap().ok();
    assert!(gateway.exit().await.success());
}

#[tokio::test]
async fn connections_past_the_limit_are_refused_at_once_and_served_again_when_others_leave() {
    let mut setup = Setup::new().await.aws("");
    setup.settings.insert_str(0, "max_connections = 3\n");
    let app = setup.start().await;
    let address = app.url.trim_start_matches("http://");
    let mut slow_clients = Vec::new();
    for _ in 0..3 {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /hea").await.unwrap();
        assert_eq!(stream.read_u8().await.unwrap(), b'H');
        slow_clients.push(stream);
    }
    assert!(app.get("/v1/clouds").await.problem(503, "overloaded").contains("max_connections"));
    drop(slow_clients);
    eventually(async || app.get("/v1/clouds").await.status, |status| *status == 200).await;
}
