//! Clients of the clouds. Vendor types and vendor errors stop here.

pub mod aws;
mod call_gate;
mod error;
pub mod groups;
mod identity;
pub mod oci;
pub mod paging;
pub mod tencent;
mod upstream;
mod wire;

use std::sync::Arc;

pub use self::error::{CloudError, Kind, with_causes};
pub use self::groups::connect as group_provider;
pub use self::identity::Identity;
pub use self::upstream::{Action, CallOptions, Clearance, LastError, Outcome, Ticket, Upstream, UpstreamStats};
use crate::clock::Clock;
use crate::config::{CloudSettings, Environment, Provider};
use crate::flow::cache::Policy;

/// What a client of one configured cloud is built from.
#[derive(Clone)]
pub struct Connection {
    pub settings: Arc<CloudSettings>,
    pub environment: Environment,
    pub clock: Clock,
    pub upstream: Arc<Upstream>,
    /// From the settings, or else from where the provider's own tools find it.
    pub region: String,
    /// Present exactly when the provider is AWS.
    pub aws: Option<aws::Sdk>,
}

impl Connection {
    /// The error names the cause and the fix.
    pub async fn open(settings: Arc<CloudSettings>, environment: Environment, clock: Clock) -> Result<Self, String> {
        let upstream = Upstream::new(settings.clone(), clock.clone());
        let aws = match settings.provider {
            Provider::Aws => Some(aws::Sdk::load(&settings, &environment, &clock, &upstream).await?),
            Provider::Tencent | Provider::Oci => None,
        };
        let region = match (&aws, settings.provider) {
            (Some(sdk), _) => sdk.region.clone(),
            (None, Provider::Oci) => oci::region(&settings, &environment)?,
            (None, _) => settings.region.clone().ok_or("a Tencent cloud needs a `region`, such as \"ap-guangzhou\"")?,
        };
        Ok(Self { settings, environment, clock, upstream, region, aws })
    }

    /// The lifetimes in this cloud's `cache` settings.
    pub fn cache_policy(&self, capacity: u64) -> Policy {
        let (cache, timeout) = (self.settings.cache, self.settings.timeout);
        Policy {
            ttl: cache.ttl,
            absent_ttl: cache.not_found_ttl,
            stale_if_error: cache.stale_if_error,
            timeout,
            capacity,
        }
    }
}

/// The result of one harmless read that shows whether a permission is granted.
#[derive(Debug)]
pub struct PermissionCheck {
    /// As the cloud's policies spell it, such as `ec2:DescribeInstances`.
    pub permission: &'static str,
    pub result: Result<(), CloudError>,
}

impl PermissionCheck {
    /// A refusal that concerns the request comes after authorisation, so it proves the permission too.
    pub fn new<T>(permission: &'static str, result: Result<T, CloudError>) -> Self {
        let result = match result {
            Err(error) if !matches!(error.kind, Kind::NotFound | Kind::Rejected) => Err(error),
            _ => Ok(()),
        };
        Self { permission, result }
    }
}

/// For work on a whole page or a whole fleet, which takes long enough to hold up cached reads.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, CloudError> {
    tokio::task::spawn_blocking(work).await.map_err(CloudError::unreadable)
}
