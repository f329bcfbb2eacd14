//! Freezes, each saved together with its entry in the audit trail and its key. The limit on keys does not apply.

use super::operations::audit;
use super::{Store, StoreError, from_json, idempotency, to_json};
use crate::model::operation::{Freeze, IdempotencyKey, Operation};

impl Store {
    /// Oldest first.
    pub async fn freezes(&self) -> Result<Vec<Freeze>, StoreError> {
        let query = sqlx::query_scalar("SELECT freeze FROM freezes ORDER BY rowid");
        let rows: Vec<String> = query.fetch_all(&self.readers).await?;
        rows.iter().map(|row| from_json(row)).collect()
    }

    pub async fn add_freeze(
        &self,
        freeze: &Freeze,
        operation: &Operation,
        key: Option<&IdempotencyKey>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let insert = sqlx::query("INSERT INTO freezes (id, freeze) VALUES (?, ?)");
        insert.bind(&freeze.id).bind(to_json(freeze)?).execute(&mut *transaction).await?;
        audit(&mut transaction, operation).await?;
        idempotency::remember(&mut transaction, key, freeze).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn remove_freeze(
        &self,
        id: &str,
        operation: &Operation,
        key: Option<&IdempotencyKey>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM freezes WHERE id = ?").bind(id).execute(&mut *transaction).await?;
        audit(&mut transaction, operation).await?;
        idempotency::remember(&mut transaction, key, &()).await?;
        Ok(transaction.commit().await?)
    }
}
