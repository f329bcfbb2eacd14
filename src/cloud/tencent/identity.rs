//! Asks Tencent's STS whose keys the gateway signs with.

use serde::Deserialize;
use serde_json::json;

use super::api::{Api, Operation};
use crate::cloud::{Action, CallOptions, CloudError, Connection, Identity, Kind};

const ACTION: &str = "GetCallerIdentity";
/// Refusals of this call by keys that work otherwise. They do not count against the cloud's health.
const DECLINED: [&str; 4] = [
    "AuthFailure.AccessKeyIllegal",
    "AuthFailure.UnauthorizedOperation",
    "InvalidParameter.AccessKeyNotSupport",
    "UnauthorizedOperation",
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Caller {
    account_id: Option<String>,
    arn: Option<String>,
}

pub async fn identity(connection: &Connection, options: CallOptions) -> Result<Option<Identity>, CloudError> {
    let api = Api::new(connection).map_err(|cause| CloudError::new(Kind::Denied, cause))?;
    let call = || async {
        match api.call::<Caller>(Operation::sts(ACTION), &json!({})).await {
            Ok(answer) => Identity::from_reply(answer.body.account_id, answer.body.arn).map(Some),
            Err(error) if DECLINED.iter().any(|code| error.has_code(code)) => Ok(None),
            Err(error) => Err(error),
        }
    };
    connection.upstream.read(&Action::new(ACTION), options, call).await
}
