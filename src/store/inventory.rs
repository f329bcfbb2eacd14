//! The latest record of every instance, so that a restart begins with an inventory.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::sql::{Query, RawText, query, time_of};
use super::{Store, StoreError, changes, to_json};
use crate::model::instance::change::Change;
use crate::model::instance::xml::Dictionary;
use crate::model::instance::{Instance, InstanceId};

/// SQLite finds each parameter by a search through all of them.
const ROWS_PER_UPSERT: usize = 50;

/// Says that the stored instances are a whole inventory.
#[derive(Clone, Debug)]
pub struct InventoryHeader {
    /// Every instance was read at this time or later.
    pub crawled_at: DateTime<Utc>,
    /// The ids that are known to have changed since. `None` if any may have.
    pub outdated: Option<Vec<InstanceId>>,
    pub saved_at: DateTime<Utc>,
}

/// Records and their changes are saved together, so that a crash neither loses a change nor repeats one.
#[derive(Default)]
pub struct InventoryWrite {
    /// Without a record, the instance is deleted.
    pub records: BTreeMap<InstanceId, Option<Arc<Instance>>>,
    /// Those of the records that are not stored yet.
    pub dictionaries: Vec<Arc<Dictionary>>,
    pub changes: Vec<Change>,
}

impl Store {
    pub async fn inventory_header(&self, cloud: &str) -> Result<Option<InventoryHeader>, StoreError> {
        let find = query("SELECT crawled_at, outdated, saved_at FROM inventories WHERE cloud = $1").bind(cloud);
        let row: Option<(i64, Option<RawText>, i64)> = find.row(&mut self.reader().await?).await?;
        Ok(row.map(|(crawled_at, outdated, saved_at)| InventoryHeader {
            crawled_at: time_of(crawled_at),
            outdated: outdated.and_then(|json| parse_ids(&json)),
            saved_at: time_of(saved_at),
        }))
    }

    pub async fn save_inventory_header(&self, cloud: &str, header: &InventoryHeader) -> Result<(), StoreError> {
        let put = "INSERT INTO inventories (cloud, crawled_at, outdated, saved_at) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (cloud) DO UPDATE SET crawled_at = $2, outdated = $3, saved_at = $4";
        let outdated = header.outdated.as_deref().map(ids_json).transpose()?;
        let put = query(put).bind(cloud).bind(header.crawled_at).bind(outdated).bind(header.saved_at);
        self.write(put).await.map(drop)
    }

    /// Without any that is damaged, whose records then cannot be read either.
    pub async fn inventory_dictionaries(&self, cloud: &str) -> Result<Vec<Arc<Dictionary>>, StoreError> {
        let all = query("SELECT dictionary FROM inventory_dictionaries WHERE cloud = $1").bind(cloud);
        let all: Vec<Vec<u8>> = all.column(&mut self.reader().await?).await?;
        Ok(all.into_iter().filter_map(|bytes| Dictionary::new(bytes.into())).collect())
    }

    pub async fn delete_inventory_dictionary(&self, cloud: &str, id: u32) -> Result<(), StoreError> {
        let delete = query("DELETE FROM inventory_dictionaries WHERE cloud = $1 AND id = $2");
        self.write(delete.bind(cloud).bind(id)).await.map(drop)
    }

    /// The ids that follow `after`, each with its frame.
    pub async fn inventory_page(
        &self,
        cloud: &str,
        after: &str,
        limit: u32,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let page = "SELECT instance, xml FROM inventory_instances WHERE cloud = $1 AND instance > $2 \
             ORDER BY instance LIMIT $3";
        query(page).bind(cloud).bind(after).bind(limit).rows(&mut self.reader().await?).await
    }

    pub async fn save_instances(&self, cloud: &str, write: &InventoryWrite) -> Result<(), StoreError> {
        let mut statements = changes::inserts(cloud, &write.changes)?;
        for dictionary in &write.dictionaries {
            let add =
                "INSERT INTO inventory_dictionaries (cloud, id, dictionary) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            statements.push(query(add).bind(cloud).bind(dictionary.id).bind(&*dictionary.bytes));
        }
        let present = Vec::from_iter(write.records.values().flatten());
        statements.extend(present.chunks(ROWS_PER_UPSERT).map(|records| upsert(cloud, records)));
        if present.len() < write.records.len() {
            let delete = "DELETE FROM inventory_instances \
                 WHERE cloud = $1 AND instance IN (SELECT value ->> 0 FROM json_each($2))";
            let gone = write.records.iter().filter(|(_, record)| record.is_none()).map(|(id, _)| [id.as_str().into()]);
            statements.push(query(delete).bind(cloud).bind_rows(gone)?);
        }
        self.write_in_background(statements).await.map(drop)
    }

    /// Writes nothing if there is none.
    pub async fn delete_inventory(&self, cloud: &str) -> Result<(), StoreError> {
        for (table, key) in
            [("inventories", "cloud"), ("inventory_instances", "instance"), ("inventory_dictionaries", "id")]
        {
            let some = format!("SELECT {key} FROM {table} WHERE cloud = $1 ORDER BY {key} LIMIT $2");
            let any = query(format!("SELECT count(*) FROM ({some}) AS first")).bind(cloud).bind(1_u32);
            if any.value::<i64>(&mut self.reader().await?).await? > Some(0) {
                let delete = query(format!("DELETE FROM {table} WHERE cloud = $1 AND {key} IN ({some})"));
                self.delete_in_batches(delete.bind(cloud)).await?;
            }
        }
        Ok(())
    }
}

/// Each frame is a parameter of its own, since JSON would double it and take longer than the rest.
fn upsert(cloud: &str, records: &[&Arc<Instance>]) -> Query {
    let mut upsert = query("INSERT INTO inventory_instances (cloud, instance, xml) VALUES ").bind(cloud);
    for (index, record) in records.iter().enumerate() {
        upsert.push(if index == 0 { "($1, " } else { ", ($1, " }).push_bind(record.id.as_str());
        upsert.push(", ").push_bind(&*record.xml.frame).push(")");
    }
    upsert.push(" ON CONFLICT (cloud, instance) DO UPDATE SET xml = excluded.xml");
    upsert
}

pub(super) fn ids_json(ids: &[InstanceId]) -> Result<String, StoreError> {
    to_json(&Vec::from_iter(ids.iter().map(InstanceId::as_str)))
}

pub(super) fn parse_ids(json: &RawText) -> Option<Vec<InstanceId>> {
    serde_json::from_slice::<Vec<&str>>(&json.0).ok()?.into_iter().map(|id| id.parse().ok()).collect()
}
