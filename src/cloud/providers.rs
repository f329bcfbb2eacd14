//! The one place that chooses among the providers. Adding a cloud adds an arm to each `match`.
//!
//! An error in setting a cloud up names the cause and the fix.

use std::sync::Arc;

use anyhow::Context;

use super::aws_sdk::Sdk;
use super::groups::GroupProvider;
use super::{CallOptions, CloudError, Connection, Identity, Kind, Upstream, aws, oci, tencent};
use crate::clock::Clock;
use crate::config::{CloudSettings, Environment, Provider};

const NOT_AWS: &str = "this is not an AWS cloud";

impl Connection {
    pub async fn open(settings: Arc<CloudSettings>, environment: Environment, clock: Clock) -> anyhow::Result<Self> {
        let upstream = Upstream::new(settings.clone(), clock.clone());
        let (region, aws) = match settings.provider {
            Provider::Aws => {
                let sdk = Sdk::load(&settings, &environment, &clock, &upstream).await?;
                (sdk.region.clone(), Some(sdk))
            }
            Provider::Tencent => (tencent::region(&settings)?, None),
            Provider::Oci => (oci::region(&settings, &environment)?, None),
        };
        Ok(Self { settings, environment, clock, upstream, region, aws })
    }

    /// Whose credentials the gateway signs with. This is never cached, and needs no permission.
    ///
    /// `None` means that the cloud will not say, so asking again cannot help.
    pub async fn identity(&self, options: impl Into<CallOptions>) -> Result<Option<Identity>, CloudError> {
        let options = options.into();
        match self.settings.provider {
            Provider::Aws => {
                let sdk = self.aws.as_ref().ok_or_else(|| CloudError::new(Kind::Unsupported, NOT_AWS))?;
                sdk.identity(&self.upstream, options).await.map(Some)
            }
            Provider::Tencent => tencent::identity(self, options).await,
            Provider::Oci => oci::identity(self).await.map(Some),
        }
    }
}

/// Makes no call to the cloud.
pub fn group_provider(connection: &Connection) -> anyhow::Result<Arc<dyn GroupProvider>> {
    Ok(match connection.settings.provider {
        Provider::Aws => {
            let sdk = connection.aws.as_ref().context(NOT_AWS)?;
            Arc::new(aws::AutoScaling::new(connection, sdk))
        }
        Provider::Tencent => Arc::new(tencent::Tencent::new(connection)?),
        Provider::Oci => Arc::new(oci::Oci::new(connection)?),
    })
}
