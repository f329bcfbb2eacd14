//! AWS keys that a test has added, and the check of their signatures (Signature Version 4) on EC2.

use std::collections::HashMap;

use aws_lc_rs::{digest, hmac};
use chrono::{NaiveDateTime, TimeDelta};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::wire::{Refusal, Request, Service};
use super::world::Time;
use super::{AWS_REGION, Sim};
use crate::clock::Clock;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_SKEW: TimeDelta = TimeDelta::minutes(15);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');

impl Sim {
    /// EC2 verifies the signatures of this key, and from now on refuses writes under any key that was not added.
    /// `account` is what `GetAccessKeyInfo` says of the key; its calls still act on the one simulated account.
    pub fn add_aws_key(&self, key_id: &str, secret: &str, account: &str) {
        let key = AwsKey { key_id: key_id.to_owned(), secret: secret.to_owned(), account: Some(account.to_owned()) };
        self.state.world().aws_keys.add(key);
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsKey {
    key_id: String,
    secret: String,
    account: Option<String>,
}

#[derive(Default)]
pub struct AwsKeys(HashMap<String, AwsKey>);

impl AwsKeys {
    pub fn add(&mut self, key: AwsKey) {
        self.0.insert(key.key_id.clone(), key);
    }

    pub fn account(&self, key_id: &str) -> Option<&str> {
        self.0.get(key_id)?.account.as_deref()
    }

    pub fn authorize_ec2(&self, request: &Request, is_write: bool, now: Time) -> Result<(), Refusal> {
        match request.signer().0.and_then(|key_id| self.0.get(key_id)) {
            Some(key) => verify(request, key, now).map_err(|reason| {
                let message = format!("AWS was not able to validate the provided access credentials: {reason}");
                Refusal::new("AuthFailure", message).status(401)
            }),
            None if is_write && !self.0.is_empty() => Err(Service::Ec2.denied(&request.action)),
            None => Ok(()),
        }
    }
}

fn verify(request: &Request, key: &AwsKey, now: Time) -> Result<(), &'static str> {
    let header = request.header("authorization").and_then(|header| header.strip_prefix(ALGORITHM));
    let field = |name| header?.split(',').find_map(|field| field.trim().strip_prefix(name));
    let (Some(credential), Some(names), Some(signature)) =
        (field("Credential="), field("SignedHeaders="), field("Signature="))
    else {
        return Err("the Authorization header is malformed");
    };
    let stamp = request.header("x-amz-date").unwrap_or_default();
    let signed_at = NaiveDateTime::parse_from_str(stamp, "%Y%m%dT%H%M%SZ").map_err(|_| "X-Amz-Date is malformed")?;
    // A client in another process cannot see the simulator's clock advance.
    if [Clock::default().now(), now].iter().all(|present| (*present - signed_at.and_utc()).abs() > MAX_SKEW) {
        return Err("X-Amz-Date is more than 15 minutes off");
    }
    let scope = format!("{}/{AWS_REGION}/ec2/aws4_request", signed_at.format("%Y%m%d"));
    if credential != format!("{}/{scope}", key.key_id) {
        return Err("the credential is scoped to another date, region or service");
    }
    if !names.split(';').any(|name| name == "host") {
        return Err("the Host header is not signed");
    }
    let canonical = canonical_request(request, names).ok_or("a signed header is missing")?;
    let text = format!("{ALGORITHM}\n{stamp}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let expected =
        scope.split('/').chain([text.as_str()]).fold(format!("AWS4{}", key.secret).into_bytes(), |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
    if signature == hex::encode(expected) { Ok(()) } else { Err("the signature does not match") }
}

fn canonical_request(request: &Request, signed_names: &str) -> Option<String> {
    let head = &request.head;
    // The path arrives encoded, and every service but S3 encodes it again.
    let path = utf8_percent_encode(head.uri.path(), ESCAPED_IN_PATH);
    let encode = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (encode(&name), encode(&value))).collect();
    pairs.sort();
    let query = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
    let line = |name: &str| {
        let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let values: Vec<_> = values.map(|value| value.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        (!values.is_empty()).then(|| format!("{name}:{}\n", values.join(",")))
    };
    let headers = signed_names.split(';').map(line).collect::<Option<String>>()?;
    Some(format!("{}\n{path}\n{query}\n{headers}\n{signed_names}\n{}", head.method, sha256(&request.body)))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}
