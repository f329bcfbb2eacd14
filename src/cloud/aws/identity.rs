//! Asks STS whose credentials the gateway signs with. No policy can deny this call.

use super::{Sdk, classify};
use crate::cloud::{Action, CloudError, Connection, Effort, Identity};

const GET_CALLER_IDENTITY: Action = Action::new("GetCallerIdentity");

pub async fn identity(connection: &Connection, sdk: &Sdk, effort: Effort) -> Result<Identity, CloudError> {
    let call = || async {
        let reply = sdk.sts.get_caller_identity().send().await.map_err(classify)?;
        Identity::from_reply(reply.account, reply.arn)
    };
    connection.upstream.read(&GET_CALLER_IDENTITY, effort, call).await
}
