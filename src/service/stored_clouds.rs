//! Keeps stored state with the provider, region and account that it came from.
//!
//! Providers and regions are compared before anything is loaded, and a mismatch stops the start.
//!
//! Finding the account out takes a call, and the start waits for no cloud. So the account is
//! checked in the background while that cloud's other calls wait, and a mismatch closes that cloud
//! alone.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::Instant;

use super::Shared;
use crate::cloud::{CallOptions, Connection, Upstream};
use crate::flow::budget::Priority;
use crate::model::stored_cloud::{CloudIdentity, MismatchKind, StoredCloud, mismatches};

const ACCOUNT_RETRY: Duration = Duration::from_secs(60);

pub fn identity_of(connection: &Connection, account: Option<String>) -> CloudIdentity {
    let provider = connection.settings.provider.as_str().to_owned();
    CloudIdentity { provider, region: connection.region.clone(), account }
}

/// Call it before anything is loaded.
///
/// Returns the names that hold irreplaceable state and are not in the settings.
pub(super) async fn match_with_settings(shared: &Shared, connections: &[Connection]) -> anyhow::Result<Vec<String>> {
    let failed = "cannot compare the database with the settings";
    let Shared { store, clock, .. } = shared;
    let stored = store.clouds(clock.now()).await.context(failed)?;
    let named = |connection: &Connection| (connection.settings.name.clone(), identity_of(connection, None));
    let configured = connections.iter().map(named).collect();
    let found = mismatches(&stored, &configured);
    let fatal: Vec<_> = found.iter().filter(|it| it.prevents_serving()).map(ToString::to_string).collect();
    if !fatal.is_empty() {
        bail!(fatal.join("\n"));
    }

    let mut orphans = Vec::new();
    for mismatch in &found {
        tracing::warn!("{mismatch}");
        if matches!(mismatch.kind, MismatchKind::Moved { .. }) {
            store.carry_cloud_over(&mismatch.stored.name, clock.now()).await.context(failed)?;
        } else if !mismatch.stored.irreplaceable.is_empty() {
            orphans.push(mismatch.stored.name.clone());
        }
    }
    for connection in connections {
        let name = &connection.settings.name;
        let identity = &configured[name];
        let is_this_cloud = |cloud: &&StoredCloud| {
            cloud.name == *name && cloud.identity.as_ref().is_some_and(|stored| stored.could_be(identity))
        };
        let known = stored.iter().find(is_this_cloud).cloned();
        if known.is_none() {
            store.set_cloud_identity(name, identity).await.context(failed)?;
        }
        start_account_check(shared, connection, known);
    }
    Ok(orphans)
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
        // An upstream of its own keeps a failure out of the cloud's health.
        let upstream = Upstream::new(settings.clone(), clock.clone());
        let asking = Connection { upstream, ..self.connection.clone() };
        let ask = |timeout: Duration| {
            let deadline = Some(Instant::now() + timeout);
            asking.identity(CallOptions { priority: Priority::Background, deadline, attempts: Some(2) })
        };
        let mut retry = clock.sleep(ACCOUNT_RETRY);
        // Other calls may be waiting for this one, and need most of their timeout for themselves.
        let mut result = ask(settings.timeout / 5).await;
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
            result = ask(settings.timeout).await;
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
