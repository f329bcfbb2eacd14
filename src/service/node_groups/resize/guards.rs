//! What an admin can change to stop a write. It is checked before the read, and again just before
//! each call.

use super::WriteScope;
use crate::error::{Code, Error};
use crate::model::node_group::{Bounds, ResourceLimits};
use crate::service::author::CallerDeadline;
use crate::service::node_groups::catalog::Registered;
use crate::service::node_groups::errors;

/// The bounds and limits that a plan was checked against.
#[derive(Clone, Copy, PartialEq)]
pub struct Guards {
    bounds: Bounds,
    /// Absent while the stored limits cannot be read.
    limits: Option<ResourceLimits>,
}

impl Guards {
    pub fn current(scope: WriteScope) -> Self {
        Self { bounds: scope.group.entry().membership().bounds(None), limits: scope.resizer.limits.get().ok() }
    }

    /// Whether a call that was checked against these may still be sent.
    pub fn still_allow(self, scope: WriteScope) -> bool {
        require_permission(scope).is_ok() && Self::current(scope) == self
    }
}

/// Whether the group takes writes at all, and this one is still wanted.
pub fn require_permission(scope: WriteScope) -> Result<(), Error> {
    let context = &scope.resizer.context;
    let cloud = &context.settings.name;
    let id = scope.group.id();
    if !context.settings.allow_writes {
        let detail = format!("this cloud is read-only; set `allow_writes = true` under [clouds.{cloud}]");
        return Err(Error::new(Code::WritesDisabled, detail));
    }
    let membership = scope.group.entry().membership();
    if !membership.is_member() {
        return Err(errors::unregistered(id));
    }
    context.freezes.require_unfrozen(cloud, id)?;
    if membership.api == Some(Registered::Unreadable) {
        return Err(errors::unreadable_registration(id));
    }
    scope.resizer.blocked.require_none_on(id)?;
    if scope.author.deadline.as_ref().is_some_and(CallerDeadline::has_passed) {
        return Err(Error::new(Code::Timeout, "the caller gave up before the call could be sent"));
    }
    Ok(())
}
