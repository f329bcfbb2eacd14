//! Which account a cloud's credentials belong to.

use super::CloudError;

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
