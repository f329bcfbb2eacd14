//! `fleetgate check`: finds what would stop or hamper `serve`, without changing anything.

use std::sync::Arc;

use super::print;
use crate::auth::Auth;
use crate::budget::Priority;
use crate::clock::Clock;
use crate::cloud::{self, Connection, Identity, Kind, PermissionCheck, aws};
use crate::config::{CloudSettings, Environment, Settings};

/// A person is waiting, so a cloud that is down is reported rather than waited for.
const ATTEMPTS: u32 = 2;

pub async fn run(settings: Settings) -> Result<(), String> {
    let (environment, clock) = (Environment::process(), Clock::default());
    Auth::new(&settings, &environment, &clock)?;
    settings.tls.as_ref().map(crate::server::tls::acceptor).transpose()?;
    print("The settings are valid.")?;

    let mut failures = 0;
    for mut cloud in settings.clouds.into_values() {
        print(format_args!("\n{} ({})", cloud.name, cloud.provider.as_str()))?;
        cloud.max_attempts = cloud.max_attempts.min(ATTEMPTS);
        let writes = cloud.allow_writes;
        let checks = match probe(cloud, &environment, &clock).await {
            Ok(checks) => checks,
            Err(cause) => {
                failures += 1;
                print(format_args!("  FAILED   {cause}"))?;
                continue;
            }
        };
        for PermissionCheck { permission, result } in checks {
            failures += usize::from(result.is_err());
            match result {
                Ok(()) => print(format_args!("  ok       {permission}"))?,
                Err(error) => {
                    let verdict = if error.kind == Kind::Denied { "MISSING" } else { "FAILED " };
                    print(format_args!("  {verdict}  {permission}: {}", printable(&error.to_string())))?;
                }
            }
        }
        if writes {
            print("  Permissions to write are not checked: no read proves them.")?;
        }
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} of the checks failed")) }
}

async fn probe(
    settings: CloudSettings,
    environment: &Environment,
    clock: &Clock,
) -> Result<Vec<PermissionCheck>, String> {
    let connection = Connection::open(Arc::new(settings), environment.clone(), clock.clone()).await?;
    print(format_args!("  Region {}, {}", connection.region, describe_account(&connection).await))?;
    let mut checks = Vec::new();
    if let Some(sdk) = &connection.aws {
        checks.push(aws::ec2::check_permission(&connection, sdk).await);
        checks.extend(aws::capacity::check_permissions(&connection).await?);
        checks.extend(aws::images::check_permissions(&connection).await?);
    }
    checks.extend(cloud::groups::check_permissions(&connection).await?);
    Ok(checks)
}

/// The gateway works without knowing its account, so a failure here fails no check.
async fn describe_account(connection: &Connection) -> String {
    match connection.identity(Priority::Background).await {
        Ok(Some(Identity { account, principal })) => printable(&format!("account {account}, as {principal}")),
        Ok(None) => "account unknown: the cloud does not tell these keys".to_owned(),
        Err(error) => printable(&format!("account unknown: {error}")),
    }
}

/// Keeps a cloud's text on one line, and its control characters away from the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
