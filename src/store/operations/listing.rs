//! One page of the audit trail. What the caller may not see is left out in SQL, so pages are full.

use sqlx::{QueryBuilder, Sqlite};

use crate::model::operation::{Operation, OperationFilter, OperationState, OwnGroups, Visibility};
use crate::store::{Store, StoreError, from_json, to_json};

type Sql = QueryBuilder<Sqlite>;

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
        let mut query = Sql::new("SELECT operation FROM operations WHERE ");
        match &visibility.groups {
            Some(own) => page.push_within(&mut query, own)?,
            None => page.push_conditions(query.push("true"))?,
        }
        let rows: Vec<String> = query.build_query_scalar().fetch_all(&self.readers).await?;
        rows.iter().map(|row| from_json(row)).collect()
    }
}

impl Page<'_> {
    /// Merges a page of each kind that a limited client sees. Each kind has an index, whereas one
    /// condition with `OR` would walk through the operations of every other group.
    fn push_within(&self, query: &mut Sql, own: &OwnGroups) -> Result<(), StoreError> {
        const KIND: &str = "SELECT sequence FROM (SELECT sequence FROM operations WHERE ";
        let pairs = own.by_cloud.iter().flat_map(|(cloud, ids)| ids.iter().map(move |id| (cloud, id)));
        let pairs = to_json(&pairs.collect::<Vec<_>>())?;

        query.push("sequence IN (").push(KIND).push("node_group IS NULL");
        self.push_conditions(query)?;

        query.push(") UNION ALL ").push(KIND).push("client = ").push_bind(&own.client);
        self.push_conditions(query)?;

        query.push(") UNION ALL ").push(KIND).push("node_group IN (SELECT value ->> 1 FROM json_each(");
        query.push_bind(&pairs).push(")) AND (cloud IS NULL OR (cloud, node_group) IN ");
        query.push("(SELECT value ->> 0, value ->> 1 FROM json_each(").push_bind(&pairs).push(")))");
        self.push_conditions(query)?;

        query.push(")) ORDER BY sequence DESC LIMIT ").push_bind(self.limit);
        Ok(())
    }

    /// Continues a `WHERE`, and ends its `SELECT`.
    fn push_conditions(&self, query: &mut Sql) -> Result<(), StoreError> {
        let conditions = [
            ("node_group", self.filter.node_group.as_deref()),
            ("client", self.filter.client.as_deref()),
            ("state", self.filter.state.map(OperationState::as_str)),
            ("cloud", self.filter.cloud.as_deref()),
        ];
        let given = conditions.into_iter().filter_map(|(column, wanted)| Some((column, wanted?)));
        for (position, (column, wanted)) in given.enumerate() {
            // The first is the narrowest. A `+` keeps SQLite from choosing the index of another.
            // Only a group is narrower than what a limited client sees.
            let is_narrowest = position == 0 && (self.visibility.groups.is_none() || column == "node_group");
            let and = if is_narrowest { " AND " } else { " AND +" };
            query.push(and).push(column).push(" = ").push_bind(wanted);
        }
        if let Some(clouds) = &self.visibility.clouds {
            query.push(" AND (cloud IS NULL OR cloud IN (SELECT value FROM json_each(");
            query.push_bind(to_json(clouds)?).push(")))");
        }
        if let Some(before) = self.before {
            query.push(" AND sequence < (SELECT sequence FROM operations WHERE id = ").push_bind(before).push(")");
        }
        query.push(" ORDER BY sequence DESC LIMIT ").push_bind(self.limit);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::operation::{OperationKind, Tracking, WriteRecord};

    #[tokio::test]
    async fn pages_hold_exactly_the_operations_that_may_be_read_one_by_one() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("test.db")).await.unwrap();
        let mut newest_first = Vec::new();
        for client in ["blue", "green"] {
            for cloud in [Some("prod"), None, Some("test"), Some("hidden")] {
                for group in [Some("a"), None, Some("b"), Some("c")] {
                    let operation = Operation {
                        cloud: cloud.map(str::to_owned),
                        node_group: group.map(str::to_owned),
                        ..Operation::new(OperationKind::Freeze, client, String::new(), Default::default())
                    };
                    newest_first.insert(0, operation.clone());
                    let write = WriteRecord { operation, tracking: Tracking::default() };
                    store.save_write(&write, None, None).await.unwrap();
                }
            }
        }
        let by_cloud = [("prod", "a"), ("test", "b")].map(|(cloud, id)| (cloud.to_owned(), [id.to_owned()].into()));
        let visibility = Visibility {
            clouds: Some(vec!["prod".to_owned(), "test".to_owned()]),
            groups: Some(OwnGroups { client: "blue".to_owned(), by_cloud: by_cloud.into() }),
        };
        let filter = OperationFilter::default();
        let mut listed: Vec<Operation> = Vec::new();
        loop {
            let before = listed.last().map(|last| last.id.as_str());
            let page = store.operations(&visibility, &filter, before, 3).await.unwrap();
            let is_last = page.len() < 3;
            listed.extend(page);
            if is_last {
                break;
            }
        }
        newest_first.retain(|operation| visibility.shows_operation(operation));
        assert_eq!(listed, newest_first);
        // Twelve are its own, three concern no one group, and four concern its groups.
        assert_eq!(listed.len(), 19);
    }
}
