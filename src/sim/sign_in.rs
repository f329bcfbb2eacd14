//! The calls that turn a session of `aws sso login` or `aws login` into keys. Any token is accepted.

use chrono::TimeDelta;
use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::wire::{Refusal, Reply};
use super::world::Time;

/// The access key id that these calls hand out.
pub const SIGNED_IN_ACCESS_KEY_ID: &str = "FAKE-SIGNED-IN-KEY";

const LIFETIME: TimeDelta = TimeDelta::minutes(15);

/// The action, if the request is one of these.
pub fn route(head: &Parts) -> Option<&'static str> {
    match (head.method.as_str(), head.uri.path()) {
        ("GET", "/federation/credentials") => Some("GetRoleCredentials"),
        ("POST", "/token") => Some("CreateToken"),
        ("POST", "/v1/token") => Some("CreateOAuth2Token"),
        _ => None,
    }
}

pub fn role_credentials(now: Time) -> Reply {
    let mut credentials = keys();
    credentials["expiration"] = (now + LIFETIME).timestamp_millis().into();
    Reply::json(&json!({ "roleCredentials": credentials }))
}

pub fn sso_token() -> Reply {
    token(json!("fake-sso-token"), "Bearer")
}

pub fn login_token() -> Reply {
    token(keys(), "aws_sigv4")
}

pub fn refuse(refusal: &Refusal) -> Reply {
    Reply::json(&json!({ "message": refusal.message })).header("x-amzn-errortype", &refusal.code)
}

fn token(access_token: Value, kind: &str) -> Reply {
    Reply::json(&json!({
        "accessToken": access_token,
        "tokenType": kind,
        "expiresIn": LIFETIME.num_seconds(),
        "refreshToken": "fake-refresh-token",
    }))
}

fn keys() -> Value {
    json!({ "accessKeyId": SIGNED_IN_ACCESS_KEY_ID, "secretAccessKey": "fake-secret", "sessionToken": "fake-token" })
}
