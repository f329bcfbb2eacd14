//! Groups registered through the API. Neither registering nor unregistering changes the cloud.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::catalog::{Catalog, Entry, Membership, Registered};
use super::context::CloudContext;
use super::errors;
use super::selection::Selection;
use super::templates::Templates;
use super::views::Views;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Freshness, Observed};
use crate::model::node_group::{Bounds, Group, GroupSelector};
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
    selection: Arc<Selection>,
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
        selection: &Arc<Selection>,
        views: &Arc<Views>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalog: catalog.clone(),
            templates: templates.clone(),
            selection: selection.clone(),
            views: views.clone(),
            changing: Mutex::default(),
        })
    }

    pub async fn get(&self, selector: &GroupSelector, id: &str, priority: Priority) -> Result<Registration, Error> {
        let id = self.context.group_id(id)?;
        self.require_own(selector, id, priority).await?;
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
            let first_read = this.read_if_new(&author.groups, &id, priority).await?;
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

    /// A mistyped id is refused, and so is a group that `selector` does not pick. A cloud that is down
    /// stops a registration only if the group's tags are needed.
    async fn read_if_new(
        &self,
        selector: &GroupSelector,
        id: &str,
        priority: Priority,
    ) -> Result<Option<FirstRead>, Error> {
        if !selector.may_match(id) {
            return Err(not_own(id));
        }
        if let Some(entry) = self.catalog.registry.member(id) {
            return if self.is_own(selector, &entry, priority).await? { Ok(None) } else { Err(not_own(id)) };
        }
        self.catalog.registry.require_room()?;
        let at = self.context.clock.moment();
        let options = CallOptions { attempts: Some(1), ..priority.into() };
        match self.catalog.fetcher.read_without_storing(id, options).await {
            Ok(group) if !selector.matches(id, Some(&group)) => Err(not_own(id)),
            Err(error) if error.kind == Kind::NotFound && selector.needs_tags() => Err(not_own(id)),
            Err(error) if error.kind == Kind::NotFound => Err(errors::read_failed(id, error)),
            Err(error) if selector.needs_tags() => Err(errors::tags_unknown(error).into()),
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

    pub async fn unregister(self: &Arc<Self>, author: Author, id: &str, priority: Priority) -> Result<(), Error> {
        let id = self.context.group_id(id)?.to_owned();
        let key = author.key.clone();
        let this = self.clone();
        let write = async move {
            this.require_own(&author.groups, &id, priority).await?;
            this.delete(&author, &id).await
        };
        self.context.idempotency.run_then_record(key, write).await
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

    /// Fails for another's group just as for one that is not served.
    async fn require_own(&self, selector: &GroupSelector, id: &str, priority: Priority) -> Result<(), Error> {
        match self.catalog.registry.member(id) {
            Some(entry) if self.is_own(selector, &entry, priority).await? => Ok(()),
            _ => Err(not_registered(id, Membership::default())),
        }
    }

    async fn is_own(&self, selector: &GroupSelector, entry: &Arc<Entry>, priority: Priority) -> Result<bool, Error> {
        Ok(self.selection.is_own(selector, entry, Reader { freshness: Freshness::ANY, priority }).await?)
    }

    fn membership(&self, id: &str) -> Membership {
        self.catalog.registry.entry(id).map(|entry| entry.membership()).unwrap_or_default()
    }
}

/// The same whether the group is another's, nobody's, or missing.
fn not_own(id: &str) -> Error {
    let advice = "check its id, and that it has this client's `tags` or is in its `node_groups`";
    Error::new(Code::NotFound, format!("node group {} was not found; {advice}", quoted(id)))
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
