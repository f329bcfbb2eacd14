//! The parts that node templates are made from. Keys and values are JSON, which only the service
//! reads.

use chrono::{DateTime, Utc};

use super::sql::{query, time_of};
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
        let all = query("SELECT kind, key, value, observed_at FROM template_parts WHERE cloud = $1");
        let rows: Vec<(String, String, String, i64)> = all.bind(cloud).rows(&mut self.reader().await?).await?;
        let parts = rows.into_iter().map(|(kind, key, value, observed_at)| TemplatePart {
            id: PartId { kind, key },
            value,
            observed_at: time_of(observed_at),
        });
        Ok(parts.collect())
    }

    pub async fn save_template_parts(
        &self,
        cloud: &str,
        changed: &[TemplatePart],
        dropped: &[PartId],
    ) -> Result<(), StoreError> {
        let delete = "DELETE FROM template_parts \
             WHERE cloud = $1 AND (kind, key) IN (SELECT value ->> 0, value ->> 1 FROM json_each($2))";
        let ids = changed.iter().map(|part| &part.id).chain(dropped);
        let delete = query(delete).bind(cloud).bind_rows(ids.map(|id| [(&id.kind).into(), (&id.key).into()]))?;
        let insert = "INSERT INTO template_parts (cloud, kind, key, value, observed_at) \
             SELECT $1, value ->> 0, value ->> 1, value ->> 2, CAST(value ->> 3 AS BIGINT) FROM json_each($2)";
        let rows = changed.iter().map(|TemplatePart { id, value, observed_at }| {
            [(&id.kind).into(), (&id.key).into(), value.into(), (*observed_at).into()]
        });
        let insert = query(insert).bind(cloud).bind_rows(rows)?;
        let mut transaction = self.begin().await?;
        delete.execute(&mut transaction).await?;
        insert.execute(&mut transaction).await?;
        transaction.commit().await
    }
}
