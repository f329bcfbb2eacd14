//! One page of the audit trail. What the caller may not see is left out in SQL, so pages are full.

use crate::model::operation::{Operation, OperationFilter, OperationState, OwnGroups, Visibility};
use crate::store::sql::{self, Query};
use crate::store::{Store, StoreError, from_json, to_json};

struct Page<'a> {
    filter: &'a OperationFilter,
    visibility: &'a Visibility,
    before: Option<&'a str>,
    limit: u32,
}

impl Store {
    /// Newest first, beginning after the operation `before`.
    pub async fn operations(
        &self,
        visibility: &Visibility,
        filter: &OperationFilter,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Operation>, StoreError> {
        let page = Page { filter, visibility, before, limit };
        let mut query = sql::query("SELECT operation FROM operations WHERE ");
        match &visibility.groups {
            Some(own) => page.push_within(&mut query, own)?,
            None => page.push_conditions(query.push("true"))?,
        }
        let rows: Vec<String> = query.column(&mut self.reader().await?).await?;
        rows.iter().map(|row| from_json(row)).collect()
    }
}

impl Page<'_> {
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
        let conditions = [
            ("node_group", self.filter.node_group.as_deref()),
            ("client", self.filter.client.as_deref()),
            ("state", self.filter.state.map(OperationState::as_str)),
            ("cloud", self.filter.cloud.as_deref()),
        ];
        let given = conditions.into_iter().filter_map(|(column, wanted)| Some((column, wanted?)));
        for (position, (column, wanted)) in given.enumerate() {
            // The first is the narrowest. An expression keeps the index of another from being chosen.
            // Only a group is narrower than what a limited client sees.
            let is_narrowest = position == 0 && (self.visibility.groups.is_none() || column == "node_group");
            let equals = if is_narrowest { " = " } else { " || '' = " };
            query.push(" AND ").push(column).push(equals).push_bind(wanted);
        }
        if let Some(clouds) = &self.visibility.clouds {
            query.push(" AND (cloud IS NULL OR cloud IN (SELECT value ->> 0 FROM json_each(");
            query.push_bind(to_json(&Vec::from_iter(clouds.iter().map(|cloud| [cloud])))?).push(")))");
        }
        if let Some(before) = self.before {
            query.push(" AND sequence < (SELECT sequence FROM operations WHERE id = ").push_bind(before).push(")");
        }
        query.push(" ORDER BY sequence DESC LIMIT ").push_bind(self.limit);
        Ok(())
    }
}
