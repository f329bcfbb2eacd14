//! Node classes, each with its last status.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use super::sql::{Connection, RawText, query};
use super::{RecordKind, Store, StoreError, audit, to_json};
use crate::model::audit::StateChange;
use crate::model::image::{ClassName, ClassStatus, NodeClass};
use crate::model::unreadable_row::UnreadableRow;

pub enum StoredClass {
    Readable(Box<NodeClass>),
    Unreadable { name: ClassName, cause: serde_json::Error },
}

impl Store {
    /// A class of which only the status cannot be read comes back unresolved, as of `now`.
    pub async fn node_classes(&self, cloud: &str, now: DateTime<Utc>) -> Result<Vec<StoredClass>, StoreError> {
        let find = query("SELECT name, class FROM node_classes WHERE cloud = $1");
        let rows: Vec<(String, RawText)> = find.bind(cloud).rows(&mut self.reader().await?).await?;
        let read_times = self.read_times(cloud, RecordKind::NodeClass).await?;
        let restore =
            |(name, json): (String, RawText)| match UnreadableRow::parse::<NodeClass>("node_classes", &name, &json) {
                Ok(mut class) => {
                    // A read from before the terms last changed was of other terms.
                    let read_again = read_times.get(&name).filter(|at| **at > class.updated_at);
                    class.status.images_read_at = class.status.images_read_at.max(read_again.copied());
                    StoredClass::Readable(class.into())
                }
                Err(row) => match without_status(&json.0, now) {
                    Ok(class) => {
                        tracing::warn!(cloud, "{row}; the class will be resolved again");
                        StoredClass::Readable(class.into())
                    }
                    Err(cause) => StoredClass::Unreadable { name: ClassName::stored(name), cause },
                },
            };
        Ok(rows.into_iter().map(restore).collect())
    }

    /// A client's write has its entry in `audited`, and a new status none.
    pub async fn put_node_classes(
        &self,
        cloud: &str,
        classes: &[Arc<NodeClass>],
        audited: &[StateChange],
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        put(&mut transaction, cloud, classes).await?;
        audit::add(&mut transaction, audited).await?;
        transaction.commit().await
    }

    pub async fn delete_node_class(
        &self,
        cloud: &str,
        name: &ClassName,
        audited: StateChange,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let delete = query("DELETE FROM node_classes WHERE cloud = $1 AND name = $2");
        delete.bind(cloud).bind(name.as_str()).execute(&mut transaction).await?;
        audit::add(&mut transaction, &[audited]).await?;
        transaction.commit().await
    }
}

pub(super) async fn put(
    connection: &mut Connection,
    cloud: &str,
    classes: &[Arc<NodeClass>],
) -> Result<(), StoreError> {
    let put = "INSERT INTO node_classes (cloud, name, class) SELECT $1, value ->> 0, value ->> 1 FROM json_each($2) \
         WHERE true ON CONFLICT (cloud, name) DO UPDATE SET class = excluded.class";
    let mut by_name = BTreeMap::new();
    for class in classes {
        by_name.insert(class.name.as_str(), [class.name.as_str().into(), to_json(class)?.into()]);
    }
    query(put).bind(cloud).bind_rows(by_name.into_values())?.execute(connection).await.map(drop)
}

/// The terms are the client's and cannot be had again. The status can.
fn without_status(json: &[u8], now: DateTime<Utc>) -> serde_json::Result<NodeClass> {
    let mut fields: Map<String, Value> = serde_json::from_slice(json)?;
    fields.insert("status".into(), serde_json::to_value(ClassStatus::default())?);
    let mut class: NodeClass = serde_json::from_value(fields.into())?;
    class.forget_findings(now);
    Ok(class)
}
