//! Resource limits. Writes to different groups cannot together pass one: each counts what the others have reserved.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::NodeGroups;
use super::composition::{TemplateNeed, without_sizes};
use super::slot::{Slot, State};
use crate::cloud::{CloudError, Kind};
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::flow::cache::Freshness;
use crate::model::node_group::{Composition, Estimate, Footprint, Group, Plan, ResourceLimits, Step};
use crate::model::operation::OperationKind;
use crate::service::operations::Author;
use crate::text::quoted;

const CONCURRENT_LOOKUPS: usize = 4;

/// Counts a write's target against the limits until it is dropped.
pub struct Reservation(Arc<Slot>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.state.lock().reserved = None;
    }
}

/// What the limits that face a write need of each group.
#[derive(Clone, Copy)]
struct Count {
    estimate: Estimate,
    /// False when only nodes are limited.
    sized: bool,
}

struct Counted {
    estimate: Estimate,
    others: HashMap<String, Composition>,
    /// The written group, with and without the nodes that the write removes.
    before: Composition,
    after: Composition,
}

impl NodeGroups {
    pub fn resource_limits(&self) -> ResourceLimits {
        *self.limits.lock()
    }

    pub async fn set_resource_limits(self: &Arc<Self>, author: Author, limits: ResourceLimits) -> Result<(), Error> {
        limits.validate().map_err(Error::invalid)?;
        let (this, key) = (self.clone(), author.key.clone());
        let write = async move {
            let _administering = this.administering.lock().await;
            author.precondition.check(Some(&this.resource_limits()))?;
            let summary = format!("set the resource limits to {}", serde_json::json!(limits));
            let entry = this.entry(OperationKind::SetResourceLimits, &author, None, summary);
            this.shared.store.set_resource_limits(&limits, &entry).await?;
            *this.limits.lock() = limits;
            Ok(())
        };
        self.shared.idempotency.once(key, write).await
    }

    /// Checks a plan against the limits and, unless it is a dry run, reserves its size in the same step.
    pub(super) async fn reserve(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        group: &Group,
        plan: &Plan,
        dry_run: bool,
    ) -> Result<Reservation, Error> {
        let growing = plan.to > plan.from;
        let facing: Vec<_> = self.resource_limits().facing(growing).filter(|_| plan.to != plan.from).collect();
        let counted = if facing.is_empty() {
            None
        } else {
            let count =
                Count { estimate: if growing { Estimate::Most } else { Estimate::Least }, sized: facing != ["nodes"] };
            Some(self.count_groups(slot, group, plan, count).await?)
        };
        let limits = self.limits.lock();
        if let Some(counted) = counted {
            let footprint = |composition: Option<&Composition>, size: u32| {
                let footprint = composition.unwrap_or(&Composition::default()).footprint(size, counted.estimate);
                footprint.ok_or_else(|| Error::new(Code::InProgress, "other groups are changing; try again"))
            };
            let mut others = Footprint::default();
            for other in self.registry.members().iter().filter(|other| other.id != slot.id) {
                let state = other.state.lock();
                if state.known.is_some() {
                    let size = counted_size(&state, counted.estimate);
                    others = others.plus(footprint(counted.others.get(&other.id), size)?);
                }
            }
            let before = footprint(Some(&counted.before), plan.from)?;
            let after = footprint(Some(&counted.after), plan.to)?;
            limits.check(others, before, after).map_err(|breach| {
                Error::new(Code::LimitExceeded, format!("{breach}; ask for less, or change the resource limits"))
            })?;
        }
        slot.state.lock().reserved = (!dry_run).then_some(plan.to);
        Ok(Reservation(slot.clone()))
    }

    /// Makes sure that every group is known, and finds out what each one's nodes are.
    async fn count_groups(
        self: &Arc<Self>,
        written: &Slot,
        read: &Group,
        plan: &Plan,
        count: Count,
    ) -> Result<Counted, Error> {
        let (_, surveyed) = self.survey(Freshness::ANY, Priority::Write).await?;
        let mut slots = Vec::new();
        for (slot, read) in surveyed {
            // A group that is left out lowers the total, which is the safe side only for a minimum.
            match read {
                Err(error) if count.estimate == Estimate::Most && error.kind != Kind::NotFound => {
                    return Err(uncounted(&slot.id, error));
                }
                _ if slot.id == written.id => {}
                _ => slots.push(slot),
            }
        }
        let counting = stream::iter(slots).map(|slot| async move { self.count_other(&slot, count).await });
        let others: Vec<_> = counting.buffer_unordered(CONCURRENT_LOOKUPS).try_collect().await?;

        // Unlike the read, the slot shows the nodes that earlier writes removed as leaving.
        let mut group = written.state.lock().known.as_ref().map_or(read, |known| &known.group).clone();
        let before = self.count_group(&group, count, TemplateNeed::Fresh).await?;
        let leaving: HashSet<String> = plan.steps.iter().flat_map(Step::node_ids).collect();
        group.nodes.retain(|node| node.id.as_ref().is_none_or(|id| !leaving.contains(id)));
        let after = self.count_group(&group, count, TemplateNeed::Any).await?;
        Ok(Counted { estimate: count.estimate, others: others.into_iter().flatten().collect(), before, after })
    }

    async fn count_other(&self, slot: &Slot, count: Count) -> Result<Option<(String, Composition)>, Error> {
        let (group, size) = {
            let state = slot.state.lock();
            let Some(known) = &state.known else { return Ok(None) };
            (known.group.clone(), counted_size(&state, count.estimate))
        };
        // A launch template can only take CPUs off a member's type, so a maximum is safe without it.
        let members_suffice = count.estimate == Estimate::Most
            && size <= group.delivered()
            && group.nodes.iter().all(|node| node.instance_type.is_some());
        let is_being_written = slot.turn.try_lock().is_err();
        let need = if !is_being_written && (size == 0 || members_suffice) {
            TemplateNeed::Optional
        } else {
            TemplateNeed::Any
        };
        match self.count_group(&group, count, need).await {
            Ok(composition) => Ok(Some((slot.id.clone(), composition))),
            // An empty group adds nothing, whatever it would launch.
            Err(_) if size == 0 => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn count_group(&self, group: &Group, count: Count, need: TemplateNeed) -> Result<Composition, Error> {
        if !count.sized
            && let Some(composition) = without_sizes(group)
        {
            return Ok(composition);
        }
        self.composition(group, need, count.estimate).await.map_err(|error| uncounted(&group.id, error))
    }
}

/// Of all the sizes that a group may have or be about to have, the one that is worst for this estimate.
fn counted_size(state: &State, estimate: Estimate) -> u32 {
    let known = state.known.iter().map(|known| known.group.target_size);
    let sizes = known.chain(state.reserved).chain(state.doubt().map(|(_, doubt)| doubt.step.to));
    if estimate == Estimate::Most { sizes.max() } else { sizes.min() }.unwrap_or(0)
}

fn uncounted(group: &str, error: CloudError) -> Error {
    let error = Error::from(error);
    let detail = format!("the resource limits cannot be checked without node group {}: {error}", quoted(group));
    Error { detail, ..error }
}
