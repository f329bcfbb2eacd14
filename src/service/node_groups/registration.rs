//! Groups registered through the API. Neither registering nor unregistering changes the cloud.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::catalog::{Catalog, Entry, Membership, Registered};
use super::context::CloudContext;
use super::errors;
use super::templates::Templates;
use super::views::Views;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::error::{Code, Error};
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::model::node_group::{Bounds, Group};
use crate::model::operation::OperationKind;
use crate::service::author::Author;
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

pub struct Registrations {
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    templates: Arc<Templates>,
    views: Arc<Views>,
    /// Keeps changes in the same order in memory as on disk.
    changing: Mutex<()>,
}

type FirstRead = Observed<Result<Arc<Group>, CloudError>>;

impl Registrations {
    pub fn new(
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        templates: &Arc<Templates>,
        views: &Arc<Views>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            templates: templates.clone(),
            views: views.clone(),
            changing: Mutex::default(),
        })
    }

    pub fn get(&self, id: &str) -> Result<Registration, Error> {
        let id = self.context.group_id(id)?;
        let membership = self.membership(id);
        match membership.api {
            Some(Registered::With(Bounds { min, max })) => {
                Ok(Registration { id: id.to_owned(), min_size: min, max_size: max, changed: false })
            }
            Some(Registered::Unreadable) => Err(errors::unreadable_registration(id)),
            None => Err(not_registered(id, membership)),
        }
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
        let id = self.context.group_id(id)?.to_owned();
        let key = author.key.clone();
        let this = self.clone();
        let write = async move {
            let first_read = this.read_if_new(&id, priority).await?;
            let (entry, before) = this.save(&author, &id, bounds).await?;
            if let Some(read) = first_read {
                let _ = this.catalog.registry.store_result(&entry, read.value, read.at);
                this.views.load_details(&entry, priority).await;
                this.catalog.saver.save_changed().await;
            }
            let changed = before != Some(Registered::With(bounds));
            let registration = Registration { id, min_size: bounds.min, max_size: bounds.max, changed };
            Ok((registration, before.is_none()))
        };
        self.context.idempotency.run_then_record(key, write).await
    }

    /// A mistyped id is refused, but a cloud that is down does not stop a registration.
    async fn read_if_new(&self, id: &str, priority: Priority) -> Result<Option<FirstRead>, Error> {
        if self.catalog.registry.member(id).is_some() {
            return Ok(None);
        }
        self.catalog.registry.require_room()?;
        let at = self.context.clock.moment();
        let options = CallOptions { attempts: Some(1), ..priority.into() };
        match self.catalog.fetcher.read_without_storing(id, options).await {
            Err(error) if error.kind == Kind::NotFound => Err(errors::read_failed(id, error)),
            result => Ok(Some(Observed { value: result, at })),
        }
    }

    /// Returns the group's entry, and the registration that it had before.
    async fn save(&self, author: &Author, id: &str, bounds: Bounds) -> Result<(Arc<Entry>, Option<Registered>), Error> {
        let _changing = self.changing.lock().await;
        let before = self.membership(id);
        author.precondition.check(before.api_bounds().as_ref())?;
        if before.api_bounds() != Some(bounds) {
            let shown = |bound: Option<u32>| bound.map_or("the cloud's".to_owned(), |size| size.to_string());
            let summary = format!("register with minimum {} and maximum {}", shown(bounds.min), shown(bounds.max));
            let operation = self.context.operation(OperationKind::Register, author, Some(id), summary);
            self.context.store.set_registration(Some(bounds), &operation).await?;
        }
        let register = |membership: &mut Membership| membership.api = Some(Registered::With(bounds));
        Ok((self.catalog.registry.edit_membership(id, register), before.api))
    }

    pub async fn unregister(self: &Arc<Self>, author: Author, id: &str) -> Result<(), Error> {
        let id = self.context.group_id(id)?.to_owned();
        let key = author.key.clone();
        let this = self.clone();
        self.context.idempotency.run_then_record(key, async move { this.delete(&author, &id).await }).await
    }

    async fn delete(&self, author: &Author, id: &str) -> Result<(), Error> {
        let _changing = self.changing.lock().await;
        let membership = self.membership(id);
        if membership.api.is_none() {
            return Err(not_registered(id, membership));
        }
        let operation = self.context.operation(OperationKind::Unregister, author, Some(id), "unregister".to_owned());
        self.context.store.set_registration(None, &operation).await?;
        let stays_a_member = Membership { api: None, ..membership }.is_member();
        if !stays_a_member && let Some(entry) = self.catalog.registry.member(id) {
            self.templates.invalidate(&entry);
        }
        self.catalog.registry.edit_membership(id, |membership| membership.api = None);
        self.catalog.saver.save_changed().await;
        Ok(())
    }

    fn membership(&self, id: &str) -> Membership {
        self.catalog.registry.entry(id).map(|entry| entry.membership()).unwrap_or_default()
    }
}

fn not_registered(id: &str, membership: Membership) -> Error {
    let advice = if membership.settings.is_some() {
        "; it is in `node_groups` in the settings, so change it there"
    } else if membership.discovered {
        "; it matches `discover_tags`, so change its tags"
    } else {
        ""
    };
    let detail = format!("node group {} was not registered through the API{advice}", quoted(id));
    Error::new(Code::NotFound, detail)
}
