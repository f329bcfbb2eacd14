//! Which of the served groups a selector picks.
//!
//! Tags are judged as last read, however long ago, so telling that a group is another's costs no
//! call. A group whose tags are not known is read. If that fails, so does the request: the group
//! may be the caller's own.

use std::sync::Arc;

use futures::future::join_all;

use super::catalog::{AllGroups, Catalog, Entry, Snapshot};
use super::context::CloudContext;
use super::errors;
use crate::clock::Moment;
use crate::cloud::{CloudError, Kind};
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::cache::{Provenance, Source};
use crate::model::node_group::GroupSelector;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Own,
    Other,
    /// It depends on tags that have not been read.
    Unknown,
}

pub struct Selection {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    /// Any read before this was restored from the database.
    started: Moment,
}

pub struct SelectedGroups {
    pub own: AllGroups,
    /// Present if a group that may be the caller's could not be read.
    pub undecided: Option<CloudError>,
}

impl Selection {
    pub fn new(context: &Arc<CloudContext>, catalog: &Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), catalog: catalog.clone(), started: context.clock.moment() })
    }

    /// Asks no cloud.
    pub fn ownership(&self, selector: &GroupSelector, entry: &Entry) -> Ownership {
        let own_if = |matches| if matches { Ownership::Own } else { Ownership::Other };
        if !selector.needs_tags() {
            return own_if(selector.matches(entry.id(), None));
        }
        let Snapshot { known, failure, .. } = entry.snapshot();
        match known {
            // Earlier releases stored groups without their tags.
            Some(known) if known.group.tags.is_empty() && known.read.at < self.started => Ownership::Unknown,
            Some(known) => own_if(selector.matches(entry.id(), Some(&known.group))),
            None if failure.is_some_and(|failure| failure.value.kind == Kind::NotFound) => Ownership::Other,
            None => Ownership::Unknown,
        }
    }

    /// Reads the group only if its tags are needed and not known.
    pub async fn is_own(
        &self,
        selector: &GroupSelector,
        entry: &Arc<Entry>,
        reader: Reader,
    ) -> Result<bool, CloudError> {
        if self.ownership(selector, entry) == Ownership::Unknown {
            let reader = reader.with_freshness(reader.freshness.never_stale());
            if let Err(error) = self.catalog.serving.read_group(entry, reader).await
                && error.kind != Kind::NotFound
            {
                return Err(errors::tags_unknown(error));
            }
        }
        Ok(self.ownership(selector, entry) == Ownership::Own)
    }

    /// Fails for another's group just as for one that is not served.
    pub async fn require_own(&self, selector: &GroupSelector, id: &str, reader: Reader) -> Result<(), Error> {
        if !selector.is_limited() {
            return Ok(());
        }
        let id = self.context.group_id(id)?;
        let is_own_member = async || match self.catalog.registry.member(id) {
            Some(entry) => self.is_own(selector, &entry, reader).await,
            None => Ok(false),
        };
        if selector.may_match(id) {
            if is_own_member().await? {
                return Ok(());
            }
            // Also for a group that is served, or an outage would tell the two apart.
            self.catalog.serving.require_fresh_discovery(reader).await?;
            if is_own_member().await? {
                return Ok(());
            }
        }
        Err(errors::unregistered(id))
    }

    /// The members that are not known to be another's, in the order of their ids.
    pub fn candidates(&self, selector: &GroupSelector) -> Vec<Arc<Entry>> {
        let mut members = self.catalog.registry.members();
        members.retain(|entry| self.ownership(selector, entry) != Ownership::Other);
        members
    }

    /// Brings the set of groups up to date, and then each group that `selector` picks.
    pub async fn read_all(&self, selector: &GroupSelector, reader: Reader) -> Result<SelectedGroups, CloudError> {
        // The refresh keeps every group fresh enough for a reader without a `max_age`.
        let mut all = if selector.is_limited() && reader.freshness.max_age.is_some() {
            self.read_candidates(selector, reader).await?
        } else {
            self.catalog.serving.read_all_groups(reader).await?
        };
        let mut undecided = None;
        all.groups.retain(|(entry, read)| {
            let ownership = self.ownership(selector, entry);
            if ownership == Ownership::Unknown {
                let failure = read.clone().err().or_else(|| Some(entry.failure()?.value));
                undecided = Some(failure.map_or_else(errors::not_read_yet, errors::tags_unknown));
            }
            ownership == Ownership::Own
        });
        Ok(SelectedGroups { own: all, undecided })
    }

    async fn read_candidates(&self, selector: &GroupSelector, reader: Reader) -> Result<AllGroups, CloudError> {
        let arrived = self.context.clock.moment();
        self.catalog.serving.require_fresh_discovery(reader).await?;
        let entries = self.candidates(selector);
        let reads = join_all(entries.iter().map(|entry| self.read_unless_newer(entry, arrived, reader))).await;
        Ok(AllGroups { discovery: None, groups: entries.into_iter().zip(reads).collect() })
    }

    /// The discovery may have read the group too.
    async fn read_unless_newer(
        &self,
        entry: &Arc<Entry>,
        arrived: Moment,
        reader: Reader,
    ) -> Result<Provenance, CloudError> {
        if let Some(known) = entry.known().filter(|known| known.read.at > arrived) {
            let age = self.context.clock.since(known.read.at);
            return Ok(Provenance { source: Source::Miss, age, lifetime: self.context.group_lifetime() });
        }
        self.catalog.serving.read_group(entry, reader).await
    }
}
