//! AWS STS: any role can be assumed, and the call log shows who used it. Signing in counts as part of it.

use chrono::TimeDelta;

use super::wire::{Answer, Refusal, Request};
use super::world::{Time, World};
use super::xml::{Xml, timestamp};
use super::{AWS_ACCOUNT, sign_in};

/// The access key id that `AssumeRole` hands out.
pub const ASSUMED_ACCESS_KEY_ID: &str = "FAKE-ASSUMED-ROLE-KEY";

const NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";
/// A session's token is this and the session's ARN, so nothing has to be remembered.
const TOKEN_PREFIX: &str = "fake-session-token-of-";

pub(super) fn answer(world: &World, request: &Request) -> Answer {
    match request.action.as_str() {
        "AssumeRole" | "AssumeRoleWithWebIdentity" => assume_role(world.now, request),
        "GetCallerIdentity" => caller_identity(world, request),
        "GetAccessKeyInfo" => access_key_info(world, request),
        "GetRoleCredentials" => Ok(sign_in::role_credentials(world.now)),
        "CreateToken" => Ok(sign_in::sso_token()),
        "CreateOAuth2Token" => Ok(sign_in::login_token()),
        action => Err(Refusal::unknown_action(action)),
    }
}

fn caller_identity(world: &World, request: &Request) -> Answer {
    let user = format!("arn:aws:iam::{}:user/simulated", world.account.as_deref().unwrap_or(AWS_ACCOUNT));
    let session = request.header("x-amz-security-token").and_then(|token| token.strip_prefix(TOKEN_PREFIX));
    let arn = session.unwrap_or(&user);
    Ok(Xml::query_reply(request, NAMESPACE, |xml| {
        xml.text("Arn", arn).text("UserId", "SIMULATED").text("Account", account_of(arn));
    }))
}

fn access_key_info(world: &World, request: &Request) -> Answer {
    let key_id = request.params.get("AccessKeyId");
    let key_id = key_id.ok_or_else(|| Refusal::new("ValidationError", "AccessKeyId is required."))?;
    let account = world.aws_keys.account(key_id).or(world.account.as_deref()).unwrap_or(AWS_ACCOUNT);
    Ok(Xml::query_reply(request, NAMESPACE, |xml| {
        xml.text("Account", account);
    }))
}

fn assume_role(now: Time, request: &Request) -> Answer {
    let params = &request.params;
    let role = params.get("RoleArn").filter(|arn| arn.starts_with("arn:") && arn.contains(":role/"));
    let (Some(role), Some(session)) = (role, params.get("RoleSessionName")) else {
        return Err(Refusal::new("ValidationError", "RoleArn must name a role, and RoleSessionName is required."));
    };
    let seconds = params.number("DurationSeconds", 900..=43_200, "ValidationError")?.unwrap_or(3600);
    let name = role.rsplit('/').next().unwrap_or_default();
    let arn = format!("arn:aws:sts::{}:assumed-role/{name}/{session}", account_of(role));
    Ok(Xml::query_reply(request, NAMESPACE, |xml| {
        xml.nest("Credentials", |xml| {
            xml.text("AccessKeyId", ASSUMED_ACCESS_KEY_ID).text("SecretAccessKey", "fake-assumed-role-secret");
            xml.text("SessionToken", format!("{TOKEN_PREFIX}{arn}"));
            xml.text("Expiration", timestamp(now + TimeDelta::seconds(seconds as i64)));
        });
        xml.nest("AssumedRoleUser", |xml| {
            xml.text("Arn", &arn).text("AssumedRoleId", format!("SIMULATED:{session}"));
        });
    }))
}

fn account_of(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}
