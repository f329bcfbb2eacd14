//! Asks STS whose credentials the gateway signs with. No policy can deny this call.

use super::error::classify;
use crate::cloud::{Action, CallOptions, CloudError, Identity, Upstream};

const GET_CALLER_IDENTITY: Action = Action::new("GetCallerIdentity");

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
