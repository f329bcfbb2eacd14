//! Makes the next read ask the cloud, and counts what was cached.

use super::{AwsServices, Cloud};
use crate::error::Error;
use crate::flow::cache::CacheStats;
use crate::model::node_group::GroupSelector;
use crate::service::CacheKind;

const AWS_KINDS: [CacheKind; 3] = [CacheKind::Instances, CacheKind::Reservations, CacheKind::Images];

impl Cloud {
    /// Of one kind or all, and of one id or all. Of the node groups, only `groups`.
    ///
    /// Returns how many entries it reached, for each kind that had any.
    pub fn invalidate(
        &self,
        groups: &GroupSelector,
        kind: Option<CacheKind>,
        id: Option<&str>,
    ) -> Result<Vec<(CacheKind, usize)>, Error> {
        let mut reached = Vec::new();
        match kind {
            Some(kind) if AWS_KINDS.contains(&kind) => reached.push((kind, self.aws()?.invalidate(kind, id)?)),
            Some(kind) => reached.push((kind, self.invalidate_groups(groups, Some(kind), id)?)),
            None if id.is_some() => return Err(Error::invalid("`id` needs `kind`, to say what it is the id of")),
            None => {
                if let Some(aws) = &self.aws {
                    for kind in AWS_KINDS {
                        reached.push((kind, aws.invalidate(kind, None)?));
                    }
                }
                reached.push((CacheKind::NodeGroups, self.invalidate_groups(groups, None, None)?));
            }
        }
        reached.retain(|(_, entries)| *entries > 0);
        Ok(reached)
    }

    /// Each group that has been read counts as one entry.
    fn invalidate_groups(
        &self,
        groups: &GroupSelector,
        kind: Option<CacheKind>,
        id: Option<&str>,
    ) -> Result<usize, Error> {
        let groups = self.node_groups.scoped(groups);
        groups.invalidate(kind, id)?;
        let reached = match id {
            Some(id) => Vec::from_iter(groups.last_seen(id.trim())),
            None => groups.overview(),
        };
        Ok(reached.iter().filter(|group| group.observed_at.is_some()).count())
    }
}

impl AwsServices {
    fn invalidate(&self, kind: CacheKind, id: Option<&str>) -> Result<usize, Error> {
        match kind {
            CacheKind::Reservations => {
                count_dropped(|| self.reservations.cache_stats(), || self.reservations.invalidate(id))
            }
            CacheKind::Images => count_dropped(|| self.images.cache_stats(), || self.images.invalidate(id)),
            _ => self.invalidate_instances(id),
        }
    }

    /// Forwarded replies can describe instances. They notice by themselves when one id has changed.
    pub(super) fn invalidate_instances(&self, id: Option<&str>) -> Result<usize, Error> {
        let mut dropped = self.instances.invalidate(id)?;
        if id.is_none() {
            dropped += entries(&self.forwarder.cache_stats());
            self.forwarder.invalidate();
        }
        Ok(dropped)
    }
}

/// A load that ends during `invalidate` makes the count one too low.
fn count_dropped(
    stats: impl Fn() -> Vec<CacheStats>,
    invalidate: impl FnOnce() -> Result<(), Error>,
) -> Result<usize, Error> {
    let before = entries(&stats());
    invalidate()?;
    Ok(before.saturating_sub(entries(&stats())))
}

fn entries(caches: &[CacheStats]) -> usize {
    caches.iter().map(|cache| cache.entries).sum()
}
