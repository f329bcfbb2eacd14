//! Keeps stored state with the provider, region and account that it came from.
//!
//! Providers and regions are compared before anything is loaded, and a mismatch stops the start or the reload.
//!
//! Finding the account out takes a call, and the start waits for no cloud. So the account is
//! checked in the background while that cloud's other calls wait, and a mismatch closes that cloud
//! alone.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::time::Instant;

use super::Shared;
use crate::cloud::{CallOptions, CloudError, Connection, Identity, Upstream};
use crate::flow::budget::Priority;
use crate::model::stored_cloud::{CloudIdentity, StoredCloud, mismatches};

const ACCOUNT_RETRY: Duration = Duration::from_secs(60);
/// Other calls may be waiting for the first answer, and need most of their timeout for themselves.
const FIRST_ASK_DIVISOR: u32 = 5;
const CANNOT_COMPARE: &str = "cannot compare the database with the settings";

pub fn identity_of(connection: &Connection, account: Option<String>) -> CloudIdentity {
    let provider = connection.settings.provider.as_str().to_owned();
    CloudIdentity { provider, region: connection.region.clone(), account }
}

/// Fails if one of the `configured` clouds cannot be served from this database.
///
/// Returns the names that hold irreplaceable state and are not among them.
pub(super) async fn compare(
    shared: &Shared,
    configured: &BTreeMap<String, CloudIdentity>,
) -> anyhow::Result<Vec<String>> {
    let stored = shared.store.clouds(shared.clock.now()).await.context(CANNOT_COMPARE)?;
    let found = mismatches(&stored, configured);
    let fatal: Vec<_> = found.iter().filter(|it| it.prevents_serving()).map(ToString::to_string).collect();
    ensure!(fatal.is_empty(), fatal.join("\n"));
    for mismatch in &found {
        tracing::warn!("{mismatch}");
    }
    let orphans = found.iter().filter(|mismatch| !mismatch.stored.irreplaceable.is_empty());
    Ok(orphans.map(|mismatch| mismatch.stored.name.clone()).collect())
}

/// Makes what is stored under the connection's name its own. Call it before any of that is loaded.
pub(super) async fn adopt(shared: &Shared, connection: &Connection) -> anyhow::Result<()> {
    let name = &connection.settings.name;
    let identity = identity_of(connection, None);
    let stored = shared.store.cloud(name, shared.clock.now()).await.context(CANNOT_COMPARE)?;
    if let Some(mismatch) = mismatches(stored.as_slice(), &[(name.clone(), identity.clone())].into()).first() {
        ensure!(!mismatch.prevents_serving(), "{mismatch}");
        shared.store.carry_cloud_over(name, shared.clock.now()).await.context(CANNOT_COMPARE)?;
    }
    let known = stored.filter(|cloud| cloud.identity.as_ref().is_some_and(|stored| stored.could_be(&identity)));
    if known.is_none() {
        shared.store.set_cloud_identity(name, &identity).await.context(CANNOT_COMPARE)?;
    }
    start_account_check(shared, connection, known);
    Ok(())
}

/// One quick try, since others wait for it. None if the cloud does not say.
pub(super) async fn account_of(connection: &Connection) -> Option<String> {
    let identity = ask_identity(connection, connection.settings.timeout / FIRST_ASK_DIVISOR).await;
    Some(identity.ok()??.account)
}

async fn ask_identity(connection: &Connection, timeout: Duration) -> Result<Option<Identity>, CloudError> {
    // An upstream of its own keeps a failure out of the cloud's health.
    let upstream = Upstream::new(connection.settings.clone(), connection.clock.clone());
    let asking = Connection { upstream, ..connection.clone() };
    let deadline = Some(Instant::now() + timeout);
    asking.identity(CallOptions { priority: Priority::Background, deadline, attempts: Some(2) }).await
}

fn start_account_check(shared: &Shared, connection: &Connection, stored: Option<StoredCloud>) {
    let stored = stored.filter(|stored| !stored.is_empty());
    let stored_account = stored.as_ref().and_then(|stored| stored.identity.as_ref()?.account.as_ref());
    if stored_account.is_some() {
        connection.upstream.gate.hold();
    }
    let check = AccountCheck { shared: shared.clone(), connection: connection.clone(), stored };
    shared.tasks.spawn(async move {
        tokio::select! {
            () = check.run() => {}
            () = check.shared.tasks.stopping() => {}
        }
    });
}

struct AccountCheck {
    shared: Shared,
    connection: Connection,
    /// As it was at the start.
    stored: Option<StoredCloud>,
}

impl AccountCheck {
    /// A cloud that cannot tell its account is served all the same, and asked again.
    async fn run(&self) {
        let settings = &self.connection.settings;
        let clock = &self.shared.clock;
        let mut retry = clock.sleep(ACCOUNT_RETRY);
        let mut result = ask_identity(&self.connection, settings.timeout / FIRST_ASK_DIVISOR).await;
        if let Err(error) = &result {
            tracing::warn!(cloud = settings.name, error = ?error.to_string(), "the account could not be confirmed yet");
        }
        loop {
            if let Ok(Some(identity)) = result {
                return self.compare(identity.account).await;
            }
            self.connection.upstream.gate.open();
            if result.is_ok() {
                return;
            }
            retry.await;
            retry = clock.sleep(ACCOUNT_RETRY);
            result = ask_identity(&self.connection, settings.timeout).await;
        }
    }

    async fn compare(&self, account: String) {
        let cloud = &self.connection.settings.name;
        let gate = &self.connection.upstream.gate;
        let identity = identity_of(&self.connection, Some(account));
        let configured = BTreeMap::from([(cloud.clone(), identity.clone())]);
        if let Some(mismatch) = mismatches(self.stored.as_slice(), &configured).first() {
            tracing::error!("{mismatch}");
            return gate.close(mismatch.to_string());
        }
        gate.open();
        if let Err(error) = self.shared.store.set_cloud_identity(cloud, &identity).await {
            tracing::warn!(cloud, error = ?error.to_string(), "the account could not be saved");
        }
    }
}
