//! Credentials are renewed once for everyone, and a failure to renew them is never taken for a denial or a write.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use futures::future::join_all;
use serde_json::json;

use super::aws_home::{Home, ROLE, keys};
use super::save;
use crate::harness::{Api, Reply, Setup, TestApp, eventually};
use crate::instances::DESCRIBE;

const ASSUME: &str = "AssumeRole";

fn with_role(setup: Setup, lines: &str) -> Setup {
    setup.aws(&format!("role_arn = {ROLE:?}\nrefresh = \"24h\"\n{lines}"))
}

/// A read that shares no call with a read of another number.
async fn distinct_read(api: &Api, number: usize) -> Reply {
    api.get(format!("/ec2?Action=DescribeVpcs&Version=2016-11-15&Filter.1.Name=vpc-id&Filter.1.Value.1={number}")).await
}

#[tokio::test]
async fn a_passing_failure_of_sts_costs_one_more_call_for_all_readers() {
    for fault in [Fault::Throttle, Fault::Unavailable, Fault::DropRequest, Fault::Truncated] {
        let setup = with_role(Setup::new().await, "");
        setup.sim.fail_next(ASSUME, 1, fault.clone());
        let app = setup.start().await;
        for reply in join_all((0..10).map(|number| distinct_read(&app, number))).await {
            reply.ok();
        }
        assert_eq!([app.sim.calls(ASSUME), app.sim.calls("DescribeVpcs")], [2, 10], "{fault:?}");
    }
}

#[tokio::test]
async fn a_lasting_failure_of_sts_is_retryable_on_both_doors_and_is_said_plainly() {
    for (fault, code, ec2_code, cause) in [
        (Fault::Throttle, "cloud-throttled", "RequestLimitExceeded", "Throttling: Rate exceeded;"),
        (Fault::Unavailable, "cloud-unavailable", "Unavailable", "ServiceUnavailable: The service is unavailable."),
    ] {
        let setup = with_role(Setup::new().await, "max_attempts = 1");
        setup.sim.fail(ASSUME, fault);
        let app = setup.start().await;
        let detail = app.get("instances").await.problem(503, code);
        assert!(detail.starts_with(&format!("cannot assume the role {ROLE}: {cause}")), "{detail}");
        let reply = distinct_read(&app, 0).await;
        assert!(reply.status == 503 && reply.text.contains(&format!("<Code>{ec2_code}</Code>")), "{}", reply.text);
        assert_eq!(app.sim.total_calls(), app.sim.calls(ASSUME));
    }
}

#[tokio::test]
async fn readers_share_one_growing_pause_between_calls_to_a_failing_sts() {
    let setup = with_role(Setup::new().await, "max_attempts = 3\nbudget = { rate = 1000, burst = 1000 }");
    setup.sim.fail(ASSUME, Fault::Unavailable);
    let app = setup.start().await;
    join_all((0..20).map(|number| distinct_read(&app, number))).await;
    let calls = app.sim.log(ASSUME);
    let pauses: Vec<_> = calls.windows(2).map(|pair| (pair[1].at - pair[0].at).num_milliseconds()).collect();
    assert!(pauses.len() >= 2, "{pauses:?}");
    assert!(pauses.iter().zip([199, 399, 799, 1599]).all(|(pause, least)| *pause >= least), "{pauses:?}");
}

#[tokio::test]
async fn a_role_that_is_refused_is_asked_for_again_only_after_a_pause() {
    let setup = with_role(Setup::new().await, "");
    setup.sim.fail(ASSUME, Fault::Denied);
    let app = setup.start().await;
    let detail = app.get("instances").await.problem(502, "cloud-denied");
    assert!(detail.starts_with(&format!("cannot assume the role {ROLE}: AccessDenied: You are not")), "{detail}");
    for number in 0..5 {
        assert_eq!(distinct_read(&app, number).await.status, 403);
    }
    assert_eq!(app.sim.calls(ASSUME), 1);
    app.sim.heal();
    app.advance(10);
    app.get("instances").await.ok();
    assert_eq!(app.sim.calls(ASSUME), 2);
}

#[tokio::test]
async fn a_session_is_renewed_before_it_ends_and_no_reader_waits_for_that() {
    let app = with_role(Setup::new().await, "").start().await;
    app.get("instances").await.ok();
    app.advance(3200);
    app.get("instances").no_cache().await.ok();
    assert_eq!(app.sim.calls(ASSUME), 1);

    let renewal = app.sim.hold_next(ASSUME);
    app.advance(200);
    app.get("instances").no_cache().await.ok();
    renewal.arrived().await;
    app.get("instances").no_cache().await.ok();
    renewal.release();
    app.advance(300);
    app.get("instances").no_cache().await.ok();
    assert_eq!(app.sim.calls(ASSUME), 2);
}

#[tokio::test]
async fn a_write_that_never_got_credentials_is_known_not_to_have_applied() {
    for fault in [Fault::Unavailable, Fault::Hang] {
        let setup = Setup::new().await;
        let id = setup.sim.groups().create(Provider::Aws, GroupSpec::sized(2));
        let lines =
            format!("allow_writes = true\nmax_attempts = 1\ntimeout = \"6s\"\nnode_groups = [{{ id = {id:?} }}]");
        let app = with_role(setup, &lines).start().await;
        let group = async || app.get(format!("node-groups/{id}")).await.ok();
        eventually(group, |group| !group["instance_type"].is_null()).await;

        // The session ends between the write's fresh read and the write.
        let read = app.sim.hold_next(Provider::Aws.read_action());
        let write = app.post(format!("node-groups/{id}/increase"), json!({ "delta": 1 })).spawn();
        read.arrived().await;
        app.sim.fail(ASSUME, fault);
        app.advance(3600);
        read.release();
        write.await.unwrap().problem(503, "cloud-unavailable");
        assert_eq!(app.get("/v1/operations").await.ok()["items"][0]["state"], "rejected");
        assert_eq!(app.sim.calls(Provider::Aws.resize_action()), 0);
    }
}

#[tokio::test]
async fn keys_that_a_tool_rewrites_are_used_without_a_restart() {
    let profile = |id: &str| format!("[default]\n{}aws_session_token = fake\n", keys(id));
    let role = format!("role_arn = {ROLE:?}");
    for (lines, action) in [("", DESCRIBE), ("profile = \"default\"", DESCRIBE), (&role, ASSUME)] {
        let home = Home::new(&format!("region = \"us-east-1\"\n{lines}")).await.credentials(profile("FAKE-OLD"));
        let gateway = home.serve().await;
        let signer = async || {
            gateway.get("instances").no_cache().await.ok();
            home.sim.log(action).pop().unwrap().access_key_id.unwrap()
        };
        assert_eq!(signer().await, "FAKE-OLD");
        save(&home, ".aws/credentials", profile("FAKE-NEW"));
        eventually(signer, |signer| signer == "FAKE-NEW").await;
    }
}

/// A gateway in this process, on a profile whose file is `credentials` in the setup's folder.
async fn on_a_profile(id: &str) -> TestApp {
    let mut setup = Setup::new().await.aws("profile = \"prod\"\nrefresh = \"24h\"");
    save(&setup, "credentials", format!("[prod]\n{}", keys(id)));
    let file = setup.folder.path().join("credentials");
    setup.variables.push(("AWS_SHARED_CREDENTIALS_FILE".into(), file.display().to_string()));
    setup.start().await
}

async fn read_after_saving(app: &TestApp, credentials: &str) -> Reply {
    save(&app.setup, "credentials", credentials);
    app.advance(1);
    app.get("instances").no_cache().await
}

#[tokio::test]
async fn a_file_that_is_half_written_leaves_the_keys_as_they_were() {
    let app = on_a_profile("FAKE-OLD").await;
    let whole = format!("[prod]\n{}", keys("FAKE-NEW"));
    for text in ["", "[pr", "[prod]\n", "[prod]\naws_access_key_id = FAKE-NEW\n", &whole] {
        read_after_saving(&app, text).await.ok();
    }
    let signers: Vec<_> = app.sim.log(DESCRIBE).into_iter().filter_map(|call| call.access_key_id).collect();
    assert_eq!(signers, ["FAKE-OLD", "FAKE-OLD", "FAKE-OLD", "FAKE-OLD", "FAKE-NEW"]);
}
