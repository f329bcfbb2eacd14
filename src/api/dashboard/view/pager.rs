//! Which rows of a long list a page shows, and the links to its neighbours.

use std::fmt::Display;
use std::ops::Range;

use super::{Address, words};

pub const ROWS_PER_PAGE: usize = 50;
/// The parameter that names a page, unless an address has two lists.
pub const PAGE: &str = "page";

pub struct Page<T> {
    pub items: Vec<T>,
    pub pager: Pager,
}

pub struct Pager {
    pub position: String,
    back: Option<(&'static str, Address)>,
    next: Option<(&'static str, Address)>,
}

impl<T> Page<T> {
    /// For a ranking, or a list that loses no rows between one page and the next.
    pub fn numbered(address: &Address, items: impl IntoIterator<Item = T>) -> Self {
        let mut items = Vec::from_iter(items);
        let (shown, pager) = Pager::numbered(address, items.len());
        Self { items: items.drain(shown).collect(), pager }
    }

    /// For a list that changes while it is read. It is sorted by `key`, which must be unique and never change.
    ///
    /// A link names the key at which this page ends, so rows that come or go elsewhere push none off the next page.
    pub fn by_key(address: &Address, parameter: &str, items: Vec<T>, mut key: impl FnMut(&T) -> String) -> Self {
        let mut keyed = Vec::from_iter(items.into_iter().map(|item| (key(&item), item)));
        keyed.sort_by(|(a, _), (b, _)| a.cmp(b));
        let total = keyed.len();
        let wanted = address.query.get(parameter);
        let start = match wanted.split_once(':') {
            Some(("after", last)) => match keyed.partition_point(|(key, _)| **key <= *last) {
                end if end == total => total.saturating_sub(ROWS_PER_PAGE),
                start => start,
            },
            Some(("before", first)) => keyed.partition_point(|(key, _)| **key < *first).saturating_sub(ROWS_PER_PAGE),
            _ => start_of_numbered(wanted, total),
        };
        let shown = rows_from(start, total);
        let link = |side: &str, index: usize| address.with_view(parameter, format!("{side}:{}", keyed[index].0));
        let pager = Pager::of(&shown, total, || link("before", start), || link("after", shown.end - 1));
        Self { items: keyed.drain(shown).map(|(_, item)| item).collect(), pager }
    }
}

impl Pager {
    /// Which of `total` rows `address` asks for.
    pub fn numbered(address: &Address, total: usize) -> (Range<usize>, Self) {
        let shown = rows_from(start_of_numbered(address.query.get(PAGE), total), total);
        let number = shown.start / ROWS_PER_PAGE + 1;
        let link = |number: usize| address.with_view(PAGE, number);
        let pager = Self::of(&shown, total, || link(number - 1), || link(number + 1));
        (shown, pager)
    }

    /// For a list whose parameter `before` says where a page begins. `next` is its value for the following page.
    pub fn newest_first(address: &Address, next: Option<impl Display>) -> Self {
        Self {
            position: "Newest first".to_owned(),
            back: address.query.non_empty("before").map(|_| ("Newest", address.with_view("before", ""))),
            next: next.map(|before| ("Older", address.with_view("before", before))),
        }
    }

    fn of(shown: &Range<usize>, total: usize, back: impl Fn() -> Address, next: impl Fn() -> Address) -> Self {
        let [first, last, all] = [shown.start + 1, shown.end, total].map(words::count);
        Self {
            position: format!("{first}–{last} of {all}"),
            back: (shown.start > 0).then(|| ("Previous", back())),
            next: (shown.end < total).then(|| ("Next", next())),
        }
    }

    /// The key, the label and the address of each.
    pub(super) fn links(&self) -> impl Iterator<Item = (&'static str, &'static str, &Address)> {
        let links = [("back", &self.back), ("next", &self.next)];
        links.into_iter().filter_map(|(key, link)| link.as_ref().map(|(label, address)| (key, *label, address)))
    }
}

/// A page past the end is the last.
fn start_of_numbered(number: &str, total: usize) -> usize {
    let pages = total.div_ceil(ROWS_PER_PAGE).max(1);
    (number.parse().unwrap_or(1).clamp(1, pages) - 1) * ROWS_PER_PAGE
}

fn rows_from(start: usize, total: usize) -> Range<usize> {
    start..total.min(start + ROWS_PER_PAGE)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_row_that_stays_is_shown_whatever_comes_and_goes_between_pages(
            staying in prop::collection::btree_set(0..400_u32, 0..150),
            passing in prop::collection::vec(prop::collection::btree_set(0..400_u32, 0..100), 1..4),
            (first_page, direction) in prop::sample::select(vec![("", "next"), ("999", "back")]),
        ) {
            let mut address = Some(Address::of("/").with(PAGE, first_page));
            let mut seen = BTreeSet::new();
            for others in passing.iter().cycle().take(20) {
                let Some(wanted) = address.take() else { break };
                let rows = Vec::from_iter(staying.union(others).copied());
                let page = Page::by_key(&wanted, PAGE, rows.clone(), |row| format!("a:{row}"));
                prop_assert!(page.items.len() <= ROWS_PER_PAGE && page.items.is_empty() == rows.is_empty());
                address = page.pager.links().find(|(key, ..)| *key == direction).map(|(.., link)| link.clone());
                seen.extend(page.items);
            }
            prop_assert!(address.is_none() && seen.is_superset(&staying));
        }
    }
}
