//! The audit trail, read from its three tables, and the table that holds the changes to the gateway's own state.

use super::operations::OperationSelection;
use super::sql::{Connection, Query, Value, query, time_of};
use super::{Store, StoreError, from_json, to_json};
use crate::model::audit::{AuditCursor, AuditEntry, AuditFilter, AuditPage, StateChange, Topic};
use crate::model::operation::{OperationFilter, OperationState, Visibility};

type Numbered = Vec<(i64, AuditEntry)>;

struct Page<'a> {
    filter: &'a AuditFilter,
    visibility: &'a Visibility,
    /// For each table.
    rows: u32,
}

impl Store {
    /// For a change that is in no other table.
    pub async fn save_state_change(&self, change: &StateChange) -> Result<(), StoreError> {
        let mut transaction = self.begin_for(change.client.as_deref().unwrap_or_default()).await?;
        add(&mut transaction, std::slice::from_ref(change)).await?;
        transaction.commit().await
    }

    pub async fn audit_page(
        &self,
        visibility: &Visibility,
        filter: &AuditFilter,
        AuditCursor([operations, proxied, others]): AuditCursor,
        limit: u32,
    ) -> Result<AuditPage, StoreError> {
        let page = Page { filter, visibility, rows: limit + 1 };
        let tables = [
            page.operations(self, operations).await?,
            page.proxied_writes(self, proxied).await?,
            page.state_changes(self, others).await?,
        ];
        Ok(AuditPage::merged(tables, limit as usize))
    }
}

/// In the transaction that makes them.
pub(super) async fn add(connection: &mut Connection, changes: &[StateChange]) -> Result<(), StoreError> {
    if changes.is_empty() {
        return Ok(());
    }
    let row = |change: &StateChange| -> [Value; 8] {
        [
            change.cloud.as_ref().into(),
            change.client.as_deref().unwrap_or_default().into(),
            change.topic.as_str().into(),
            change.action.into(),
            change.subject.as_ref().into(),
            change.instance.as_ref().into(),
            (&change.summary).into(),
            change.at.into(),
        ]
    };
    let insert = "INSERT INTO state_changes (cloud, client, topic, action, subject, instance, summary, created_at) \
         SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, \
         CAST(value ->> 7 AS BIGINT) FROM json_each($1)";
    query(insert).bind_rows(changes.iter().map(row))?.execute(connection).await.map(drop)
}

impl Page<'_> {
    async fn operations(&self, store: &Store, below: i64) -> Result<Numbered, StoreError> {
        let AuditFilter { cloud, client, topic, subjects, instance, since, until } = self.filter.clone();
        if topic.is_some_and(|topic| topic != Topic::NodeGroups) {
            return Ok(Vec::new());
        }
        let filter = OperationFilter { cloud, node_group: None, client, state: None };
        let selection =
            OperationSelection { filter: &filter, groups: &subjects, since, until, instance: instance.as_deref() };
        let operations = store.operations_below(self.visibility, selection, below, self.rows).await?;
        Ok(operations.into_iter().map(|(number, operation)| (number, operation.into())).collect())
    }

    async fn proxied_writes(&self, store: &Store, below: i64) -> Result<Numbered, StoreError> {
        if self.filter.topic.is_some_and(|topic| topic != Topic::Proxy) || !self.filter.subjects.is_empty() {
            return Ok(Vec::new());
        }
        let mut select = query(
            "SELECT sequence, created_at, cloud, client, action, state, instances, error_code, cloud_request_id \
             FROM proxied_writes WHERE sequence < $1",
        )
        .bind(below);
        if let Some(instance) = &self.filter.instance {
            select.push(" AND replace(instances, ").push_bind(to_json(instance)?).push(", '') <> instances");
        }
        type Row = (i64, i64, String, String, String, String, String, Option<String>, Option<String>);
        let entry = |(number, at, cloud, client, action, state, instances, error_code, request_id): Row| {
            let entry = AuditEntry {
                at: time_of(at),
                client: Some(client),
                cloud: Some(cloud),
                topic: Topic::Proxy.as_str().to_owned(),
                summary: format!("{action} through the proxy"),
                action,
                subject: None,
                instances: from_json(&instances)?,
                state: if state == "not_sent" { OperationState::Rejected.as_str().to_owned() } else { state },
                changed_nothing: false,
                error_code,
                cloud_request_ids: Vec::from_iter(request_id),
                operation: None,
            };
            Ok((number, entry))
        };
        self.finish(select)?.rows(&mut store.reader().await?).await?.into_iter().map(entry).collect()
    }

    async fn state_changes(&self, store: &Store, below: i64) -> Result<Numbered, StoreError> {
        let mut select = query(
            "SELECT sequence, created_at, cloud, client, topic, action, subject, instance, summary \
             FROM state_changes WHERE sequence < $1",
        )
        .bind(below);
        push_equal(&mut select, "topic", self.filter.topic.map(Topic::as_str));
        if !self.filter.subjects.is_empty() {
            select.push(" AND subject").push_in(&self.filter.subjects)?;
        }
        push_equal(&mut select, "instance", self.filter.instance.as_deref());
        if let Some(own) = &self.visibility.groups {
            // A cache entry may be another client's node group.
            select.push(" AND (topic <> ").push_bind(Topic::Caches.as_str());
            select.push(" OR client = ").push_bind(&own.client).push(")");
        }
        type Row = (i64, i64, Option<String>, String, String, String, Option<String>, Option<String>, String);
        let entry = |(number, at, cloud, client, topic, action, subject, instance, summary): Row| {
            let entry = AuditEntry {
                at: time_of(at),
                client: Some(client).filter(|client| !client.is_empty()),
                cloud,
                topic,
                action,
                subject,
                instances: Vec::from_iter(instance),
                summary,
                state: OperationState::Applied.as_str().to_owned(),
                changed_nothing: false,
                error_code: None,
                cloud_request_ids: Vec::new(),
                operation: None,
            };
            (number, entry)
        };
        Ok(self.finish(select)?.rows(&mut store.reader().await?).await?.into_iter().map(entry).collect())
    }

    /// Adds the conditions that two of the tables share. A row of no cloud is only for callers who see every cloud.
    fn finish(&self, mut select: Query) -> Result<Query, StoreError> {
        push_equal(&mut select, "cloud", self.filter.cloud.as_deref());
        push_equal(&mut select, "client", self.filter.client.as_deref());
        select.push_between("created_at", self.filter.since, self.filter.until);
        if let Some(clouds) = &self.visibility.clouds {
            select.push(" AND cloud").push_in(clouds)?;
        }
        select.push(" ORDER BY sequence DESC LIMIT ").push_bind(self.rows);
        Ok(select)
    }
}

fn push_equal(select: &mut Query, column: &str, wanted: Option<&str>) {
    if let Some(wanted) = wanted {
        select.push(" AND ").push(column).push(" = ").push_bind(wanted);
    }
}
