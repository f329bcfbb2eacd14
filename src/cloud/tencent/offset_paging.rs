//! Reads a listing that pages by offset. Whatever is listed from start to end is returned exactly once.
//!
//! Offsets shift when items come and go between pages. So each page starts on the last item of the one before: if
//! that item is one already seen, nothing slipped between the two. Otherwise the listing starts again.

use std::collections::HashSet;

use crate::cloud::{CloudError, Kind};

/// The most items in a page, and the most ids in a request.
pub const PAGE_SIZE: usize = 100;
const MAX_ITEMS: usize = 50_000;
const TRIES: usize = 3;

pub struct Page<T> {
    pub items: Vec<T>,
    pub total: usize,
}

/// `fetch` is given an offset.
pub async fn read_all<T, Fetch>(id: impl Fn(&T) -> &str, fetch: impl Fn(usize) -> Fetch) -> Result<Vec<T>, CloudError>
where
    Fetch: Future<Output = Result<Page<T>, CloudError>>,
{
    for _ in 0..TRIES {
        if let Some(items) = read_once(&id, &fetch).await? {
            return Ok(items);
        }
    }
    Err(CloudError::new(Kind::Unavailable, format!("a listing changed between its pages {TRIES} times in a row")))
}

/// `None` when an item may have been skipped.
async fn read_once<T, Fetch>(
    id: &impl Fn(&T) -> &str,
    fetch: &impl Fn(usize) -> Fetch,
) -> Result<Option<Vec<T>>, CloudError>
where
    Fetch: Future<Output = Result<Page<T>, CloudError>>,
{
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    let (mut offset, mut overlaps) = (0, false);
    let (mut first_total, mut total_moved) = (None, false);
    loop {
        let Page { items, total } = fetch(offset).await?;
        if total > MAX_ITEMS {
            return Err(CloudError::unreadable(format_args!("it lists more than {MAX_ITEMS} items")));
        }
        total_moved |= *first_total.get_or_insert(total) != total;
        let joins = if overlaps { items.first().is_some_and(|first| seen.contains(id(first))) } else { !total_moved };
        let (end, had) = (offset + items.len(), all.len());
        // A page of one item leaves no room to overlap.
        overlaps = items.len() > 1;
        all.extend(items.into_iter().filter(|item| seen.insert(id(item).to_owned())));
        if joins && end >= total {
            // With a steady total, a shortfall means that the order changed.
            return Ok((total_moved || all.len() >= total).then_some(all));
        }
        if !joins || all.len() == had {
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
    use crate::cloud::wire::seeded;

    fn ids(count: usize) -> Vec<String> {
        (0..count).map(|n| n.to_string()).collect()
    }

    /// `change` runs after each call, and is told how many there have been.
    fn list(
        items: Vec<String>,
        size: usize,
        change: impl Fn(usize, &mut Vec<String>),
    ) -> (Result<Vec<String>, CloudError>, usize) {
        let (items, calls) = (RefCell::new(items), Cell::new(0));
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
        assert_eq!((result.unwrap_err().kind, calls), (Kind::Unavailable, 2 * TRIES));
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
