//! What `fleetgate check` learns about one permission.

use super::{CloudError, Kind};

/// The result of one harmless read that shows whether a permission is granted.
#[derive(Debug)]
pub struct PermissionCheck {
    /// As the cloud's policies spell it, such as `ec2:DescribeInstances`.
    pub permission: &'static str,
    pub result: Result<(), CloudError>,
}

impl PermissionCheck {
    /// For a cloud that authorises a call before it looks at the parameters. There, an error about
    /// the parameters proves the permission too.
    pub fn new<T>(permission: &'static str, result: Result<T, CloudError>) -> Self {
        let result = match result {
            Err(error) if !matches!(error.kind, Kind::NotFound | Kind::Rejected) => Err(error),
            _ => Ok(()),
        };
        Self { permission, result }
    }
}
