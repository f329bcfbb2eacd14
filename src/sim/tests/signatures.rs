//! The AWS SDK's signer makes the signatures, so that the check is not tested against itself.

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use chrono::TimeDelta;

use super::{Bench, texts};
use crate::clock::Clock;
use crate::sim::{AWS_ACCOUNT, AWS_REGION};

const WRITE: &str = "Action=RunInstances&ImageId=ami-0000000a&MinCount=1&MaxCount=1";
const TARGET: &str = "/a%20b/?z=1&a=x%20y";

/// What is signed. The request that is sent always has the host, note and body of [`GOOD`].
#[derive(Clone, Copy, Debug)]
struct Signed {
    key_id: &'static str,
    secret: &'static str,
    region: &'static str,
    service: &'static str,
    minutes_ahead: i64,
    host: &'static str,
    note: &'static str,
    body: &'static str,
}

const GOOD: Signed = Signed {
    key_id: "FAKE-TOOL-KEY",
    secret: "fake-tool-secret",
    region: AWS_REGION,
    service: "ec2",
    minutes_ahead: 0,
    host: "ec2.test",
    note: "two  spaces",
    body: WRITE,
};

async fn with_key() -> Bench {
    let bench = Bench::start().await;
    bench.sim.add_aws_key(GOOD.key_id, GOOD.secret, "210987654321");
    bench
}

async fn status(bench: &Bench, signed: Signed) -> u16 {
    let identity = Credentials::new(signed.key_id, signed.secret, None, None, "test").into();
    let time = Clock::default().now() + TimeDelta::minutes(signed.minutes_ahead);
    let params = SigningParams::builder().identity(&identity).region(signed.region).name(signed.service);
    let params = params.time(time.into()).settings(SigningSettings::default()).build().unwrap().into();
    let url = format!("http://{}{TARGET}", signed.host);
    let body = SignableBody::Bytes(signed.body.as_bytes());
    let signable = SignableRequest::new("POST", url, [("x-note", signed.note)].into_iter(), body).unwrap();
    let (instructions, _) = sign(signable, &params).unwrap().into_parts();
    let request = bench.http.post(bench.sim.endpoint() + TARGET).header("host", GOOD.host).header("x-note", GOOD.note);
    let request = instructions.headers().fold(request, |request, (name, value)| request.header(name, value));
    request.body(GOOD.body).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn every_part_of_a_signature_is_checked() {
    let bench = with_key().await;
    for wrong in [
        Signed { secret: "another", ..GOOD },
        Signed { region: "eu-west-1", ..GOOD },
        Signed { service: "sts", ..GOOD },
        Signed { minutes_ahead: 20, ..GOOD },
        Signed { minutes_ahead: -20, ..GOOD },
        Signed { host: "gateway.test", ..GOOD },
        Signed { note: "edited", ..GOOD },
        Signed { body: "Action=DescribeInstances", ..GOOD },
    ] {
        assert_eq!(status(&bench, wrong).await, 401, "{wrong:?}");
    }
    assert!(bench.sim.ec2().instance_ids().is_empty());
    assert_eq!(status(&bench, GOOD).await, 200);

    let call = bench.sim.log("RunInstances").pop().unwrap();
    assert_eq!(call.access_key_id.as_deref(), Some(GOOD.key_id));
    assert_eq!(call.host.as_deref(), Some(GOOD.host));
    assert!(call.header_names.iter().any(|name| name == "x-note"));
}

#[tokio::test]
async fn a_signature_may_follow_either_clock() {
    let bench = with_key().await;
    bench.advance(3600);
    for (minutes_ahead, expected) in [(-10, 200), (30, 401), (70, 200)] {
        assert_eq!(status(&bench, Signed { minutes_ahead, ..GOOD }).await, expected, "{minutes_ahead}");
    }
}

#[tokio::test]
async fn other_keys_may_only_read() {
    let bench = with_key().await;
    assert_eq!(status(&bench, Signed { key_id: "FAKE-OTHER-KEY", ..GOOD }).await, 403);
    assert_eq!(texts(&bench.query(WRITE.into()).await.unwrap(), "Code"), ["UnauthorizedOperation"]);
    assert_eq!(bench.code("DescribeInstances", "").await, "");
}

#[tokio::test]
async fn sts_names_the_account_of_a_key() {
    let bench = with_key().await;
    for (key_id, account) in [(GOOD.key_id, "210987654321"), ("FAKE-OTHER-KEY", AWS_ACCOUNT)] {
        let reply = bench.query(format!("Version=2011-06-15&Action=GetAccessKeyInfo&AccessKeyId={key_id}")).await;
        assert_eq!(texts(&reply.unwrap(), "Account"), [account]);
    }
}
