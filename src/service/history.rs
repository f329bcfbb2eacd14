//! Reads what changed on instances, across clouds. It never calls a cloud.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Cloud, Shared};
use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;
use crate::flow::fair_queue::Lane;
use crate::model::instance::change::{AddressHolder, Change, ChangeFilter, ChangePosition, holders};
use crate::store::{ChangePage, Store};
use crate::text::quoted;

/// Of one address in one cloud. Older ones count as no longer kept.
const MAX_MOVES: u32 = 2000;
/// Whatever the request's limit. An arrival with many tags and addresses takes 20 KB.
const MAX_PER_PAGE: usize = 1000;

pub struct History {
    store: Store,
    listings: Arc<ClientLimit>,
}

pub struct HistoryRequest<'a> {
    pub client: &'a str,
    pub lane: Lane,
    pub filter: ChangeFilter,
    /// The last change of the page before.
    pub after: Option<ChangePosition>,
    pub limit: usize,
}

#[derive(Default)]
pub struct HistoryPage {
    /// Newest first.
    pub changes: Vec<Change>,
    pub has_more: bool,
    /// Of the filter's address.
    pub holders: Vec<AddressHolder>,
    pub clouds: Vec<HistoryReach>,
}

/// How far back one cloud's history goes.
#[derive(Serialize, ToSchema)]
pub struct HistoryReach {
    #[schema(example = "aws")]
    pub cloud: String,
    /// The history has no gap after this time, and names no holder before it. Null if the cloud records none, or has not been crawled yet.
    #[schema(required)]
    pub complete_since: Option<DateTime<Utc>>,
}

impl History {
    pub fn new(shared: &Shared) -> Self {
        Self { store: shared.store.clone(), listings: shared.listings.clone() }
    }

    /// For a cloud that the caller named, where an empty list would read as "nothing changed".
    pub fn require_recorded(cloud: &Cloud) -> Result<(), Error> {
        cloud.aws()?;
        if cloud.settings().records_history() {
            return Ok(());
        }
        let advice = "that needs `inventory`, and a `history.max_changes` above 0";
        Err(Error::new(Code::Unsupported, format!("{} records no changes; {advice}", quoted(cloud.name()))))
    }

    /// `clouds` are in the order of their names.
    pub async fn list(&self, clouds: &[Arc<Cloud>], request: HistoryRequest<'_>) -> Result<HistoryPage, Error> {
        let request = HistoryRequest { limit: request.limit.min(MAX_PER_PAGE), ..request };
        let list = async {
            let mut page = HistoryPage::default();
            for cloud in clouds.iter().filter(|cloud| cloud.connection.aws.is_some()) {
                let is_recorded = Self::require_recorded(cloud).is_ok();
                let complete_since = if is_recorded { self.add(cloud, &request, &mut page).await? } else { None };
                page.clouds.push(HistoryReach { cloud: cloud.name().to_owned(), complete_since });
            }
            Ok(page)
        };
        self.listings.run(request.client, list).await
    }

    /// Merges one cloud's changes into the page. Returns since when they are complete.
    async fn add(
        &self,
        cloud: &Cloud,
        request: &HistoryRequest<'_>,
        page: &mut HistoryPage,
    ) -> Result<Option<DateTime<Utc>>, Error> {
        let name = cloud.name();
        let mut filter = request.filter.clone();
        let mut instances = filter.instance.map(|id| vec![id.to_string()]);
        let mut reach = Some(DateTime::<Utc>::MIN_UTC);
        if let Some(address) = filter.address {
            let crawled = cloud.aws()?.instances.crawled_with_address(address, request.lane).await?;
            let moves = self.store.address_moves(name, address, MAX_MOVES).await?;
            let cut_at = moves.first().filter(|_| moves.len() == MAX_MOVES as usize).map(|oldest| oldest.before);
            reach = crawled.as_ref().and(cut_at.or(reach));
            let crawled = crawled.unwrap_or_default();
            // Before a gap in the history, a gain says nothing of who has the address now.
            let since = self.store.history_complete_since(name).await?;
            let unbroken = &moves[moves.partition_point(|it| Some(it.before) <= since)..];
            // Nor does the first holder on record say who had it before.
            if filter.until.is_none_or(|until| Some(until) >= since.max(cut_at)) {
                page.holders.extend(holders(name, unbroken, &crawled, &filter));
            }
            let at_any_time = ChangeFilter { since: None, until: None, ..filter };
            let ever = holders(name, &moves, &crawled, &at_any_time).into_iter().map(|holder| holder.instance);
            instances = Some(BTreeSet::from_iter(ever).into_iter().collect());
        }
        // Once there is another page, only newer changes can still be on this one.
        if page.has_more {
            filter.since = filter.since.max(page.changes.last().map(|last| last.before));
        }
        let limit = request.limit as u32 + 1;
        let part = ChangePage { cloud: name, filter: &filter, instances, after: request.after.as_ref(), limit };
        page.changes.extend(self.store.changes(part).await?);
        page.changes.sort_by_key(|change| Reverse(change.before));
        page.has_more |= page.changes.len() > request.limit;
        page.changes.truncate(request.limit);
        // Read last, since pruning moves it before it deletes anything.
        Ok(self.store.history_complete_since(name).await?.zip(reach).map(|(since, reach)| since.max(reach)))
    }
}
