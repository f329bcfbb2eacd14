//! AWS STS: any role can be assumed, and the call log shows who used it.

use chrono::TimeDelta;

use super::AWS_ACCOUNT;
use super::wire::{Answer, Refusal, Request};
use super::world::Time;
use super::xml::{Xml, timestamp};

/// The access key id that `AssumeRole` hands out.
pub const ASSUMED_ACCESS_KEY_ID: &str = "FAKE-ASSUMED-ROLE-KEY";

const NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";

pub fn answer(now: Time, request: &Request) -> Answer {
    match request.action.as_str() {
        "AssumeRole" => assume_role(now, request),
        "GetCallerIdentity" => Ok(Xml::query_reply(request, NAMESPACE, |xml| {
            xml.text("Arn", format!("arn:aws:iam::{AWS_ACCOUNT}:user/simulated"));
            xml.text("UserId", "SIMULATED").text("Account", AWS_ACCOUNT);
        })),
        action => Err(Refusal::unknown_action(action)),
    }
}

fn assume_role(now: Time, request: &Request) -> Answer {
    let params = &request.params;
    let role = params.get("RoleArn").and_then(|arn| arn.strip_prefix("arn:")?.split_once(":role/"));
    let (Some((_, role)), Some(session)) = (role, params.get("RoleSessionName")) else {
        return Err(Refusal::new("ValidationError", "RoleArn must name a role, and RoleSessionName is required."));
    };
    let seconds = params.number("DurationSeconds", 900..=43_200, "ValidationError")?.unwrap_or(3600);
    Ok(Xml::query_reply(request, NAMESPACE, |xml| {
        xml.nest("Credentials", |xml| {
            xml.text("AccessKeyId", ASSUMED_ACCESS_KEY_ID).text("SecretAccessKey", "fake-assumed-role-secret");
            xml.text("SessionToken", "fake-session-token");
            xml.text("Expiration", timestamp(now + TimeDelta::seconds(seconds as i64)));
        });
        xml.nest("AssumedRoleUser", |xml| {
            xml.text("Arn", format!("arn:aws:sts::{AWS_ACCOUNT}:assumed-role/{role}/{session}"));
            xml.text("AssumedRoleId", format!("SIMULATED:{session}"));
        });
    }))
}
