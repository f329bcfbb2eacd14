//! Asks EC2 whether it would allow an action, without running it.

use super::Sdk;
use super::ec2::Ec2;
use crate::cloud::{Action, CloudError, Connection};
use crate::flow::budget::Priority;

/// `name` is one of the settings' `ec2_actions`, so it is a read and needs no escaping.
pub async fn dry_run(connection: &Connection, sdk: &Sdk, name: &str) -> Result<(), CloudError> {
    let ec2 = Ec2::new(sdk);
    let action = Action { name: name.to_owned().into(), bucket: name.to_owned().into(), is_optional: true };
    let call = || ec2.forward(name, format!("Action={name}&Version=2016-11-15&DryRun=true").into());
    match connection.upstream.read(&action, Priority::Background, call).await {
        Err(error) if !error.has_code("DryRunOperation") => Err(error),
        _ => Ok(()),
    }
}
