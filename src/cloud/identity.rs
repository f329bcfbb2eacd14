//! Which account a cloud's credentials belong to.

use super::{CallOptions, CloudError, Connection, aws, oci, tencent};
use crate::config::Provider;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// AWS's account id, the number of Tencent's root account, or OCI's tenancy.
    pub account: String,
    /// The user or role, for people to read. It can change with each session.
    pub principal: String,
}

impl Identity {
    pub(super) fn from_reply(account: Option<String>, principal: Option<String>) -> Result<Self, CloudError> {
        match (account, principal) {
            (Some(account), Some(principal)) if !account.is_empty() => Ok(Self { account, principal }),
            _ => Err(CloudError::unreadable("it does not name the caller's account")),
        }
    }
}

impl Connection {
    /// Asks anew each time: one `GetCallerIdentity` on AWS and Tencent, and the config file on OCI. It needs no
    /// permission. `None` means that the cloud will not say, so asking again cannot help.
    pub async fn identity(&self, options: impl Into<CallOptions>) -> Result<Option<Identity>, CloudError> {
        match (&self.aws, self.settings.provider) {
            (Some(sdk), _) => aws::identity(self, sdk, options.into()).await.map(Some),
            (None, Provider::Oci) => oci::identity(self).await.map(Some),
            (None, _) => tencent::identity(self, options.into()).await,
        }
    }
}
