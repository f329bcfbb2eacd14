//! Asks STS whose credentials the gateway signs with, and whose a tool's are.

use super::error::classify;
use crate::cloud::{Action, CallOptions, CloudError, Identity, Upstream};

/// No policy can deny this call.
const GET_CALLER_IDENTITY: Action = Action::new("GetCallerIdentity");
const GET_ACCESS_KEY_INFO: Action = Action::optional("GetAccessKeyInfo");

pub async fn caller_identity(
    upstream: &Upstream,
    sts: &aws_sdk_sts::Client,
    options: CallOptions,
) -> Result<Identity, CloudError> {
    let call = || async {
        let reply = sts.get_caller_identity().send().await.map_err(classify)?;
        Identity::from_reply(reply.account, reply.arn)
    };
    upstream.read(&GET_CALLER_IDENTITY, options, call).await
}

pub async fn account_of_key(
    upstream: &Upstream,
    sts: &aws_sdk_sts::Client,
    key: &str,
    options: CallOptions,
) -> Result<String, CloudError> {
    let call = || async {
        let reply = sts.get_access_key_info().access_key_id(key).send().await.map_err(classify)?;
        reply.account.filter(|account| !account.is_empty()).ok_or_else(|| CloudError::unreadable("it names no account"))
    };
    upstream.read(&GET_ACCESS_KEY_INFO, options, call).await
}
