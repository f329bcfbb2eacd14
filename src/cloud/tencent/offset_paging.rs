//! Reads a listing that pages by offset. An item that exists throughout is returned exactly once.
//!
//! Offsets shift when items come and go between pages. So each page starts on the last item of the
//! one before. If that item was seen already, nothing was skipped. Otherwise the listing restarts.

use std::collections::HashSet;

use crate::cloud::{CloudError, Kind};

/// The most items in a page, and the most ids in a request.
pub const PAGE_SIZE: usize = 100;
const MAX_ITEMS: usize = 50_000;
const MAX_PASSES: usize = 3;

pub struct Page<T> {
    pub items: Vec<T>,
    pub total: usize,
}

/// `fetch` is given an offset.
pub async fn read_all<T, Fetch>(id: impl Fn(&T) -> &str, fetch: impl Fn(usize) -> Fetch) -> Result<Vec<T>, CloudError>
where
    Fetch: Future<Output = Result<Page<T>, CloudError>>,
{
    for _ in 0..MAX_PASSES {
        if let Some(items) = read_once(&id, &fetch).await? {
            return Ok(items);
        }
    }
    Err(CloudError::new(Kind::Unavailable, format!("a listing changed between its pages {MAX_PASSES} times in a row")))
}

/// `None` when an item may have been skipped.
async fn read_once<T, Fetch>(
    id: &impl Fn(&T) -> &str,
    fetch: &impl Fn(usize) -> Fetch,
) -> Result<Option<Vec<T>>, CloudError>
where
    Fetch: Future<Output = Result<Page<T>, CloudError>>,
{
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    let mut offset = 0;
    let mut overlaps = false;
    let mut first_total = None;
    let mut total_changed = false;
    loop {
        let Page { items, total } = fetch(offset).await?;
        if total > MAX_ITEMS {
            return Err(CloudError::unreadable(format_args!("it lists more than {MAX_ITEMS} items")));
        }
        total_changed |= *first_total.get_or_insert(total) != total;
        let starts_on_a_seen_item = items.first().is_some_and(|first| seen.contains(id(first)));
        let skips_nothing = if overlaps { starts_on_a_seen_item } else { !total_changed };
        if !skips_nothing {
            return Ok(None);
        }
        let end = offset + items.len();
        let count_before = all.len();
        // A page of one item leaves no room to overlap.
        overlaps = items.len() > 1;
        all.extend(items.into_iter().filter(|item| seen.insert(id(item).to_owned())));
        if end >= total {
            // With a steady total, a shortfall means that the order changed.
            let is_complete = total_changed || all.len() >= total;
            return Ok(is_complete.then_some(all));
        }
        if all.len() == count_before {
            return Ok(None);
        }
        offset = end - usize::from(overlaps);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn ids(count: usize) -> Vec<String> {
        (0..count).map(|n| n.to_string()).collect()
    }

    /// `change` runs after each call, and is told how many there have been.
    fn list(
        items: Vec<String>,
        size: usize,
        change: impl Fn(usize, &mut Vec<String>),
    ) -> (Result<Vec<String>, CloudError>, usize) {
        let items = RefCell::new(items);
        let calls = Cell::new(0);
        let result = block_on(read_all(String::as_str, |offset| {
            let mut items = items.borrow_mut();
            let page = Page { items: items.iter().skip(offset).take(size).cloned().collect(), total: items.len() };
            calls.set(calls.get() + 1);
            change(calls.get(), &mut items);
            std::future::ready(Ok(page))
        }));
        (result, calls.get())
    }

    #[test]
    fn a_still_listing_takes_the_fewest_pages() {
        for (count, size, calls) in [(0, 100, 1), (100, 100, 1), (101, 100, 2), (199, 100, 2), (200, 100, 3), (3, 1, 3)]
        {
            assert_eq!(list(ids(count), size, |_, _| {}), (Ok(ids(count)), calls));
        }
    }

    #[test]
    fn a_listing_that_never_holds_still_is_an_error_after_bounded_calls() {
        let (result, calls) = list(ids(150), 100, |_, items| items.rotate_left(1));
        assert_eq!((result.unwrap_err().kind, calls), (Kind::Unavailable, 2 * MAX_PASSES));
    }

    #[test]
    fn a_page_that_falls_short_of_its_total_is_not_the_end() {
        let empty = |_| std::future::ready(Ok(Page { items: Vec::new(), total: 5 }));
        assert_eq!(block_on(read_all(String::as_str, empty)).unwrap_err().kind, Kind::Unavailable);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn items_that_stay_are_listed_once_whatever_comes_and_goes(
            count in 1..40usize,
            size in 2..12usize,
            edits in prop::collection::vec((1..3usize, any::<bool>(), 0..40usize), 0..5),
        ) {
            let gone = RefCell::new(HashSet::new());
            let (result, _) = list(ids(count), size, |call, items| {
                for (serial, &(_, adds, at)) in edits.iter().enumerate().filter(|(_, edit)| edit.0 == call) {
                    if adds {
                        items.insert(at % (items.len() + 1), format!("new{serial}"));
                    } else if !items.is_empty() {
                        gone.borrow_mut().insert(items.remove(at % items.len()));
                    }
                }
            });
            let stayed = |id: &String| !id.starts_with("new") && !gone.borrow().contains(id);
            let listed: Vec<_> = result.unwrap().into_iter().filter(stayed).collect();
            prop_assert_eq!(listed, ids(count).into_iter().filter(stayed).collect::<Vec<_>>());
        }
    }
}
