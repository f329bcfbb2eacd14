//! What a read of a group proves about a call whose reply was lost.

use chrono::{DateTime, TimeDelta, Utc};

use super::step::size_after;
use super::{Group, NodeRemoval, RecentWrites, Step};

/// A group that seems to be missing may only be hidden by a permission that someone will put back.
const MISSING_GROUP_TIMEOUT: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The read may be too old to show the call.
    Undecided,
    /// This much of the call took effect, and the rest did not.
    Applied(Step),
    NotApplied,
    /// Someone else has changed or deleted the group since, or a decrement may have come late, which
    /// hides what happened.
    Unknowable,
}

impl Verdict {
    /// Judges `step` by a read that began `at`, and found `group` or none. A read that began by
    /// `visible_by` may lag, so it can prove only that the step was applied.
    pub fn of(
        step: &Step,
        visible_by: DateTime<Utc>,
        group: Option<&Group>,
        at: DateTime<Utc>,
        recent: &RecentWrites,
    ) -> Self {
        let is_final = at > visible_by;
        match group {
            Some(group) if step.is_resize() => judge_resize(step, group, recent, at, is_final),
            Some(group) => judge_removal(step, group, is_final),
            None if at > visible_by + MISSING_GROUP_TIMEOUT => Self::Unknowable,
            None => Self::Undecided,
        }
    }
}

fn judge_resize(step: &Step, group: &Group, recent: &RecentWrites, at: DateTime<Utc>, is_final: bool) -> Verdict {
    let size = group.target_size;
    // Decrements of earlier removals may have taken effect since, on the old size or on the new.
    let decremented = step.pending_decrement.saturating_sub(recent.still_leaving(group));
    let follows_from = |start: u32| (start.saturating_sub(decremented)..=start).contains(&size);
    let fits_applied = follows_from(step.to);
    let fits_not_applied = follows_from(step.from) || follows_from(step.read_size);
    match (fits_applied, fits_not_applied) {
        // A size that the group had before proves nothing while reads may lag.
        (true, false) if is_final || !recent.could_be_old(size, at) => Verdict::Applied(step.clone()),
        _ if !is_final => Verdict::Undecided,
        (true, true) if decremented == 0 => Verdict::Applied(step.clone()),
        (false, true) => Verdict::NotApplied,
        _ => Verdict::Unknowable,
    }
}

fn judge_removal(step: &Step, group: &Group, is_final: bool) -> Verdict {
    let has_left = |id: &str| group.node(id).is_none_or(|node| node.is_removed(step.stops));
    let mut nodes: Vec<NodeRemoval> = step.nodes.iter().filter(|node| has_left(&node.id)).cloned().collect();
    if nodes.len() < step.nodes.len() && !is_final {
        return Verdict::Undecided;
    }
    if nodes.is_empty() {
        return Verdict::NotApplied;
    }
    // A read that no longer lists a node shows its decrement too. If the size has not fallen by
    // that much, the node left for some other reason.
    let mut fallen = step.from.saturating_sub(group.target_size);
    for node in nodes.iter_mut().filter(|node| group.node(&node.id).is_none()) {
        if node.decrement > fallen {
            node.decrement = 0;
        }
        fallen -= node.decrement;
    }
    Verdict::Applied(Step { to: size_after(step.from, &nodes), nodes, ..step.clone() })
}
