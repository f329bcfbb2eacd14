//! Resource limits. Writes to different groups cannot together pass one: each counts what the others have reserved.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::NodeGroups;
use super::slot::{Slot, State};
use crate::budget::Priority;
use crate::cache::Freshness;
use crate::cloud::{CloudError, Kind};
use crate::model::node_group::{Footprint, Group, Machine, Plan, ResourceLimits};
use crate::model::operation::OperationKind;
use crate::service::operations::Author;
use crate::service::{Code, Error};
use crate::text::quoted;

const CONCURRENT_LOOKUPS: usize = 4;

/// Counts a write's target against the limits until it is dropped.
pub struct Reservation(Arc<Slot>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.state.lock().reserved = None;
    }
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
            let summary = format!("set the resource limits to {}", serde_json::json!(limits));
            let entry = this.entry(OperationKind::SetResourceLimits, &author, None, summary);
            this.shared.store.set_resource_limits(&limits, &entry).await?;
            *this.limits.lock() = limits;
            Ok(())
        };
        self.operations.once(key, write).await
    }

    /// Checks a plan against the limits and, unless it is a dry run, reserves its size in the same step.
    pub(super) async fn reserve(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        group: &Group,
        plan: &Plan,
        dry_run: bool,
    ) -> Result<Reservation, Error> {
        // While the cloud may be lagging, a growth may really start from the smaller of two sizes.
        let shown = slot.state.lock().known.as_ref().map_or(plan.from, |known| known.group.target_size);
        let from = if plan.to < plan.from { plan.from } else { plan.from.min(shown) };
        let growing = plan.to > from;
        let facing: Vec<_> = self.resource_limits().facing(growing).filter(|_| plan.to != from).collect();
        let machines = match facing.as_slice() {
            [] => None,
            names => Some(self.machines(names != ["nodes"], growing).await?),
        };
        let limits = self.limits.lock();
        if let Some(machines) = machines {
            let footprint = |id: &str, group: &Group, size: u32| match machines.as_ref().map(|all| all.get(id)) {
                Some(None) if size > 0 => Err(Error::new(Code::InProgress, "other groups are changing; try again")),
                machine => Ok(Footprint::of(size.div_ceil(group.unit()), machine.flatten())),
            };
            let mut others = Footprint::default();
            for other in self.registry.members().iter().filter(|other| other.id != slot.id) {
                let state = other.state.lock();
                if let Some(known) = &state.known {
                    others = others.plus(footprint(&other.id, &known.group, counted_size(&state, growing))?);
                }
            }
            let (before, after) = (footprint(&slot.id, group, from)?, footprint(&slot.id, group, plan.to)?);
            limits.check(others, before, after).map_err(|breach| {
                Error::new(Code::LimitExceeded, format!("{breach}; ask for less, or change the resource limits"))
            })?;
        }
        slot.state.lock().reserved = (!dry_run).then_some(plan.to);
        Ok(Reservation(slot.clone()))
    }

    /// Makes sure that every group is known and, if `sized`, returns what each one's nodes are.
    async fn machines(self: &Arc<Self>, sized: bool, growing: bool) -> Result<Option<HashMap<String, Machine>>, Error> {
        let (_, surveyed) = self.survey(Freshness::ANY, Priority::Write).await?;
        let mut groups = Vec::new();
        for (slot, read) in surveyed {
            // A group that is left out lowers the total, which is the safe side only for a minimum.
            match read {
                Err(error) if growing && error.kind != Kind::NotFound => return Err(uncounted(&slot.id, error)),
                _ => groups.extend(slot.state.lock().known.as_ref().map(|known| known.group.clone())),
            }
        }
        if !sized {
            return Ok(None);
        }
        let look_up = |group: Arc<Group>| async move {
            match self.machine(&group, Freshness::ANY, Priority::Write).await {
                Ok(served) => Ok(Some((group.id.clone(), served.value.1))),
                // An empty group adds nothing, whatever it would launch.
                Err(_) if group.target_size == 0 && !self.is_being_written(&group.id) => Ok(None),
                Err(error) => Err(uncounted(&group.id, error)),
            }
        };
        let found: Vec<_> =
            stream::iter(groups).map(look_up).buffer_unordered(CONCURRENT_LOOKUPS).try_collect().await?;
        Ok(Some(found.into_iter().flatten().collect()))
    }

    fn is_being_written(&self, id: &str) -> bool {
        self.registry.member(id).is_some_and(|slot| slot.turn.try_lock().is_err())
    }
}

/// Of all the sizes that a group may have or be about to have, the one that is worst for a write in this direction.
fn counted_size(state: &State, growing: bool) -> u32 {
    let known = state.known.iter().map(|known| known.group.target_size);
    let sizes = known.chain(state.reserved).chain(state.doubt().map(|(_, doubt)| doubt.step.to));
    if growing { sizes.max() } else { sizes.min() }.unwrap_or(0)
}

fn uncounted(group: &str, error: CloudError) -> Error {
    let error = Error::from(error);
    let detail = format!("the resource limits cannot be checked without node group {}: {error}", quoted(group));
    Error { detail, ..error }
}
