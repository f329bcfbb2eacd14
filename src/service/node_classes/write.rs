//! Creates, replaces and deletes classes. Each change is on disk before it is in memory.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::MutexGuard;

use super::registry::Entry;
use super::selector::Selector;
use super::{ClassView, NodeClasses};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::model::audit::{Origin, StateChange, Topic};
use crate::model::image::{ClassName, ClassSpec, Finding, ImageChange, NodeClass};
use crate::model::operation::Precondition;

const MAX_CLASSES_PER_CLIENT: usize = 5000;
const MAX_SPEC_BYTES: usize = 32 * 1024;
/// How long a write waits so that its answer can hold the first status.
const FIRST_STATUS_TIMEOUT: Duration = Duration::from_secs(1);

impl NodeClasses {
    /// Also says whether the class is new. Run it to its end, as a tracked task.
    pub async fn put(
        &self,
        client: &str,
        name: ClassName,
        spec: ClassSpec,
        precondition: &Precondition,
    ) -> Result<(ClassView, bool), Error> {
        let selectors = selectors_of(&spec)?;
        let turn = self.take_turn(client).await?;
        let earlier = self.registry.lock().get(&name).cloned();
        let class = self.plan(client, &name, spec, earlier.as_ref(), precondition)?;
        match &earlier {
            Some(earlier) if earlier.class.generation == class.generation => {}
            Some(earlier) => {
                let summary = format!("change {}", earlier.class.spec.differences(&class.spec).join(", "));
                let audited = self.audit_entry(client, &name, "replace", summary);
                self.store_class(class, selectors, &earlier.selectors, audited).await?;
            }
            None => {
                let audited = self.audit_entry(client, &name, "create", "create the node class".to_owned());
                self.store_class(class, selectors, &[], audited).await?;
            }
        }
        let view = self.peek(&name)?;
        drop(turn);
        Ok((self.await_first_status(view).await, earlier.is_none()))
    }

    /// The class as [`Self::put`] and a reconcile would leave it. It stores nothing, and reads through the caches.
    pub async fn dry_run(
        &self,
        client: &str,
        name: &ClassName,
        spec: ClassSpec,
        precondition: &Precondition,
        reader: Reader,
    ) -> Result<ClassView, Error> {
        let selectors = selectors_of(&spec)?;
        let earlier = self.registry.lock().get(name).cloned();
        let mut class = self.plan(client, name, spec, earlier.as_ref(), precondition)?;
        let outcomes = try_join_all(selectors.iter().map(|selector| self.preview(selector, reader))).await?;
        let now = self.shared.clock.now();
        class.forget_findings(now);
        for (selector, outcome) in selectors.iter().zip(outcomes) {
            outcome.apply(selector, &mut class.status, now);
        }
        class.status.update(now);
        Ok(self.view(&Entry::new(class, selectors), &self.registry.lock()))
    }

    /// Run it to its end, as a tracked task.
    pub async fn delete(&self, client: &str, name: &ClassName) -> Result<(), Error> {
        let _turn = self.take_turn(client).await?;
        self.peek(name)?;
        let audited = self.audit_entry(client, name, "delete", "delete the node class".to_owned());
        self.shared.store.delete_node_class(&self.settings.name, name, audited).await?;
        self.registry.lock().remove(name);
        Ok(())
    }

    fn audit_entry(&self, client: &str, name: &ClassName, action: &'static str, summary: String) -> StateChange {
        let origin = Origin { client, cloud: &self.settings.name, at: self.shared.clock.now() };
        origin.change(Topic::NodeClasses, action, Some(name.as_str()), summary)
    }

    /// Clients take turns, so one client's flood of writes delays another's by one write at most.
    async fn take_turn(&self, client: &str) -> Result<MutexGuard<'_, ()>, Error> {
        let full = "too many node class writes of this client are waiting; slow down and try again";
        let _queued = self.queued_writes.try_acquire(client).ok_or_else(|| Error::new(Code::Overloaded, full))?;
        Ok(self.waiting_for_turn.run(client, self.write_turn.lock()).await)
    }

    /// The class with the new terms, if the write is allowed. Its status is still the earlier one.
    fn plan(
        &self,
        client: &str,
        name: &ClassName,
        spec: ClassSpec,
        earlier: Option<&Entry>,
        precondition: &Precondition,
    ) -> Result<NodeClass, Error> {
        precondition.check(earlier.map(|earlier| &earlier.class.spec))?;
        let now = self.shared.clock.now();
        match earlier {
            Some(earlier) if earlier.class.spec == spec => Ok(NodeClass::clone(&earlier.class)),
            Some(earlier) => Ok(earlier.class.revised(spec, now)),
            None => self.require_room(client).map(|()| NodeClass::new(name.clone(), spec, client, now)),
        }
    }

    fn require_room(&self, client: &str) -> Result<(), Error> {
        let owned = self.registry.lock().entries().filter(|entry| entry.class.created_by == client).count();
        if owned < MAX_CLASSES_PER_CLIENT {
            return Ok(());
        }
        let detail = format!("a client may create {MAX_CLASSES_PER_CLIENT} node classes of a cloud; delete one first");
        Err(Error::new(Code::LimitExceeded, detail))
    }

    /// The caller holds the turn.
    async fn store_class(
        &self,
        mut class: NodeClass,
        selectors: Vec<Arc<Selector>>,
        earlier_selectors: &[Arc<Selector>],
        audited: StateChange,
    ) -> Result<(), Error> {
        let new_selectors = selectors.iter().filter(|selector| !earlier_selectors.contains(selector));
        let image_change = self.reset_status(&mut class, new_selectors);
        let entry = Entry::new(class, selectors);
        self.shared.store.put_node_classes(&self.settings.name, std::slice::from_ref(&entry.class), &[audited]).await?;
        if let Some(change) = image_change {
            self.log_image_change(&entry.class.name, &change);
        }
        self.registry.lock().insert(entry);
        self.rescheduled.notify_one();
        Ok(())
    }

    /// Drops what other terms found, since it would be a false answer for the new ones. Where
    /// another class has the same terms, its recent outcome fills the gap. Returns the history's
    /// new entry.
    fn reset_status<'a>(
        &self,
        class: &mut NodeClass,
        new_selectors: impl Iterator<Item = &'a Arc<Selector>>,
    ) -> Option<ImageChange> {
        let NodeClass { spec, status, updated_at, .. } = class;
        if spec.capacity_reservation_selector_terms.is_empty() {
            status.reservations = Finding::of(Vec::new());
        }
        let registry = self.registry.lock();
        for selector in new_selectors {
            selector.reset(status);
            if let Some(outcome) = registry.watches().recent_outcome(selector) {
                outcome.apply(selector, status, *updated_at);
            }
        }
        status.update(*updated_at).cloned()
    }

    /// The class as it is once it has been reconciled, or after a short wait.
    async fn await_first_status(&self, mut view: ClassView) -> ClassView {
        let name = view.class.name.clone();
        let first_status = async {
            loop {
                // Created before the look, so that a reconcile in between is not missed.
                let reconciled = self.reconciled.notified();
                let Ok(latest) = self.peek(&name) else { return };
                view = latest;
                let status = &view.class.status;
                if !status.images.is_pending() && !status.reservations.is_pending() {
                    return;
                }
                reconciled.await;
            }
        };
        let _ = tokio::time::timeout(FIRST_STATUS_TIMEOUT, first_status).await;
        view
    }
}

fn selectors_of(spec: &ClassSpec) -> Result<Vec<Arc<Selector>>, Error> {
    let selectors = Selector::all_of(spec).map_err(Error::invalid)?;
    if serde_json::to_vec(spec).map_err(Error::internal)?.len() > MAX_SPEC_BYTES {
        return Err(Error::new(Code::TooLarge, "a node class's terms may take 32 KiB; use fewer or shorter ones"));
    }
    Ok(selectors)
}
