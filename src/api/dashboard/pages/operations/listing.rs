//! One page of operations, where the filter's group may be an id or the name of groups in several clouds.
//!
//! The audit trail knows only ids, so each id is listed by itself and the lists are merged. Each has its own place in
//! the address, because the order of two lists' operations is known only roughly.

use std::collections::{BTreeSet, VecDeque};

use crate::api::dashboard::pages::node_groups::title_of;
use crate::api::dashboard::request::PageRequest;
use crate::api::dashboard::view::{Address, Pager};
use crate::error::Error;
use crate::model::operation::{Operation, OperationFilter};

const PER_PAGE: usize = 50;
/// Each takes a query, at every update of the page.
const MAX_GROUPS_OF_A_NAME: usize = 20;
const BEFORE: &str = "before";

struct List {
    /// The parameter that names the last of its operations that an earlier page has shown.
    cursor: String,
    newest_first: VecDeque<Operation>,
}

pub async fn page(request: &PageRequest, filter: &OperationFilter) -> Result<(Vec<Operation>, Pager), Error> {
    let mut lists = vec![list(request, filter, BEFORE.to_owned()).await?];
    for id in other_ids(request, filter)? {
        let cursor = format!("{BEFORE}.{id}");
        lists.push(list(request, &OperationFilter { node_group: Some(id), ..filter.clone() }, cursor).await?);
    }

    let mut operations = Vec::new();
    let mut older = request.address.clone();
    while operations.len() < PER_PAGE
        && let Some(list) = lists.iter_mut().max_by_key(|list| list.newest_first.front().map(|it| it.created_at))
        && let Some(operation) = list.newest_first.pop_front()
    {
        older = older.with(&list.cursor, &operation.id);
        operations.push(operation);
    }
    let pager = Pager {
        position: "Newest first".to_owned(),
        back: newest_page(&request.address).map(|newest| ("Newest", newest)),
        next: lists.iter().any(|list| !list.newest_first.is_empty()).then_some(("Older", older)),
    };
    Ok((operations, pager))
}

async fn list(request: &PageRequest, filter: &OperationFilter, cursor: String) -> Result<List, Error> {
    let before = request.address.query.non_empty(&cursor);
    // One more than a page shows whether another page follows.
    let limit = PER_PAGE as u32 + 1;
    let operations = &request.state.fleet.operations;
    let listed = operations.list(&request.caller.name, &request.visibility(), filter, before, limit).await?;
    Ok(List { cursor, newest_first: listed.into() })
}

/// Of the groups that pages show under the filter's text, in any case.
fn other_ids(request: &PageRequest, filter: &OperationFilter) -> Result<BTreeSet<String>, Error> {
    let Some(typed) = &filter.node_group else { return Ok(BTreeSet::new()) };
    let name = typed.to_lowercase();
    let groups = request.chosen_clouds()?.into_iter().flat_map(|cloud| request.groups_of(cloud).overview());
    let named = groups.filter(|group| group.id != *typed && title_of(group).to_lowercase() == name);
    let ids: BTreeSet<_> = named.map(|group| group.id).collect();
    if ids.len() > MAX_GROUPS_OF_A_NAME {
        let detail =
            format!("more than {MAX_GROUPS_OF_A_NAME} node groups have this name; choose a cloud, or give an id");
        return Err(Error::invalid(detail));
    }
    Ok(ids)
}

/// `None` if this is it.
fn newest_page(shown: &Address) -> Option<Address> {
    let mut newest = shown.clone();
    newest.query.0.retain(|(name, _)| !name.starts_with(BEFORE));
    (newest.query.0.len() < shown.query.0.len()).then_some(newest)
}
