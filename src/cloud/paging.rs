//! Reads a listing that pages by token, to its last page. Part of a listing is never returned.
//!
//! Each page is a call of its own, with its own budget and retries. Tencent Cloud pages by offset
//! instead; see `tencent/offset_paging.rs`.

use chrono::{DateTime, Utc};

use super::error::CloudError;
use super::upstream::{Action, CallOptions, Ticket, Upstream};
use crate::clock::Moment;

/// Stops a cloud that hands out new tokens for ever.
/// Pages may be empty, so a limit on items cannot.
const MAX_PAGES: usize = 2000;
/// For listings whose caller sets no limit of its own.
const MAX_ITEMS: usize = 200_000;

/// A page's items, and the token of the next page. An empty token counts as none.
pub type Page<T> = (Vec<T>, Option<String>);

pub struct Listing<T> {
    /// `None` if there are more than were asked for.
    pub items: Option<Vec<T>>,
    /// When the attempt that gave the first page began, on both of the clock's scales.
    pub began: (Moment, DateTime<Utc>),
}

/// In each of its methods, `fetch` makes one attempt at the page that a token names.
pub struct Pager<'a> {
    upstream: &'a Upstream,
    action: &'a Action,
    options: CallOptions,
    ticket: Option<Ticket>,
    max_pages: usize,
    /// What each page that has been read gave as the token of the next.
    tokens: Vec<Option<String>>,
    began: Option<(Moment, DateTime<Utc>)>,
}

impl<'a> Pager<'a> {
    pub fn new(upstream: &'a Upstream, action: &'a Action, options: impl Into<CallOptions>) -> Self {
        Self {
            upstream,
            action,
            options: options.into(),
            ticket: None,
            max_pages: MAX_PAGES,
            tokens: Vec::new(),
            began: None,
        }
    }

    /// For a listing that may rightly be longer than [`MAX_PAGES`].
    pub fn with_max_pages(self, max_pages: usize) -> Self {
        Self { max_pages, ..self }
    }

    /// With a ticket, the first page skips the wait for the budget and is tried only once.
    pub fn first_page_paid_by(self, ticket: Option<Ticket>) -> Self {
        Self { ticket, ..self }
    }

    pub async fn read_all<T, Fetch>(self, fetch: impl Fn(Option<String>) -> Fetch) -> Result<Vec<T>, CloudError>
    where
        Fetch: Future<Output = Result<Page<T>, CloudError>>,
    {
        let action = self.action;
        let listing = self.read_up_to(MAX_ITEMS, fetch).await?;
        listing.items.ok_or_else(|| endless(action))
    }

    /// Stops at the first page that takes the listing past `max_items`.
    pub async fn read_up_to<T, Fetch>(
        self,
        max_items: usize,
        fetch: impl Fn(Option<String>) -> Fetch,
    ) -> Result<Listing<T>, CloudError>
    where
        Fetch: Future<Output = Result<Page<T>, CloudError>>,
    {
        self.read_merging(max_items, fetch, Vec::extend).await
    }

    /// As [`Self::read_up_to`], but `merge` adds each page to the items before they are counted.
    pub async fn read_merging<T, Fetch>(
        mut self,
        max_items: usize,
        fetch: impl Fn(Option<String>) -> Fetch,
        mut merge: impl FnMut(&mut Vec<T>, Vec<T>),
    ) -> Result<Listing<T>, CloudError>
    where
        Fetch: Future<Output = Result<Page<T>, CloudError>>,
    {
        let mut items = Vec::new();
        // Boxed, since the SDK's futures nest almost as deep as the compiler allows.
        while items.len() <= max_items
            && let Some(page) = Box::pin(self.next_page(&fetch)).await?
        {
            merge(&mut items, page);
        }
        Ok(Listing { items: Some(items).filter(|items| items.len() <= max_items), began: self.began() })
    }

    /// `None` after the last. After an error, it asks for the same page again.
    pub async fn next_page<Content, Fetch>(
        &mut self,
        fetch: impl Fn(Option<String>) -> Fetch,
    ) -> Result<Option<Content>, CloudError>
    where
        Fetch: Future<Output = Result<(Content, Option<String>), CloudError>>,
    {
        let upstream = self.upstream;
        let token = match self.tokens.split_last() {
            None => None,
            Some((None, _)) => return Ok(None),
            Some((token, earlier)) if earlier.contains(token) || earlier.len() >= self.max_pages => {
                return Err(endless(self.action));
            }
            Some((token, _)) => token.clone(),
        };
        let attempt = || async {
            // Stamp before the call: the page may omit anything that happens while it runs.
            let began = (upstream.clock().moment(), upstream.clock().now());
            Ok((began, fetch(token.clone()).await?))
        };
        let (began, (content, next_token)) = match self.ticket.take() {
            Some(ticket) => upstream.send_read(ticket, upstream.deadline(), attempt()).await?,
            None => upstream.read(self.action, self.options, attempt).await?,
        };
        self.began.get_or_insert(began);
        self.tokens.push(next_token.filter(|token| !token.is_empty()));
        Ok(Some(content))
    }

    /// Forgets all but the first `pages`, so that the one after them is read again.
    pub fn go_back_to(&mut self, pages: usize) {
        self.tokens.truncate(pages);
    }

    /// Whether the error says that no later try can end the listing.
    pub fn is_endless(&self, error: &CloudError) -> bool {
        *error == endless(self.action)
    }

    /// See [`Listing::began`]. Now, before the first page.
    pub fn began(&self) -> (Moment, DateTime<Utc>) {
        let clock = self.upstream.clock();
        self.began.unwrap_or_else(|| (clock.moment(), clock.now()))
    }
}

fn endless(action: &Action) -> CloudError {
    CloudError::unreadable(format_args!("the pages of {} do not end", action.name))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::{Ready, ready};
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::clock::Clock;
    use crate::cloud::Kind;
    use crate::config::Settings;
    use crate::flow::budget::Priority;

    const LIST: &Action = &Action::new("List");

    fn upstream() -> Arc<Upstream> {
        let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
        Upstream::new(Arc::new(settings), Clock::default())
    }

    fn pager(upstream: &Upstream) -> Pager<'_> {
        Pager::new(upstream, LIST, Priority::Background)
    }

    fn calls(upstream: &Upstream) -> u64 {
        upstream.stats().log.calls.values().sum()
    }

    /// Page `n` has the token `n`, holds the item `n`, and points to `next(n)`.
    fn pages(
        next: impl Fn(usize) -> Option<usize>,
    ) -> impl Fn(Option<String>) -> Ready<Result<Page<usize>, CloudError>> {
        move |token| {
            let number = token.map_or(0, |token| token.parse().unwrap());
            ready(Ok((vec![number], next(number).map(|next| next.to_string()))))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_listing_ends_at_a_missing_or_empty_token() {
        let upstream = upstream();
        let three = pages(|n| (n < 2).then_some(n + 1));
        assert_eq!(pager(&upstream).read_all(three).await, Ok(vec![0, 1, 2]));
        let empty_token = |_| ready(Ok((vec![7], Some(String::new()))));
        assert_eq!(pager(&upstream).read_all(empty_token).await, Ok(vec![7]));
        assert_eq!(calls(&upstream), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_that_comes_again_is_never_followed() {
        let upstream = upstream();
        let circle = pages(|n| Some(n % 3 + 1));
        assert_eq!(pager(&upstream).read_all(circle).await, Err(endless(LIST)));
        assert_eq!(calls(&upstream), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn new_tokens_are_followed_up_to_the_cap() {
        let upstream = upstream();
        assert_eq!(pager(&upstream).read_all(pages(|n| Some(n + 1))).await, Err(endless(LIST)));
        assert_eq!(calls(&upstream), 1 + MAX_PAGES as u64);
        let longer = pages(|n| (n < MAX_PAGES + 5).then_some(n + 1));
        assert!(pager(&upstream).with_max_pages(2 * MAX_PAGES).read_all(longer).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn items_are_counted_after_the_merge_and_too_many_stop_the_calls() {
        let upstream = upstream();
        let five = || pages(|n| (n < 4).then_some(n + 1));
        assert_eq!(pager(&upstream).read_up_to(2, five()).await.unwrap().items, None);
        assert_eq!(calls(&upstream), 3);
        let keep_last = |items: &mut Vec<usize>, page| *items = page;
        assert_eq!(pager(&upstream).read_merging(2, five(), keep_last).await.unwrap().items, Some(vec![4]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_listing_is_as_old_as_the_attempt_that_gave_its_first_page() {
        let upstream = upstream();
        let clock = upstream.clock();
        let start = clock.moment();
        let attempts = Cell::new(0);
        let fetch = |token: Option<String>| {
            clock.advance(Duration::from_secs(3600));
            if attempts.replace(attempts.get() + 1) == 0 {
                return ready(Err(CloudError::new(Kind::Unavailable, "down")));
            }
            ready(Ok((vec![()], token.is_none().then(|| "next".to_owned()))))
        };
        let (began, _) = pager(&upstream).read_up_to(9, fetch).await.unwrap().began;
        assert_eq!((began - start).as_secs() / 3600, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_page_that_a_ticket_paid_for_is_tried_once() {
        let upstream = upstream();
        let ticket = upstream.admit(LIST, Priority::Background, upstream.deadline()).await.unwrap();
        let down = |_| ready(Err::<Page<()>, _>(CloudError::new(Kind::Unavailable, "down")));
        assert!(pager(&upstream).first_page_paid_by(Some(ticket)).read_all(down).await.is_err());
        assert_eq!(calls(&upstream), 1);
    }
}
