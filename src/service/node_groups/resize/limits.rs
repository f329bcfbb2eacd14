//! Resource limits. Writes to different groups cannot together pass one, because each counts the
//! sizes that the others have reserved.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::blocked_groups::BlockedGroups;
use super::group_writes::{GroupWrites, ReservedSize, WritesByGroup};
use crate::cloud::{CloudError, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::model::node_group::{Composition, Estimate, Footprint, Group, Plan, Resource, ResourceLimits, Step};
use crate::model::operation::OperationKind;
use crate::model::unreadable_row::UnreadableRow;
use crate::service::author::Author;
use crate::service::node_groups::catalog::{Catalog, Entry};
use crate::service::node_groups::context::CloudContext;
use crate::service::node_groups::templates::{TemplateNeed, Templates, without_sizes};
use crate::store::StoreError;
use crate::text::quoted;

const CONCURRENT_LOOKUPS: usize = 4;

pub struct Limits {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    templates: Arc<Templates>,
    groups: Arc<WritesByGroup>,
    blocked: Arc<BlockedGroups>,
    /// Also held while a write adds up all groups and reserves its size, as one step.
    current: Mutex<Result<ResourceLimits, UnreadableRow>>,
    /// Keeps changes in the same order in memory as on disk.
    changing: tokio::sync::Mutex<()>,
}

/// How groups are counted for the limits that could stop a write.
#[derive(Clone, Copy)]
struct CountOptions {
    estimate: Estimate,
    /// False when only the number of nodes is limited.
    needs_sizes: bool,
}

/// What each group's nodes are. Finding out may take lookups, so it is done before the lock.
struct Compositions {
    estimate: Estimate,
    others: HashMap<String, Composition>,
    /// The written group, with and without the nodes that the write removes.
    before: Composition,
    after: Composition,
}

impl Limits {
    pub async fn restore(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        templates: &Arc<Templates>,
        groups: &Arc<WritesByGroup>,
        blocked: &Arc<BlockedGroups>,
    ) -> Result<Arc<Self>, StoreError> {
        let cloud = &context.settings.name;
        let stored = context.store.resource_limits(cloud).await?;
        if let Err(row) = &stored {
            tracing::warn!(cloud, "{row}; no group is resized until the resource limits are set again");
        }
        Ok(Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            templates: templates.clone(),
            groups: groups.clone(),
            blocked: blocked.clone(),
            current: Mutex::new(stored),
            changing: Default::default(),
        }))
    }

    /// Fails while the stored limits cannot be read.
    pub fn get(&self) -> Result<ResourceLimits, Error> {
        self.current.lock().as_ref().copied().map_err(unreadable)
    }

    pub async fn set(self: &Arc<Self>, author: Author, limits: ResourceLimits) -> Result<(), Error> {
        limits.validate().map_err(Error::invalid)?;
        let key = author.key.clone();
        let this = self.clone();
        let write = async move {
            let _changing = this.changing.lock().await;
            author.precondition.check(this.get().ok().as_ref())?;
            let summary = format!("set the resource limits to {}", serde_json::json!(limits));
            let operation = this.context.operation(OperationKind::SetResourceLimits, &author, None, summary);
            this.context.store.set_resource_limits(&limits, &operation).await?;
            *this.current.lock() = Ok(limits);
            Ok(())
        };
        self.context.idempotency.run_then_record(key, write).await
    }

    /// Checks a plan against the limits and, except in a dry run, reserves its size atomically.
    pub async fn check_and_reserve(
        &self,
        group: &Arc<GroupWrites>,
        read: &Group,
        plan: &Plan,
        dry_run: bool,
    ) -> Result<Option<ReservedSize>, Error> {
        let compositions = match self.count_options(plan)? {
            Some(options) => Some(self.compositions(group.entry(), read, plan, options).await?),
            None => None,
        };
        let current = self.current.lock();
        if let Some(compositions) = compositions {
            let limits = current.as_ref().map_err(unreadable)?;
            self.check(limits, group.id(), plan, &compositions)?;
        }
        Ok((!dry_run).then(|| group.reserve(plan.to)))
    }

    /// `None` if no limit could stop this plan.
    fn count_options(&self, plan: &Plan) -> Result<Option<CountOptions>, Error> {
        if plan.to == plan.from {
            return Ok(None);
        }
        let limiting = self.get()?.limiting(plan.from, plan.to);
        if limiting.is_empty() {
            return Ok(None);
        }
        self.blocked.require_none()?;
        let estimate = if plan.to > plan.from { Estimate::Most } else { Estimate::Least };
        Ok(Some(CountOptions { estimate, needs_sizes: limiting != [Resource::Nodes] }))
    }

    fn check(&self, limits: &ResourceLimits, id: &str, plan: &Plan, compositions: &Compositions) -> Result<(), Error> {
        let footprint = |composition: &Composition, size: u32| {
            // A group may have appeared, or grown, since the compositions were found.
            let outdated = || Error::new(Code::InProgress, "other groups are changing; try again");
            composition.footprint(size, compositions.estimate).ok_or_else(outdated)
        };
        let unknown = Composition::default();
        let mut others = Footprint::default();
        for other in self.catalog.registry.members().iter().filter(|other| other.id() != id) {
            if let Some(size) = self.groups.size_to_count(other, compositions.estimate) {
                let composition = compositions.others.get(other.id()).unwrap_or(&unknown);
                others = others.plus(footprint(composition, size)?);
            }
        }
        let before = footprint(&compositions.before, plan.from)?;
        let after = footprint(&compositions.after, plan.to)?;
        limits.check(others, before, after).map_err(|breach| {
            Error::new(Code::LimitExceeded, format!("{breach}; ask for less, or change the resource limits"))
        })
    }

    /// Makes sure that every group has been read, and finds out what each one's nodes are.
    async fn compositions(
        &self,
        written: &Entry,
        read: &Group,
        plan: &Plan,
        options: CountOptions,
    ) -> Result<Compositions, Error> {
        let mut entries = Vec::new();
        for (entry, result) in self.catalog.serving.read_all_groups(Reader::WRITER).await?.groups {
            // A group that is left out lowers the total, which is the safe side only for a minimum.
            if let Err(error) = result
                && options.estimate == Estimate::Most
                && error.kind != Kind::NotFound
            {
                return Err(uncounted(entry.id(), error));
            }
            if entry.id() != written.id() {
                entries.push(entry);
            }
        }
        let lookups = stream::iter(entries).map(|entry| async move { self.other_composition(&entry, options).await });
        let others: Vec<_> = lookups.buffer_unordered(CONCURRENT_LOOKUPS).try_collect().await?;
        let others = others.into_iter().flatten().collect();

        // Unlike the read, the entry shows the nodes that earlier writes removed as leaving.
        let mut group = written.group().as_deref().unwrap_or(read).clone();
        let before = self.composition(&group, options, TemplateNeed::Fresh).await?;
        let removed: HashSet<String> = plan.steps.iter().flat_map(Step::node_ids).collect();
        group.nodes.retain(|node| node.id.as_ref().is_none_or(|id| !removed.contains(id)));
        let after = self.composition(&group, options, TemplateNeed::Any).await?;
        Ok(Compositions { estimate: options.estimate, others, before, after })
    }

    async fn other_composition(
        &self,
        entry: &Entry,
        options: CountOptions,
    ) -> Result<Option<(String, Composition)>, Error> {
        let Some(size) = self.groups.size_to_count(entry, options.estimate) else { return Ok(None) };
        let Some(group) = entry.group() else { return Ok(None) };
        // A launch template can only take CPUs off a member's type, so a maximum needs none.
        let members_suffice = options.estimate == Estimate::Most
            && size <= group.delivered()
            && group.nodes.iter().all(|node| node.instance_type.is_some());
        let may_grow = self.groups.get(entry.id()).is_some_and(|writes| writes.is_turn_taken());
        let can_skip_template = !may_grow && (size == 0 || members_suffice);
        let need = if can_skip_template { TemplateNeed::Optional } else { TemplateNeed::Any };
        match self.composition(&group, options, need).await {
            Ok(composition) => Ok(Some((entry.id().to_owned(), composition))),
            // An empty group adds nothing, whatever it would launch.
            Err(_) if size == 0 => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn composition(
        &self,
        group: &Group,
        options: CountOptions,
        need: TemplateNeed,
    ) -> Result<Composition, Error> {
        if !options.needs_sizes
            && let Some(composition) = without_sizes(group)
        {
            return Ok(composition);
        }
        let composition = self.templates.composition(group, need, options.estimate).await;
        composition.map_err(|error| uncounted(&group.id, error))
    }
}

fn unreadable(row: &UnreadableRow) -> Error {
    let detail = format!("{row}, so no group is resized; set the resource limits again");
    Error::new(Code::StorageUnavailable, detail)
}

fn uncounted(group: &str, error: CloudError) -> Error {
    let error = Error::from(error);
    let detail = format!("the resource limits cannot be checked without node group {}: {error}", quoted(group));
    Error { detail, ..error }
}
