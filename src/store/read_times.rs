//! When records were last read from the cloud and found unchanged.
//!
//! A record's own row is written only when its content changes. The later reads of all records of one kind share one
//! row here, and a record is as new as the later of the two times. SQLite rewrites only those pages of a row that
//! differ, so a new time for the same ids costs one page.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use sqlx::SqliteConnection;

use super::{Store, StoreError, from_json, to_json};

#[derive(Clone, Copy)]
pub enum RecordKind {
    NodeGroup,
    Reservation,
    NodeClass,
}

impl RecordKind {
    fn as_str(self) -> &'static str {
        match self {
            Self::NodeGroup => "node_group",
            Self::Reservation => "reservation",
            Self::NodeClass => "node_class",
        }
    }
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
        save(&mut *self.writer.acquire().await?, cloud, kind, times).await
    }

    pub(super) async fn read_times(
        &self,
        cloud: &str,
        kind: RecordKind,
    ) -> Result<HashMap<String, DateTime<Utc>>, StoreError> {
        let query = sqlx::query_scalar("SELECT times FROM read_times WHERE cloud = ? AND kind = ?");
        let stored: Option<String> = query.bind(cloud).bind(kind.as_str()).fetch_optional(&self.readers).await?;
        let times = ReadTimes(stored.as_deref().map(from_json).transpose()?.unwrap_or_default());
        Ok(times.0.into_iter().flat_map(|(at, ids)| ids.into_iter().map(move |id| (id, at))).collect())
    }
}

pub(super) async fn save(
    connection: &mut SqliteConnection,
    cloud: &str,
    kind: RecordKind,
    times: &ReadTimes,
) -> Result<(), StoreError> {
    if !times.0.is_empty() {
        let upsert = "INSERT INTO read_times (cloud, kind, times) VALUES (?, ?, ?) \
             ON CONFLICT DO UPDATE SET times = excluded.times";
        sqlx::query(upsert).bind(cloud).bind(kind.as_str()).bind(to_json(&times.0)?).execute(connection).await?;
    }
    Ok(())
}
