//! The record of writes that went through the proxy.

use chrono::{DateTime, Utc};

use super::inventory::{ids_json, parse_ids};
use super::sql::{RawText, query};
use super::{Store, StoreError};
use crate::model::ec2::ProxiedWrite;
use crate::model::instance::InstanceId;

/// With more writes than this, any instance may have been written.
const MAX_RECALLED: u32 = 2000;

impl Store {
    /// Adds it, or updates its outcome.
    pub async fn save_proxied_write(&self, write: &ProxiedWrite) -> Result<(), StoreError> {
        let instances = ids_json(&write.instances)?;
        let mut transaction = self.begin_for(&write.client).await?;
        query(
            "INSERT INTO proxied_writes \
             (id, cloud, client, action, created_at, state, instances, error_code, cloud_request_id, names_all) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (id) DO UPDATE \
             SET state = $6, instances = $7, error_code = $8, cloud_request_id = $9, names_all = $10",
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
        .bind(write.names_all)
        .execute(&mut transaction)
        .await?;
        transaction.commit().await
    }

    /// `None` if that could be any.
    pub async fn instances_written_since(
        &self,
        cloud: &str,
        since: DateTime<Utc>,
    ) -> Result<Option<Vec<InstanceId>>, StoreError> {
        let writes =
            query("SELECT instances, names_all FROM proxied_writes WHERE created_at >= $1 AND cloud = $2 LIMIT $3");
        let writes = writes.bind(since).bind(cloud).bind(MAX_RECALLED);
        let writes: Vec<(RawText, i64)> = writes.rows(&mut self.reader().await?).await?;
        let ids = writes.iter().map(|(ids, names_all)| parse_ids(ids).filter(|_| *names_all != 0));
        Ok(ids.collect::<Option<Vec<_>>>().filter(|ids| ids.len() < MAX_RECALLED as usize).map(|ids| ids.concat()))
    }
}
