//! Freezes, each saved together with its entry in the audit trail and its key.
//!
//! The limit on a client's keys does not apply, so that a freeze is always possible.

use super::operations::audit;
use super::sql::query;
use super::{Store, StoreError, idempotency, to_json};
use crate::model::operation::{Freeze, IdempotencyKey, Operation};
use crate::model::unreadable_row::UnreadableRow;

impl Store {
    /// Oldest first. One that cannot be read keeps its id, so that it can be lifted.
    pub async fn freezes(&self) -> Result<Vec<Freeze>, StoreError> {
        let find = query(r#"SELECT id, "freeze" FROM freezes ORDER BY rowid"#);
        let rows: Vec<(String, String)> = find.rows(&mut self.reader().await?).await?;
        let freezes = rows.into_iter().map(|(id, json)| {
            UnreadableRow::parse("freezes", &id, &json).unwrap_or_else(|row| {
                tracing::warn!("{row}; every cloud is frozen until it is lifted");
                Freeze::unreadable(id)
            })
        });
        Ok(freezes.collect())
    }

    pub async fn add_freeze(
        &self,
        freeze: &Freeze,
        operation: &Operation,
        key: Option<&IdempotencyKey>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let insert = query(r#"INSERT INTO freezes (id, "freeze") VALUES ($1, $2)"#);
        insert.bind(&freeze.id).bind(to_json(freeze)?).execute(&mut transaction).await?;
        audit(&mut transaction, operation).await?;
        idempotency::remember(&mut transaction, key, freeze).await?;
        transaction.commit().await
    }

    pub async fn remove_freeze(
        &self,
        id: &str,
        operation: &Operation,
        key: Option<&IdempotencyKey>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        query("DELETE FROM freezes WHERE id = $1").bind(id).execute(&mut transaction).await?;
        audit(&mut transaction, operation).await?;
        idempotency::remember(&mut transaction, key, &()).await?;
        transaction.commit().await
    }
}
