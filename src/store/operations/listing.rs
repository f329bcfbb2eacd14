//! One page of operations. What the caller may not see is left out in SQL, so pages are full.

use chrono::{DateTime, Utc};

use crate::model::operation::{Operation, OperationFilter, OperationState, OwnGroups, Visibility};
use crate::store::sql::{self, Query};
use crate::store::{Store, StoreError, from_json, to_json};

/// Selects operations by what a filter does, and by time and instance. Whatever is absent matches all.
#[derive(Clone, Copy)]
pub struct OperationSelection<'a> {
    pub filter: &'a OperationFilter,
    /// Of any of these groups, unless it is empty.
    pub groups: &'a [String],
    /// Of `created_at`. Both ends are included.
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// Among a removal's nodes, whatever became of it.
    pub instance: Option<&'a str>,
}

impl<'a> From<&'a OperationFilter> for OperationSelection<'a> {
    fn from(filter: &'a OperationFilter) -> Self {
        Self { filter, groups: &[], since: None, until: None, instance: None }
    }
}

struct Page<'a> {
    selection: OperationSelection<'a>,
    visibility: &'a Visibility,
    start: Start<'a>,
    limit: u32,
}

#[derive(Clone, Copy)]
enum Start<'a> {
    Newest,
    After(&'a str),
    BelowNumber(i64),
}

impl Store {
    /// Newest first, beginning after the operation `before`.
    pub async fn operations(
        &self,
        visibility: &Visibility,
        selection: impl Into<OperationSelection<'_>>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Operation>, StoreError> {
        let page =
            Page { selection: selection.into(), visibility, start: before.map_or(Start::Newest, Start::After), limit };
        Ok(page.read(self).await?.into_iter().map(|(_, operation)| operation).collect())
    }

    /// Newest first, each with its number.
    pub(in crate::store) async fn operations_below(
        &self,
        visibility: &Visibility,
        selection: OperationSelection<'_>,
        number: i64,
        limit: u32,
    ) -> Result<Vec<(i64, Operation)>, StoreError> {
        Page { selection, visibility, start: Start::BelowNumber(number), limit }.read(self).await
    }
}

impl Page<'_> {
    async fn read(&self, store: &Store) -> Result<Vec<(i64, Operation)>, StoreError> {
        let mut query = sql::query("SELECT sequence, operation FROM operations WHERE ");
        match &self.visibility.groups {
            Some(own) => self.push_within(&mut query, own)?,
            None => self.push_conditions(query.push("true"))?,
        }
        let rows: Vec<(i64, String)> = query.rows(&mut store.reader().await?).await?;
        rows.into_iter().map(|(number, json)| Ok((number, from_json(&json)?))).collect()
    }

    /// Merges a page of each kind that a limited client sees. Each kind has an index, whereas one
    /// condition with `OR` would walk through the operations of every other group.
    fn push_within(&self, query: &mut Query, own: &OwnGroups) -> Result<(), StoreError> {
        const KIND: &str = "SELECT sequence FROM (SELECT sequence FROM operations WHERE ";
        let pairs = own.by_cloud.iter().flat_map(|(cloud, ids)| ids.iter().map(move |id| (cloud, id)));
        let pairs = to_json(&pairs.collect::<Vec<_>>())?;

        query.push("sequence IN (").push(KIND).push("node_group IS NULL");
        self.push_conditions(query)?;

        query.push(") AS page UNION ALL ").push(KIND).push("client = ").push_bind(&own.client);
        self.push_conditions(query)?;

        query.push(") AS page UNION ALL ").push(KIND).push("node_group IN (SELECT value ->> 1 FROM json_each(");
        query.push_bind(&pairs).push(")) AND (cloud IS NULL OR (cloud, node_group) IN ");
        query.push("(SELECT value ->> 0, value ->> 1 FROM json_each(").push_bind(&pairs).push(")))");
        self.push_conditions(query)?;

        query.push(") AS page) ORDER BY sequence DESC LIMIT ").push_bind(self.limit);
        Ok(())
    }

    /// Continues a `WHERE`, and ends its `SELECT`.
    fn push_conditions(&self, query: &mut Query) -> Result<(), StoreError> {
        let OperationSelection { filter, groups, since, until, instance } = self.selection;
        let conditions = [
            ("node_group", filter.node_group.as_deref()),
            ("client", filter.client.as_deref()),
            ("state", filter.state.map(OperationState::as_str)),
            ("cloud", filter.cloud.as_deref()),
        ];
        let given = conditions.into_iter().filter_map(|(column, wanted)| Some((column, wanted?)));
        for (position, (column, wanted)) in given.enumerate() {
            // The first is the narrowest. An expression keeps the index of another from being chosen.
            // Only a group is narrower than what a limited client sees.
            let is_narrowest = position == 0 && (self.visibility.groups.is_none() || column == "node_group");
            let equals = if is_narrowest { " = " } else { " || '' = " };
            query.push(" AND ").push(column).push(equals).push_bind(wanted);
        }
        if !groups.is_empty() {
            query.push(" AND node_group").push_in(groups)?;
        }
        query.push_between("created_at", since, until);
        if let Some(instance) = instance {
            // The engines share no JSON functions, and `LIKE` differs between them. Only a node is stored with these
            // two keys in a row, and no string can imitate it, since its quotes would be escaped.
            let node = format!(r#""id":{},"outcome":"#, to_json(&instance)?);
            query.push(" AND replace(operation, ").push_bind(node).push(", '') <> operation");
        }
        if let Some(clouds) = &self.visibility.clouds {
            query.push(" AND (cloud IS NULL OR cloud").push_in(clouds)?.push(")");
        }
        match self.start {
            Start::Newest => &mut *query,
            Start::After(id) => {
                query.push(" AND sequence < (SELECT sequence FROM operations WHERE id = ").push_bind(id).push(")")
            }
            Start::BelowNumber(number) => query.push(" AND sequence < ").push_bind(number),
        };
        query.push(" ORDER BY sequence DESC LIMIT ").push_bind(self.limit);
        Ok(())
    }
}
