//! Whose keys a tool signs with. With another account's, its writes would land there while its
//! reads came from here, and it would take its nodes for gone.

use std::sync::Arc;
use std::time::Duration;

use crate::cloud::aws::Sdk;
use crate::cloud::{CloudError, Connection, Kind};
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, Freshness, Observed, Policy};

/// A key never changes its account. This only lets the keys of ended sessions go.
const TTL: Duration = Duration::from_secs(24 * 3600);
const UNKNOWN_KEY_TTL: Duration = Duration::from_secs(60);
const MAX_KEYS: u64 = 100_000;

pub struct Accounts {
    connection: Connection,
    sdk: Sdk,
    /// The value is absent for a key that STS does not know.
    by_key: Arc<Cache<String, Option<String>, CloudError>>,
    own: Arc<Cache<(), Option<String>, CloudError>>,
}

impl Accounts {
    pub(super) fn new(connection: &Connection, sdk: &Sdk) -> Self {
        let policy = Policy {
            ttl: TTL,
            absent_ttl: UNKNOWN_KEY_TTL,
            stale_if_error: 30 * TTL,
            ..connection.cache_policy(MAX_KEYS)
        };
        Self {
            connection: connection.clone(),
            sdk: sdk.clone(),
            by_key: Cache::new("access-keys", policy, connection.clock.clone()),
            own: Cache::new("own-account", policy, connection.clock.clone()),
        }
    }

    pub async fn of_key(&self, key: &str, priority: Priority) -> Result<Option<String>, CloudError> {
        let sdk = self.sdk.clone();
        let upstream = self.connection.upstream.clone();
        let asked = key.to_owned();
        let look_up = move |at| async move {
            match sdk.account_of_key(&upstream, &asked, priority.into()).await {
                Ok(account) => Ok(Observed { value: Some(account), at }),
                Err(error) if error.kind == Kind::Rejected => Ok(Observed { value: None, at }),
                Err(error) => Err(error),
            }
        };
        Ok(self.by_key.get(&key.to_owned(), Freshness::ANY, look_up).await?.value)
    }

    pub async fn own(&self, priority: Priority) -> Result<Option<String>, CloudError> {
        let connection = self.connection.clone();
        let look_up = move |at| async move {
            let identity = connection.identity(priority).await?;
            Ok(Observed { value: identity.map(|identity| identity.account), at })
        };
        Ok(self.own.get(&(), Freshness::ANY, look_up).await?.value)
    }
}
