//! Groups registered through the API. Neither registering nor unregistering changes the cloud.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fetch::in_order;
use super::slot::Membership;
use super::{NodeGroups, refusal};
use crate::cloud::{CallOptions, Kind};
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::model::node_group::Bounds;
use crate::model::operation::{Operation, OperationKind};
use crate::service::operations::Author;
use crate::text::quoted;

/// A group's registration, as it was given. The group shows the bounds that result.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Registration {
    #[schema(example = "workers")]
    pub id: String,
    #[schema(required, example = 1)]
    pub min_size: Option<u32>,
    #[schema(required, example = 50)]
    pub max_size: Option<u32>,
    /// Whether this request changed the registration.
    pub changed: bool,
}

impl Registration {
    pub fn bounds(&self) -> Bounds {
        Bounds { min: self.min_size, max: self.max_size }
    }
}

impl NodeGroups {
    pub fn registration(&self, id: &str) -> Result<Registration, Error> {
        let id = self.group_id(id)?;
        let bounds = self.membership(id).api.ok_or_else(|| self.not_registered(id))?;
        Ok(Registration { id: id.to_owned(), min_size: bounds.min, max_size: bounds.max, changed: false })
    }

    /// Also says whether the registration is new.
    pub async fn register(
        self: &Arc<Self>,
        author: Author,
        id: &str,
        bounds: Bounds,
        priority: Priority,
    ) -> Result<(Registration, bool), Error> {
        if bounds.min.zip(bounds.max).is_some_and(|(min, max)| min > max) {
            return Err(Error::invalid("`min_size` must not exceed `max_size`"));
        }
        let (this, id, key) = (self.clone(), self.group_id(id)?.to_owned(), author.key.clone());
        let write = async move {
            let (at, is_served) = (this.shared.clock.instant(), this.registry.member(&id).is_some());
            let mut first_read = None;
            if !is_served {
                this.registry.require_room()?;
                // A mistyped id is refused, but a cloud that is down does not stop a registration.
                let options = CallOptions { attempts: Some(1), ..priority.into() };
                let found = this.provider.read_groups(std::slice::from_ref(&id), options).await;
                match found.and_then(|mut found| found.remove(&id).unwrap_or_else(|| Err(refusal::absent()))) {
                    Err(error) if error.kind == Kind::NotFound => return Err(refusal::unread(&id, error)),
                    read => first_read = Some(read.map(in_order)),
                }
            }
            let administering = this.administering.lock().await;
            let before = this.membership(&id).api;
            author.precondition.check(before.as_ref())?;
            let changed = before != Some(bounds);
            if changed {
                let shown = |bound: Option<u32>| bound.map_or("the cloud's".to_owned(), |size| size.to_string());
                let summary = format!("register with minimum {} and maximum {}", shown(bounds.min), shown(bounds.max));
                let entry = this.entry(OperationKind::Register, &author, Some(&id), summary);
                this.shared.store.set_registration(Some(bounds), &entry).await?;
            }
            let slot = this.change_membership(&id, |membership| membership.api = Some(bounds));
            drop(administering);
            if let Some(read) = first_read {
                let _ = this.land(&slot, read, at);
                this.add_details(&slot, priority).await;
            }
            Ok((Registration { id, min_size: bounds.min, max_size: bounds.max, changed }, before.is_none()))
        };
        self.shared.idempotency.once(key, write).await
    }

    pub async fn unregister(self: &Arc<Self>, author: Author, id: &str) -> Result<(), Error> {
        let (this, id, key) = (self.clone(), self.group_id(id)?.to_owned(), author.key.clone());
        let write = async move {
            let _administering = this.administering.lock().await;
            let membership = this.membership(&id);
            if membership.api.is_none() {
                return Err(this.not_registered(&id));
            }
            let entry = this.entry(OperationKind::Unregister, &author, Some(&id), "unregister".to_owned());
            this.shared.store.set_registration(None, &entry).await?;
            if let Some(slot) =
                this.registry.member(&id).filter(|_| membership.settings.is_none() && !membership.discovered)
            {
                this.invalidate_template(&slot);
            }
            this.change_membership(&id, |membership| membership.api = None);
            this.save_changed().await;
            Ok(())
        };
        self.shared.idempotency.once(key, write).await
    }

    fn membership(&self, id: &str) -> Membership {
        self.registry.member(id).map(|slot| slot.state.lock().membership).unwrap_or_default()
    }

    fn not_registered(&self, id: &str) -> Error {
        let membership = self.membership(id);
        let advice = match (membership.settings, membership.discovered) {
            (Some(_), _) => "; it is in `node_groups` in the settings, so change it there",
            (None, true) => "; it matches `discover_tags`, so change its tags",
            (None, false) => "",
        };
        Error::new(Code::NotFound, format!("node group {} was not registered through the API{advice}", quoted(id)))
    }

    pub(super) fn entry(
        &self,
        kind: OperationKind,
        author: &Author,
        group: Option<&str>,
        summary: String,
    ) -> Operation {
        let (cloud, node_group) = (Some(self.settings.name.clone()), group.map(str::to_owned));
        Operation { cloud, node_group, ..self.operations.entry(kind, author, summary) }
    }
}
