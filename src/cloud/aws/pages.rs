//! Reads an EC2 listing to its last page, or fails: part of a listing is never returned.

use aws_sdk_ec2::types::{Filter, Tag};
use chrono::{DateTime, Utc};
use tokio::time::Instant;

use crate::cloud::{Action, CloudError, Connection};
use crate::flow::budget::Priority;
use crate::model::image::Tags;

pub const PAGE_SIZE: i32 = 1000;
/// Pages may be empty, so the number of items does not bound a listing.
const MAX_PAGES: usize = 1000;

pub struct Listing<T> {
    /// `None` if there are more than were asked for.
    pub items: Option<Vec<T>>,
    /// When the attempt that gave the first page began, on both of the clock's scales.
    pub began: (Instant, DateTime<Utc>),
}

/// `fetch` gets a page's token, and gives its items and the next token.
pub async fn read_pages<T, Fetch>(
    connection: &Connection,
    action: &Action,
    priority: Priority,
    max_items: usize,
    fetch: impl Fn(Option<String>) -> Fetch,
) -> Result<Listing<T>, CloudError>
where
    Fetch: Future<Output = Result<(Vec<T>, Option<String>), CloudError>>,
{
    let (mut items, mut token, mut first_began) = (Vec::new(), None, None);
    for _ in 0..MAX_PAGES {
        let attempt = || async {
            let began = (connection.clock.instant(), connection.clock.now());
            Ok((began, fetch(token.clone()).await?))
        };
        let (began, (page, next)) = connection.upstream.read(action, priority, attempt).await?;
        let began = *first_began.get_or_insert(began);
        items.extend(page);
        match next.filter(|next| !next.is_empty()) {
            _ if items.len() > max_items => return Ok(Listing { items: None, began }),
            None => return Ok(Listing { items: Some(items), began }),
            next if next == token => return Err(CloudError::unreadable("a page points to itself")),
            next => token = next,
        }
    }
    Err(CloudError::unreadable(format_args!("{} did not end within {MAX_PAGES} pages", action.name)))
}

pub fn filter(name: impl Into<String>, value: &str) -> Filter {
    Filter::builder().name(name).values(value).build()
}

pub fn tags_of(tags: &[Tag]) -> Tags {
    tags.iter().filter_map(|tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned()))).collect()
}
