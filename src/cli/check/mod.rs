//! `fleetgate check`: finds what would stop or hamper `serve`, without changing anything.

mod autoscalers;
mod groups;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use anyhow::ensure;

use self::groups::Groups;
use super::print;
use crate::auth::Callers;
use crate::clock::Clock;
use crate::cloud::{self, CloudError, Connection, Identity, Kind, PermissionCheck, aws};
use crate::config::{CloudSettings, Environment, Settings};
use crate::flow::budget::Priority;
use crate::model::stored_cloud::{CloudIdentity, StoredCloud, mismatches};
use crate::server::tls;
use crate::service::stored_clouds::identity_of;
use crate::store::Store;

/// A person is waiting, so a cloud that is down is reported rather than waited for.
const ATTEMPTS: u32 = 2;

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let environment = Environment::process();
    let clock = Clock::default();
    Callers::new(&settings, &environment, &clock, None)?;
    if let Some(files) = &settings.tls {
        tls::Tls::read(files)?;
    }
    print("The settings are valid.")?;

    let mut report = Report::default();
    if let Some(files) = &settings.tls
        && let Err(cause) = tls::check_dates(files, clock.now())
    {
        report.fail(cause)?;
    }
    let database = settings.find_database(&environment)?;
    let mut stored = Vec::new();
    match Store::check(&database).await {
        Ok(()) => stored = Store::peek_at_clouds(&database, clock.now()).await?,
        Err(cause) => report.fail(cause)?,
    }
    let mut identities = BTreeMap::new();
    let mut served = BTreeMap::new();
    for cloud in settings.clouds.values() {
        print(format_args!("\n{} ({})", cloud.name, cloud.provider.as_str()))?;
        let cloud = Arc::new(CloudSettings { max_attempts: cloud.max_attempts.min(ATTEMPTS), ..cloud.clone() });
        let name = cloud.name.clone();
        let has_autoscaler = settings.autoscalers.values().any(|autoscaler| autoscaler.cloud == name);
        match check_cloud(cloud, has_autoscaler, &environment, &clock, &mut report).await {
            Ok(CheckedCloud { identity, groups }) => {
                served.extend(groups.map(|groups| (name.clone(), groups)));
                identities.insert(name, identity);
            }
            Err(cause) => {
                // There is nothing to compare its stored state with.
                stored.retain(|cloud| cloud.name != name);
                report.fail(cause)?;
            }
        }
    }
    autoscalers::check(&settings, &served, &stored, clock.now(), &mut report)?;
    check_stored_state(&stored, &identities, &mut report)?;
    ensure!(report.failures == 0, "{} of the checks failed", report.failures);
    Ok(())
}

struct CheckedCloud {
    identity: CloudIdentity,
    /// The groups that it would serve. They are looked for only if an autoscaler needs them.
    groups: Option<Groups>,
}

async fn check_cloud(
    settings: Arc<CloudSettings>,
    has_autoscaler: bool,
    environment: &Environment,
    clock: &Clock,
    report: &mut Report,
) -> anyhow::Result<CheckedCloud> {
    let connection = Connection::open(settings.clone(), environment.clone(), clock.clone()).await?;
    let identity = connection.identity(Priority::Background).await;
    line(format_args!("Region {}, {}", connection.region, describe_account(&identity)))?;

    let mut checks = Vec::new();
    if let Some(sdk) = &connection.aws {
        checks = aws::check_permissions(&connection, sdk).await;
    }
    let provider = cloud::group_provider(&connection)?;
    let group_checks = provider.check_permissions().await;
    let can_read_groups = group_checks.iter().all(|check| check.result.is_ok());
    checks.extend(group_checks);
    for PermissionCheck { permission, result } in &checks {
        report.permission(permission, result)?;
    }
    check_forwarded_actions(&connection, &checks, report).await?;
    let mut served = None;
    if can_read_groups {
        let named = groups::check_named(&*provider, &settings, report).await?;
        if has_autoscaler {
            served = groups::with_discovered(named, &*provider, &settings, report).await?;
        }
    } else if !settings.node_groups.is_empty() {
        line("The node groups are checked once their permissions pass.")?;
    }
    if settings.allow_writes {
        line("Permissions to write are not checked: no read proves them.")?;
    }
    let account = identity.ok().flatten().map(|identity| identity.account);
    Ok(CheckedCloud { identity: identity_of(&connection, account), groups: served })
}

fn check_stored_state(
    stored: &[StoredCloud],
    configured: &BTreeMap<String, CloudIdentity>,
    report: &mut Report,
) -> anyhow::Result<()> {
    let found = mismatches(stored, configured);
    if !found.is_empty() {
        print("\nStored state")?;
    }
    for mismatch in found {
        if mismatch.prevents_serving() {
            report.fail(mismatch)?;
        } else {
            warn(mismatch)?;
        }
    }
    Ok(())
}

/// The gateway works without knowing its account, so a failure here fails no check.
fn describe_account(identity: &Result<Option<Identity>, CloudError>) -> String {
    match identity {
        Ok(Some(Identity { account, principal })) => format!("account {account}, as {principal}"),
        Ok(None) => "account unknown: the cloud does not tell these keys".to_owned(),
        Err(error) => format!("account unknown: {error}"),
    }
}

async fn check_forwarded_actions(
    connection: &Connection,
    done: &[PermissionCheck],
    report: &mut Report,
) -> anyhow::Result<()> {
    let Some(sdk) = &connection.aws else { return Ok(()) };
    let allowed = &connection.settings.ec2_actions;
    for action in BTreeSet::from_iter(allowed.names()) {
        let permission = format!("ec2:{action}");
        if done.iter().any(|check| check.permission == permission) {
            continue;
        }
        // A region need not have every default.
        let is_mistyped = |error: &CloudError| error.has_code("InvalidAction") && allowed.lists(action);
        match aws::dry_run(connection, sdk, action).await {
            // The action needs parameters or takes no dry run. EC2 may say so before it looks at
            // permissions, so this proves nothing.
            Err(error) if matches!(error.kind, Kind::Rejected | Kind::NotFound) && !is_mistyped(&error) => {
                line(format_args!("unknown  {permission}: {error}"))?;
            }
            Err(error) if error.kind == Kind::Denied && allowed.is_optional(action) => {
                warn(format_args!("{permission} is not granted, so /ec2 cannot answer it"))?;
            }
            result => report.permission(&permission, &result)?,
        }
    }
    Ok(())
}

/// Prints verdicts, and counts those that fail the check.
#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn permission(&mut self, name: &str, result: &Result<(), CloudError>) -> anyhow::Result<()> {
        match result {
            Ok(()) => line(format_args!("ok       {name}")),
            Err(error) if error.kind == Kind::Denied => {
                self.failures += 1;
                line(format_args!("MISSING  {name}: {error}"))
            }
            Err(error) => self.fail(format_args!("{name}: {error}")),
        }
    }

    fn fail(&mut self, cause: impl Display) -> anyhow::Result<()> {
        self.failures += 1;
        line(format_args!("FAILED   {cause:#}"))
    }
}

/// Fails no check.
fn warn(cause: impl Display) -> anyhow::Result<()> {
    line(format_args!("warning  {cause}"))
}

/// Keeps a cloud's text on one line, and its control characters away from the terminal.
fn line(text: impl Display) -> anyhow::Result<()> {
    print(format_args!("  {}", text.to_string().replace(char::is_control, " ")))
}
