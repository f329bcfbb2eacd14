//! Node classes, each with its last status.

use std::sync::Arc;

use sqlx::SqliteConnection;

use super::{RecordKind, Store, StoreError, from_json, to_json};
use crate::model::image::{ClassName, NodeClass};

impl Store {
    pub async fn node_classes(&self, cloud: &str) -> Result<Vec<NodeClass>, StoreError> {
        let query = sqlx::query_scalar::<_, String>("SELECT class FROM node_classes WHERE cloud = ?");
        let rows = query.bind(cloud).fetch_all(&self.readers).await?;
        let read_times = self.read_times(cloud, RecordKind::NodeClass).await?;
        let read = |row: &String| {
            let mut class: NodeClass = from_json(row)?;
            // A read from before the terms last changed was of other terms.
            let read_again = read_times.get(class.name.as_str()).filter(|at| **at > class.updated_at);
            class.status.images_read_at = class.status.images_read_at.max(read_again.copied());
            Ok(class)
        };
        rows.iter().map(read).collect()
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
