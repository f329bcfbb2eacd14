//! When records were last read from the cloud and found unchanged.
//!
//! A record's own row is written only when its content changes. The later reads of all records of
//! one kind share one row here, and a record is as new as the later of the two times. SQLite
//! rewrites only those pages of a row that differ, so a new time for the same ids costs one page.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};

use super::sql::{Connection, RawText, query};
use super::{Store, StoreError, to_json};
use crate::model::unreadable_row::UnreadableRow;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RecordKind {
    NodeGroup,
    Reservation,
    NodeClass,
}

/// Must name only records whose stored content is what the read found.
#[derive(Default)]
pub struct ReadTimes(BTreeMap<DateTime<Utc>, Vec<String>>);

impl ReadTimes {
    pub fn add(&mut self, id: &str, read_at: DateTime<Utc>) {
        self.0.entry(read_at).or_default().push(id.to_owned());
    }
}

impl Store {
    pub async fn save_read_times(&self, cloud: &str, kind: RecordKind, times: &ReadTimes) -> Result<(), StoreError> {
        if times.0.is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin().await?;
        save(&mut transaction, cloud, kind, times).await?;
        transaction.commit().await
    }

    /// Empty if the row cannot be read. Each record then has its own, older time, which is still
    /// true.
    pub(super) async fn read_times(
        &self,
        cloud: &str,
        kind: RecordKind,
    ) -> Result<HashMap<String, DateTime<Utc>>, StoreError> {
        let kind: &str = kind.into();
        let find = query("SELECT times FROM read_times WHERE cloud = $1 AND kind = $2");
        let stored: Option<RawText> = find.bind(cloud).bind(kind).value(&mut self.reader().await?).await?;
        let Some(json) = stored else { return Ok(HashMap::new()) };
        let times = UnreadableRow::parse("read_times", kind, json).map(ReadTimes).unwrap_or_else(|row| {
            tracing::warn!(cloud, "{row}; the stored records count as older than they are");
            ReadTimes::default()
        });
        Ok(times.0.into_iter().flat_map(|(at, ids)| ids.into_iter().map(move |id| (id, at))).collect())
    }
}

pub(super) async fn save(
    connection: &mut Connection,
    cloud: &str,
    kind: RecordKind,
    times: &ReadTimes,
) -> Result<(), StoreError> {
    if !times.0.is_empty() {
        let upsert = "INSERT INTO read_times (cloud, kind, times) VALUES ($1, $2, $3) \
             ON CONFLICT (cloud, kind) DO UPDATE SET times = excluded.times";
        let kind: &str = kind.into();
        query(upsert).bind(cloud).bind(kind).bind(to_json(&times.0)?).execute(connection).await?;
    }
    Ok(())
}
