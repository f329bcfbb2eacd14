//! Node classes, each with its last status.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};
use sqlx::SqliteConnection;

use super::{RecordKind, Store, StoreError, to_json};
use crate::model::image::{ClassName, ClassStatus, NodeClass};
use crate::model::unreadable_row::UnreadableRow;

pub enum StoredClass {
    Readable(Box<NodeClass>),
    Unreadable { name: ClassName, cause: serde_json::Error },
}

impl Store {
    /// A class of which only the status cannot be read comes back unresolved, as of `now`.
    pub async fn node_classes(&self, cloud: &str, now: DateTime<Utc>) -> Result<Vec<StoredClass>, StoreError> {
        let query = sqlx::query_as("SELECT name, class FROM node_classes WHERE cloud = ?");
        let rows: Vec<(String, Vec<u8>)> = query.bind(cloud).fetch_all(&self.readers).await?;
        let read_times = self.read_times(cloud, RecordKind::NodeClass).await?;
        let restore =
            |(name, json): (String, Vec<u8>)| match UnreadableRow::parse::<NodeClass>("node_classes", &name, &json) {
                Ok(mut class) => {
                    // A read from before the terms last changed was of other terms.
                    let read_again = read_times.get(&name).filter(|at| **at > class.updated_at);
                    class.status.images_read_at = class.status.images_read_at.max(read_again.copied());
                    StoredClass::Readable(class.into())
                }
                Err(row) => match without_status(&json, now) {
                    Ok(class) => {
                        tracing::warn!(cloud, "{row}; the class will be resolved again");
                        StoredClass::Readable(class.into())
                    }
                    Err(cause) => StoredClass::Unreadable { name: ClassName::stored(name), cause },
                },
            };
        Ok(rows.into_iter().map(restore).collect())
    }

    pub async fn put_node_classes(&self, cloud: &str, classes: &[Arc<NodeClass>]) -> Result<(), StoreError> {
        put(&mut *self.writer.acquire().await?, cloud, classes).await
    }

    pub async fn delete_node_class(&self, cloud: &str, name: &ClassName) -> Result<(), StoreError> {
        let delete = sqlx::query("DELETE FROM node_classes WHERE cloud = ? AND name = ?");
        delete.bind(cloud).bind(name.as_str()).execute(&self.writer).await?;
        Ok(())
    }
}

pub(super) async fn put(
    connection: &mut SqliteConnection,
    cloud: &str,
    classes: &[Arc<NodeClass>],
) -> Result<(), StoreError> {
    let put = "REPLACE INTO node_classes (cloud, name, class) SELECT ?, value ->> 'name', value FROM json_each(?)";
    sqlx::query(put).bind(cloud).bind(to_json(&classes)?).execute(connection).await?;
    Ok(())
}

/// The terms are the client's and cannot be had again. The status can.
fn without_status(json: &[u8], now: DateTime<Utc>) -> serde_json::Result<NodeClass> {
    let mut fields: Map<String, Value> = serde_json::from_slice(json)?;
    fields.insert("status".into(), serde_json::to_value(ClassStatus::default())?);
    let mut class: NodeClass = serde_json::from_value(fields.into())?;
    class.forget_findings(now);
    Ok(class)
}
