//! The dashboard's sessions.

use chrono::{DateTime, Utc};

use super::sql::query;
use super::{Store, StoreError};
use crate::fingerprint::Fingerprint;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionRecord {
    /// The digest of the cookie.
    pub id: Fingerprint,
    pub client: String,
    /// The digest of `id` and the token that opened it.
    pub token: Fingerprint,
    pub opened_at: DateTime<Utc>,
    pub used_at: DateTime<Utc>,
}

impl Store {
    /// One that cannot be read is left out, so its browser signs in again.
    pub async fn sessions(&self) -> Result<Vec<SessionRecord>, StoreError> {
        type Row = (Vec<u8>, String, Vec<u8>, i64, i64);
        let all = query("SELECT id, client, token, opened_at, used_at FROM sessions");
        let rows: Vec<Row> = all.rows(&mut self.reader().await?).await?;
        let sessions = rows.into_iter().filter_map(|(id, client, token, opened_at, used_at)| {
            Some(SessionRecord {
                id: Fingerprint(id.try_into().ok()?),
                client,
                token: Fingerprint(token.try_into().ok()?),
                opened_at: DateTime::from_timestamp_millis(opened_at)?,
                used_at: DateTime::from_timestamp_millis(used_at)?,
            })
        });
        Ok(sessions.collect())
    }

    pub async fn save_sessions(&self, changed: &[SessionRecord], ended: &[Fingerprint]) -> Result<(), StoreError> {
        let put = "INSERT INTO sessions (id, client, token, opened_at, used_at) \
             SELECT unhex(value ->> 0), value ->> 1, unhex(value ->> 2), CAST(value ->> 3 AS BIGINT), \
             CAST(value ->> 4 AS BIGINT) FROM json_each($1) WHERE true \
             ON CONFLICT (id) DO UPDATE SET used_at = excluded.used_at";
        let rows = changed.iter().map(|SessionRecord { id, client, token, opened_at, used_at }| {
            [id.as_ref().into(), client.into(), token.as_ref().into(), (*opened_at).into(), (*used_at).into()]
        });
        let put = query(put).bind_rows(rows)?;
        let delete = query("DELETE FROM sessions WHERE id IN (SELECT unhex(value ->> 0) FROM json_each($1))");
        let delete = delete.bind_rows(ended.iter().map(|id| [id.as_ref().into()]))?;
        let mut transaction = self.begin().await?;
        put.execute(&mut transaction).await?;
        delete.execute(&mut transaction).await?;
        transaction.commit().await
    }
}
