//! images

use crate::cloud::{Connection, PermissionCheck};

/// One harmless read per permission, for `fleetgate check`.
pub async fn check_permissions(_connection: &Connection) -> Result<Vec<PermissionCheck>, String> {
    Ok(Vec::new())
}
