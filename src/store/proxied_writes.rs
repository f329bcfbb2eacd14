//! The record of writes that went through the proxy.

use chrono::{DateTime, Utc};

use super::sql::query;
use super::{Store, StoreError, to_json};
use crate::model::ec2::ProxiedWrite;
use crate::model::instance::InstanceId;

impl Store {
    /// Adds it, or updates its outcome.
    pub async fn save_proxied_write(&self, write: &ProxiedWrite) -> Result<(), StoreError> {
        let instances = to_json(&Vec::from_iter(write.instances.iter().map(InstanceId::as_str)))?;
        let mut transaction = self.begin_for(&write.client).await?;
        query(
            "INSERT INTO proxied_writes \
             (id, cloud, client, action, created_at, state, instances, error_code, cloud_request_id) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (id) DO UPDATE \
             SET state = $6, instances = $7, error_code = $8, cloud_request_id = $9",
        )
        .bind(&write.id)
        .bind(&write.cloud)
        .bind(&write.client)
        .bind(&write.action)
        .bind(write.created_at)
        .bind(<&str>::from(write.state))
        .bind(instances)
        .bind(write.error_code.as_ref())
        .bind(write.cloud_request_id.as_ref())
        .execute(&mut transaction)
        .await?;
        transaction.commit().await
    }

    pub async fn has_proxied_write_since(&self, cloud: &str, since: DateTime<Utc>) -> Result<bool, StoreError> {
        let any = query("SELECT id FROM proxied_writes WHERE created_at >= $1 AND cloud = $2 LIMIT 1");
        Ok(any.bind(since).bind(cloud).value::<String>(&mut self.reader().await?).await?.is_some())
    }
}
