//! The groups of one cloud as one caller may see and change them. Doors reach groups through this.
//!
//! A group that the caller's selector does not pick looks like one that is not served.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::catalog::Entry;
use super::selection::{Ownership, SelectedGroups};
use super::views::WatchedGroup;
use super::{GroupDetail, GroupView, NodeGroups, Registration, Template, WriteError, WriteRequest, errors};
use crate::cloud::Kind;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Freshness, Served};
use crate::flow::fair_queue::Lane;
use crate::model::node_group::{Bounds, GroupSelector, Node, ResourceLimits};
use crate::model::operation::Operation;
use crate::service::CacheKind;
use crate::service::author::Author;

#[derive(Clone, Copy)]
pub struct ScopedGroups<'a> {
    all: &'a NodeGroups,
    selector: &'a GroupSelector,
}

impl NodeGroups {
    pub fn scoped<'a>(&'a self, selector: &'a GroupSelector) -> ScopedGroups<'a> {
        ScopedGroups { all: self, selector }
    }
}

/// Reads that may ask the cloud.
impl ScopedGroups<'_> {
    pub async fn group(self, id: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        self.require_own(id, reader).await?;
        self.if_still_own(id, self.all.views.group(id, reader).await?)
    }

    pub async fn target_size(self, id: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        self.require_own(id, reader).await?;
        self.if_still_own(id, self.all.views.target_size(id, reader).await?)
    }

    pub async fn nodes(self, id: &str, reader: Reader) -> Result<Served<Vec<Node>>, Error> {
        self.require_own(id, reader).await?;
        self.if_still_own(id, self.all.views.nodes(id, reader).await?)
    }

    pub async fn template(self, id: &str, reader: Reader) -> Result<Served<Template>, Error> {
        self.require_own(id, reader).await?;
        self.if_still_own(id, self.all.templates.template(id, reader).await?)
    }

    pub async fn list(self, reader: Reader) -> Result<Served<Vec<GroupView>>, Error> {
        self.all.views.list(self.selector, reader).await
    }

    /// The group that holds an instance, named by its id or its Kubernetes provider id.
    pub async fn group_of(self, instance: &str, reader: Reader) -> Result<Served<GroupView>, Error> {
        let owner = self.all.owners.owner_of(self.selector, instance, reader).await?;
        Ok(owner.map(|entry| self.all.views.last_seen(&entry)))
    }

    pub async fn registration(self, id: &str, priority: Priority) -> Result<Registration, Error> {
        self.all.registrations.get(self.selector, id, priority).await
    }

    async fn require_own(self, id: &str, reader: Reader) -> Result<(), Error> {
        self.all.selection.require_own(self.selector, id, reader).await
    }

    /// The read behind `answer` may have shown that the group has lost its tags.
    fn if_still_own<T>(self, id: &str, answer: T) -> Result<T, Error> {
        if self.selector.needs_tags() && self.member(id.trim()).is_none() {
            return Err(errors::unregistered(id.trim()));
        }
        Ok(answer)
    }
}

/// What was last seen, however long ago.
impl<'a> ScopedGroups<'a> {
    /// In the order of their ids.
    pub fn overview(self) -> Vec<GroupView> {
        self.members().iter().map(|entry| self.all.views.last_seen(entry)).collect()
    }

    pub fn last_seen(self, id: &str) -> Option<GroupView> {
        self.member(id).map(|entry| self.all.views.last_seen(&entry))
    }

    pub fn detail(self, id: &str) -> Option<GroupDetail> {
        self.member(id).map(|entry| self.all.views.detail(&entry))
    }

    pub fn watch(self, id: &str) -> Result<WatchedGroup<'a>, Error> {
        let id = id.trim();
        match self.member(id) {
            Some(entry) => self.all.views.watch(entry),
            None if self.may_have(id)? => Err(errors::not_read_yet().into()),
            None => Err(errors::unregistered(id)),
        }
    }

    /// False only if this is known not to be one of the groups. Fails if that depends on tags that are not known.
    pub fn may_have(self, id: &str) -> Result<bool, Error> {
        let NodeGroups { context, catalog, .. } = self.all;
        let may_be_discovered = catalog.discovery.is_pending() && context.group_id(id).is_ok();
        match catalog.registry.member(id).map(|entry| self.ownership(&entry)) {
            Some(Ownership::Own) => Ok(true),
            Some(Ownership::Unknown) => Err(errors::not_read_yet().into()),
            _ if may_be_discovered && self.selector.needs_tags() => Err(errors::not_read_yet().into()),
            _ => Ok(may_be_discovered && self.selector.may_match(id)),
        }
    }

    /// A group that the selector names is among them even while it is not served.
    pub fn ids(self) -> BTreeSet<String> {
        match self.selector {
            GroupSelector::Ids(ids) => ids.clone(),
            _ => self.members().iter().map(|entry| entry.id().to_owned()).collect(),
        }
    }

    /// The age of the group that was read longest ago.
    pub fn data_age(self) -> Option<Duration> {
        let oldest = self.members().iter().filter_map(|entry| Some(entry.known()?.read.at)).min()?;
        Some(self.all.context.clock.since(oldest))
    }

    fn members(self) -> Vec<Arc<Entry>> {
        let mut members = self.all.catalog.registry.members();
        members.retain(|entry| self.ownership(entry) == Ownership::Own);
        members
    }

    fn member(self, id: &str) -> Option<Arc<Entry>> {
        self.all.catalog.registry.member(id).filter(|entry| self.ownership(entry) == Ownership::Own)
    }

    fn ownership(self, entry: &Entry) -> Ownership {
        self.all.selection.ownership(self.selector, entry)
    }
}

/// Asking the cloud again.
impl ScopedGroups<'_> {
    /// Fails if discovery does, or if no group that exists can be read.
    pub async fn refresh_all(self) -> Result<(), Error> {
        let reader = Reader::client(Lane::SHARED, Freshness::NO_CACHE);
        if !self.selector.is_limited() {
            return Ok(self.all.catalog.refresher.refresh_all(reader).await?);
        }
        let SelectedGroups { own, undecided } = self.all.selection.read_all(self.selector, reader).await?;
        self.all.catalog.saver.save_changed().await;
        if own.groups.iter().any(|(_, read)| read.is_ok()) {
            return Ok(());
        }
        let mut failures = own.groups.into_iter().filter_map(|(_, read)| read.err()).chain(undecided);
        failures.find(|error| error.kind != Kind::NotFound).map_or(Ok(()), |error| Err(error.into()))
    }

    pub async fn refresh_group(self, id: &str, priority: Priority) -> Result<GroupView, Error> {
        self.require_own(id, Reader { freshness: Freshness::NO_CACHE, priority }).await?;
        self.if_still_own(id, self.all.views.refresh(id, priority).await?)
    }

    /// Makes the next read ask the cloud. What is known stays, to stand in if the cloud then fails.
    ///
    /// Returns how many entries of each kind it reached.
    pub fn invalidate(self, kind: Option<CacheKind>, id: Option<&str>) -> Result<[(CacheKind, usize); 2], Error> {
        let NodeGroups { context, catalog, templates, owners, .. } = self.all;
        let entries = match id {
            Some(id) => Vec::from_iter(self.member(context.group_id(id)?)),
            None => self.members(),
        };
        let groups = entries.iter().map(|entry| usize::from(catalog.fetcher.invalidate(entry))).sum();
        if !matches!(kind, Some(CacheKind::Templates | CacheKind::TargetSizes)) {
            owners.invalidate();
            if id.is_none() {
                catalog.discovery.invalidate();
            }
        }
        let mut parts = 0;
        if matches!(kind, None | Some(CacheKind::Templates)) {
            if id.is_none() && !self.selector.is_limited() {
                parts += templates.invalidate_all_parts();
            }
            parts += entries.iter().map(|entry| templates.invalidate(entry)).sum::<usize>();
        }
        Ok([(CacheKind::NodeGroups, groups), (CacheKind::Templates, parts)])
    }
}

/// Changes. `author` is the caller whose selector this is.
impl ScopedGroups<'_> {
    /// Changes a group's size. It ends, and is recorded, even if the caller stops waiting.
    pub async fn write(self, author: Author, request: WriteRequest) -> Result<Operation, WriteError> {
        if let Err(refusal) = self.require_own(&request.group, Reader::WRITER).await {
            // A repeat gets its operation, even if the group has stopped being the caller's.
            let key = author.key.as_ref().filter(|_| !request.dry_run);
            if !self.all.context.idempotency.has_operation(key).await? {
                return Err(refusal.into());
            }
        }
        self.all.write(author, request).await
    }

    /// Also says whether the registration is new.
    pub async fn register(
        self,
        author: Author,
        id: &str,
        bounds: Bounds,
        priority: Priority,
    ) -> Result<(Registration, bool), Error> {
        self.all.registrations.register(author, id, bounds, priority).await
    }

    pub async fn unregister(self, author: Author, id: &str, priority: Priority) -> Result<(), Error> {
        self.all.registrations.unregister(author, id, priority).await
    }

    pub async fn set_resource_limits(self, author: Author, limits: ResourceLimits) -> Result<(), Error> {
        if self.selector.is_limited() {
            let detail = "resource limits bind every node group of the cloud, and this client is limited to some";
            return Err(Error::new(Code::Forbidden, detail));
        }
        self.all.resizer.limits().set(author, limits).await
    }
}
