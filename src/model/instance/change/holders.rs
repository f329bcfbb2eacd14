//! Who had an address, and when.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::ChangeFilter;
use crate::model::instance::InstanceId;

/// One instance got an address, or lost it, between two times.
pub struct AddressMove {
    pub instance: String,
    pub is_gain: bool,
    pub after: DateTime<Utc>,
    pub before: DateTime<Utc>,
}

/// A time for which an instance had an address, at its widest. So two holders can overlap.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct AddressHolder {
    #[schema(example = "aws")]
    pub cloud: String,
    #[schema(example = "i-0123456789abcdef0")]
    pub instance: String,
    /// It got the address at this time or later. Null if it had it when the history begins.
    #[schema(required)]
    pub from: Option<DateTime<Utc>>,
    /// It had lost the address by this time. Null if it still had it when last read.
    #[schema(required)]
    pub until: Option<DateTime<Utc>>,
}

/// The latest first. `moves` come oldest first, and outrank `crawled`, who had it at the last crawl.
pub fn holders(
    cloud: &str,
    moves: &[AddressMove],
    crawled: &[InstanceId],
    filter: &ChangeFilter,
) -> Vec<AddressHolder> {
    let unmoved = crawled.iter().map(InstanceId::as_str).filter(|id| moves.iter().all(|it| it.instance != *id));
    let mut holding: BTreeMap<&str, _> = unmoved.map(|instance| (instance, None)).collect();
    let mut spans = Vec::new();
    for AddressMove { instance, is_gain, after, before } in moves {
        if *is_gain {
            holding.entry(instance).or_insert(Some(*after));
        } else {
            spans.push((instance.as_str(), holding.remove(instance.as_str()).flatten(), Some(*before)));
        }
    }
    spans.extend(holding.into_iter().map(|(instance, from)| (instance, from, None)));
    let holders = spans.into_iter().map(|(instance, from, until)| AddressHolder {
        cloud: cloud.to_owned(),
        instance: instance.to_owned(),
        from,
        until,
    });
    let mut holders = Vec::from_iter(holders.filter(|holder| holder.passes(filter)));
    holders.sort_by_key(|holder| Reverse(holder.until.unwrap_or(DateTime::<Utc>::MAX_UTC)));
    holders
}

impl AddressHolder {
    fn passes(&self, filter: &ChangeFilter) -> bool {
        let is_in_order =
            |early: Option<DateTime<Utc>>, late| early.zip(late).is_none_or(|(early, late)| early <= late);
        is_in_order(self.from, filter.until)
            && is_in_order(filter.since, self.until)
            && filter.instance.is_none_or(|id| id.as_str() == self.instance)
    }
}
