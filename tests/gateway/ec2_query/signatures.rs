//! What a signature may ask the gateway to hash.

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use fleetgate::testing::Clock;

use super::{fault, texts};
use crate::harness::{Api, Reply, Setup, token_of};

/// An `Authorization` header from someone who knows a client's name and not its token.
pub fn forged(client: &str, signed_headers: &str) -> String {
    let credential = format!("{client}/20260101/us-east-1/ec2/aws4_request");
    format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={signed_headers}, Signature=00")
}

pub async fn signed(api: &Api, client: &str, form: &str) -> Reply {
    let identity = Credentials::new(client, token_of(client), None, None, "test").into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region("us-east-1")
        .name("ec2")
        .time(Clock::default().now().into());
    let params = params.settings(SigningSettings::default()).build().unwrap().into();
    let body = SignableBody::Bytes(form.as_bytes());
    let signable = SignableRequest::new("POST", format!("{}/ec2", api.url), std::iter::empty(), body).unwrap();
    let signature = sign(signable, &params).unwrap();
    let request = api.request("POST", "/ec2").body(form.to_owned());
    signature.output().headers().fold(request, |request, (name, value)| request.header(name, value)).await
}

#[tokio::test]
async fn signed_headers_that_repeat_or_are_many_are_refused_by_name() {
    let app = Setup::new().await.aws("").client("reader", "").start().await;
    let many: String = (100..200).map(|number| format!(";x-{number}")).collect();
    let date = Clock::default().now().format("%Y%m%dT%H%M%SZ").to_string();
    for names in [
        format!("host{}", ";x-big".repeat(8000)),
        "host;x-big;x-big".to_owned(),
        // These ascend, and are all one header.
        "X-BIG;X-big;host;x-big".to_owned(),
        "x-big;host".to_owned(),
        format!("host{many}"),
        "x-big".to_owned(),
    ] {
        let request = app.get("/ec2?Action=DescribeInstances").header("x-big", &"x".repeat(10_000));
        let reply = request.header("x-amz-date", &date).header("authorization", &forged("reader", &names)).await;
        assert_eq!(fault(&reply), (401, "AuthFailure".into()));
        assert!(texts(&reply, "Message")[0].contains("SignedHeaders"), "{}", reply.text);
    }
    assert_eq!(app.sim.total_calls(), 0);
    assert_eq!(signed(&app, "reader", "Action=DescribeInstances").await.status, 200);
}
