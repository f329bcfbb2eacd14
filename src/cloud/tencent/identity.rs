//! Asks Tencent's STS whose keys the gateway signs with.

use serde::Deserialize;
use serde_json::json;

use super::api::{Api, ApiAction};
use crate::cloud::{Action, CallOptions, CloudError, Connection, Identity, Kind};

const ACTION: &str = "GetCallerIdentity";
/// Keys that work otherwise may get these from this call. They do not count against the cloud.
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
    let api = Api::new(connection).map_err(|cause| CloudError::new(Kind::Denied, format!("{cause:#}")))?;
    let call = || async {
        match api.call::<Caller>(ApiAction::sts(ACTION), &json!({})).await {
            Ok(success) => Identity::from_reply(success.body.account_id, success.body.arn).map(Some),
            Err(error) if DECLINED.iter().any(|code| error.has_code(code)) => Ok(None),
            Err(error) => Err(error),
        }
    };
    connection.upstream.read(&Action::new(ACTION), options, call).await
}
