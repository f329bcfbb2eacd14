//! The history of instances: what changed on each, and who had which address.

use std::cmp::Ordering;
use std::net::IpAddr;

use chrono::{DateTime, Utc};

use super::sql::{Query, Value, query, time_of};
use super::{Store, StoreError, from_json, to_json};
use crate::model::instance::change::{AddressMove, Change, ChangeFilter, ChangePosition};

/// One cloud's part of a page of changes.
pub struct ChangePage<'a> {
    pub cloud: &'a str,
    pub filter: &'a ChangeFilter,
    /// The only instances to list, in the place of the filter's instance and address.
    pub instances: Option<Vec<String>>,
    /// The last change of the page before.
    pub after: Option<&'a ChangePosition>,
    pub limit: u32,
}

impl Store {
    /// Newest first.
    pub async fn changes(&self, page: ChangePage<'_>) -> Result<Vec<Change>, StoreError> {
        let ChangePage { cloud, filter, instances, after, limit } = page;
        let select =
            "SELECT instance, kind, changed_after, changed_before, fields FROM instance_changes WHERE cloud = $1";
        let mut select = query(select).bind(cloud);
        // An expression keeps the index by time from being chosen, where that by instance is narrower.
        let before = if instances.is_some() { "changed_before + 0" } else { "changed_before" };
        if let Some(instances) = instances {
            let rows = to_json(&Vec::from_iter(instances.iter().map(|instance| [instance])))?;
            select.push(" AND instance IN (SELECT value ->> 0 FROM json_each(").push_bind(rows).push("))");
        }
        if let Some(since) = filter.since {
            select.push(&format!(" AND {before} >= ")).push_bind(since);
        }
        if let Some(until) = filter.until {
            select.push(" AND changed_after <= ").push_bind(until);
        }
        if let Some(last) = after {
            match cloud.cmp(&last.cloud) {
                Ordering::Less => select.push(&format!(" AND {before} < ")).push_bind(last.before),
                Ordering::Greater => select.push(&format!(" AND {before} <= ")).push_bind(last.before),
                Ordering::Equal => {
                    select.push(&format!(" AND ({before}, instance) < (")).push_bind(last.before);
                    select.push(", ").push_bind(last.instance.as_str()).push(")")
                }
            };
        }
        select.push(&format!(" ORDER BY {before} DESC, instance DESC LIMIT ")).push_bind(limit);
        let rows: Vec<(String, String, i64, i64, String)> = select.rows(&mut self.reader().await?).await?;
        let cloud = cloud.to_owned();
        let change = move |(instance, kind, after, before, fields): (String, String, i64, i64, String)| {
            Ok(Change {
                cloud: cloud.clone(),
                instance,
                kind: kind.parse().map_err(<serde_json::Error as serde::de::Error>::custom)?,
                after: time_of(after),
                before: time_of(before),
                fields: from_json(&fields)?,
            })
        };
        // A page can be megabytes.
        let parsing = tokio::task::spawn_blocking(|| rows.into_iter().map(change).collect());
        parsing.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }

    /// The latest `limit`, oldest first.
    pub async fn address_moves(
        &self,
        cloud: &str,
        address: IpAddr,
        limit: u32,
    ) -> Result<Vec<AddressMove>, StoreError> {
        let select = "SELECT instance, is_gain, changed_after, changed_before FROM address_moves \
             WHERE cloud = $1 AND address = $2 ORDER BY changed_before DESC LIMIT $3";
        let select = query(select).bind(cloud).bind(address.to_string()).bind(limit);
        let rows: Vec<(String, i64, i64, i64)> = select.rows(&mut self.reader().await?).await?;
        let moves = rows.into_iter().rev().map(|(instance, is_gain, after, before)| AddressMove {
            instance,
            is_gain: is_gain != 0,
            after: time_of(after),
            before: time_of(before),
        });
        Ok(moves.collect())
    }

    /// `None` while no history is being recorded.
    pub async fn history_complete_since(&self, cloud: &str) -> Result<Option<DateTime<Utc>>, StoreError> {
        let find = query("SELECT complete_since FROM instance_histories WHERE cloud = $1").bind(cloud);
        Ok(find.value(&mut self.reader().await?).await?.map(time_of))
    }

    pub async fn set_history_complete_since(
        &self,
        cloud: &str,
        since: Option<DateTime<Utc>>,
    ) -> Result<(), StoreError> {
        let set = match since {
            Some(_) => {
                "INSERT INTO instance_histories (cloud, complete_since) VALUES ($1, $2) \
                 ON CONFLICT (cloud) DO UPDATE SET complete_since = $2"
            }
            None => "DELETE FROM instance_histories WHERE cloud = $1",
        };
        self.write(query(set).bind(cloud).bind(since)).await.map(drop)
    }

    /// Deletes the changes up to `expired`, and all but the latest `most`. Writes nothing if there are none.
    pub async fn prune_changes(&self, cloud: &str, expired: DateTime<Utc>, most: u32) -> Result<(), StoreError> {
        let mut last = None;
        for (until, kept) in [(DateTime::<Utc>::MAX_UTC, most), (expired, 0)] {
            let find = "SELECT changed_before, instance FROM instance_changes WHERE cloud = $1 AND changed_before <= $2 \
                 ORDER BY changed_before DESC, instance DESC LIMIT 1 OFFSET $3";
            let find = query(find).bind(cloud).bind(until).bind(kept);
            last = last.max(find.row::<(i64, String)>(&mut self.reader().await?).await?);
        }
        let Some((before, instance)) = last else { return Ok(()) };
        let advance = "UPDATE instance_histories SET complete_since = $2 WHERE cloud = $1 AND complete_since < $2";
        self.write(query(advance).bind(cloud).bind(before)).await?;
        // The changes go last, since they are how the next pass finds what this one left.
        for table in ["address_moves", "instance_changes"] {
            let delete = format!(
                "DELETE FROM {table} WHERE cloud = $1 AND (changed_before, instance) IN \
                 (SELECT changed_before, instance FROM {table} WHERE cloud = $1 AND (changed_before, instance) <= ($2, $3) \
                 ORDER BY changed_before, instance LIMIT $4)"
            );
            self.delete_in_batches(query(delete).bind(cloud).bind(before).bind(&instance)).await?;
        }
        Ok(())
    }
}

/// `WHERE true` tells SQLite that `ON` does not belong to a join.
pub(super) fn inserts(cloud: &str, changes: &[Change]) -> Result<Vec<Query>, StoreError> {
    const COLUMNS: &str = "cloud, changed_before, instance, changed_after";
    const VALUES: &str = "$1, CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT), value ->> 3";
    const SOURCE: &str = "FROM json_each($2) WHERE true ON CONFLICT DO NOTHING";
    let mut rows = Vec::new();
    let mut moves = Vec::new();
    for change in changes {
        let row = |one: Value, other: Value| {
            [change.before.into(), (&change.instance).into(), change.after.into(), one, other]
        };
        rows.push(row(<&str>::from(change.kind).into(), to_json(&change.fields)?.into()));
        if let Some(addresses) = &change.fields.addresses {
            moves.extend(addresses.added().map(|address| row(address.into(), true.into())));
            moves.extend(addresses.removed().map(|address| row(address.into(), false.into())));
        }
    }
    let into_changes = format!("instance_changes ({COLUMNS}, kind, fields) SELECT {VALUES}, value ->> 4");
    let into_moves =
        format!("address_moves ({COLUMNS}, address, is_gain) SELECT {VALUES}, CAST(value ->> 4 AS BIGINT)");
    let needed = [(into_changes, rows), (into_moves, moves)].into_iter().filter(|(_, rows)| !rows.is_empty());
    needed.map(|(into, rows)| query(format!("INSERT INTO {into} {SOURCE}")).bind(cloud).bind_rows(rows)).collect()
}
