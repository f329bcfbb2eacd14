//! The parts that node templates are made from. Keys and values are JSON, which only the service
//! reads.

use chrono::{DateTime, Utc};

use super::{Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PartId {
    pub kind: String,
    pub key: String,
}

#[derive(Debug)]
pub struct TemplatePart {
    pub id: PartId,
    pub value: String,
    pub observed_at: DateTime<Utc>,
}

impl Store {
    pub async fn template_parts(&self, cloud: &str) -> Result<Vec<TemplatePart>, StoreError> {
        let all = sqlx::query_as("SELECT kind, key, value, observed_at FROM template_parts WHERE cloud = ?");
        let rows: Vec<(String, String, String, i64)> = all.bind(cloud).fetch_all(&self.readers).await?;
        let parts = rows.into_iter().map(|(kind, key, value, observed_at)| TemplatePart {
            id: PartId { kind, key },
            value,
            observed_at: DateTime::from_timestamp_millis(observed_at).unwrap_or_default(),
        });
        Ok(parts.collect())
    }

    pub async fn save_template_parts(
        &self,
        cloud: &str,
        changed: &[TemplatePart],
        dropped: &[PartId],
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        for part in changed {
            sqlx::query("REPLACE INTO template_parts (cloud, kind, key, value, observed_at) VALUES (?, ?, ?, ?, ?)")
                .bind(cloud)
                .bind(&part.id.kind)
                .bind(&part.id.key)
                .bind(&part.value)
                .bind(part.observed_at.timestamp_millis())
                .execute(&mut *transaction)
                .await?;
        }
        for id in dropped {
            let delete = sqlx::query("DELETE FROM template_parts WHERE cloud = ? AND kind = ? AND key = ?");
            delete.bind(cloud).bind(&id.kind).bind(&id.key).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
