//! Node classes of one cloud: stored terms whose images and reservations are kept resolved in the background.

mod reconcile;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use self::watch::{Selector, WHEN_READY, Watches};
use super::images::Images;
use super::reservations::Reservations;
use super::{Code, Error, Shared};
use crate::budget::Priority;
use crate::cache::{Freshness, Provenance, Source};
use crate::cloud::Connection;
use crate::config::CloudSettings;
use crate::model::image::{ClassName, ClassSpec, ClassStatus, Finding, NodeClass};
use crate::model::reservation::Standing;

const MAX_CLASSES: usize = 5000;
const MAX_SPEC_BYTES: usize = 32 * 1024;
const MAX_WAITING_WRITES: usize = 1024;
/// How long a write waits so that its answer can hold the first status.
const FIRST_STATUS_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct ClassView {
    pub class: Arc<NodeClass>,
    /// The selected reservations that are still active, with their present counts.
    pub reservations: Vec<Standing>,
    pub next_reconcile_at: DateTime<Utc>,
    /// Of the images. `None` until they have been read.
    pub provenance: Option<Provenance>,
}

pub struct NodeClasses {
    shared: Shared,
    settings: Arc<CloudSettings>,
    images: Arc<Images>,
    reservations: Arc<Reservations>,
    state: Mutex<State>,
    /// Held over each change of a class in both memory and the database, so that they change in the same order.
    turn: tokio::sync::Mutex<()>,
    waiting_writes: Semaphore,
    rescheduled: Notify,
    landed: Notify,
}

struct State {
    classes: BTreeMap<ClassName, Entry>,
    watches: Watches,
}

#[derive(Clone)]
struct Entry {
    class: Arc<NodeClass>,
    selectors: Vec<Arc<Selector>>,
}

impl NodeClasses {
    pub async fn start(
        shared: &Shared,
        connection: &Connection,
        images: &Arc<Images>,
        reservations: &Arc<Reservations>,
    ) -> Result<Arc<Self>, String> {
        let settings = connection.settings.clone();
        let mut state = State { classes: BTreeMap::new(), watches: Watches::new(shared.clock.clone()) };
        let stored = shared.store.node_classes(&settings.name).await;
        for class in stored.map_err(|cause| format!("the node classes cannot be read: {cause}"))? {
            let selectors =
                Selector::all_of(&class.spec).map_err(|cause| format!("node class {}: {cause}", class.name))?;
            state.insert(Entry { class: Arc::new(class), selectors });
        }
        let this = Arc::new(Self {
            shared: shared.clone(),
            settings,
            images: images.clone(),
            reservations: reservations.clone(),
            state: Mutex::new(state),
            turn: tokio::sync::Mutex::default(),
            waiting_writes: Semaphore::new(MAX_WAITING_WRITES),
            rescheduled: Notify::new(),
            landed: Notify::new(),
        });
        let (name, reconciling) = (format!("{}/node-classes", this.settings.name), this.clone());
        shared.tasks.supervise(name, move || reconciling.clone().keep_reconciled());
        Ok(this)
    }

    /// By name. Never calls the cloud.
    pub fn known(&self) -> Vec<ClassView> {
        let state = self.state.lock();
        state.classes.values().map(|entry| self.view(entry, &state.watches)).collect()
    }

    /// Never calls the cloud.
    pub fn peek(&self, name: &ClassName) -> Result<ClassView, Error> {
        let state = self.state.lock();
        let missing = || Error::new(Code::NotFound, format!("there is no node class {name}; PUT creates one"));
        Ok(self.view(state.classes.get(name).ok_or_else(missing)?, &state.watches))
    }

    /// Calls the cloud only if `freshness` bounds the age.
    pub async fn list(&self, freshness: Freshness, priority: Priority) -> Result<Vec<ClassView>, Error> {
        self.freshen(None, freshness, priority).await?;
        Ok(self.known())
    }

    /// Calls the cloud only if `freshness` bounds the age.
    pub async fn get(&self, name: &ClassName, freshness: Freshness, priority: Priority) -> Result<ClassView, Error> {
        self.freshen(Some(name), freshness, priority).await?;
        self.peek(name)
    }

    /// Also says whether the class is new. Run it to its end, as a tracked task.
    pub async fn put(&self, name: ClassName, spec: ClassSpec) -> Result<(ClassView, bool), Error> {
        let selectors = Selector::all_of(&spec).map_err(Error::invalid)?;
        if serde_json::to_vec(&spec).map_err(Error::internal)?.len() > MAX_SPEC_BYTES {
            return Err(Error::new(Code::TooLarge, "a node class's terms may take 32 KiB; use fewer or shorter ones"));
        }
        let _place = self.admit_write()?;
        let turn = self.turn.lock().await;
        let earlier = self.state.lock().classes.get(&name).cloned();
        if earlier.as_ref().is_none_or(|earlier| earlier.class.spec != spec) {
            let (entry, discovered) = self.revise(&name, spec, selectors, earlier.as_ref())?;
            self.shared.store.put_node_classes(&self.settings.name, std::slice::from_ref(&entry.class)).await?;
            if let Some(change) = entry.class.status.history.first().filter(|_| discovered) {
                self.log_discovery(&name, change);
            }
            self.state.lock().insert(entry);
            self.rescheduled.notify_one();
        }
        let mut view = self.peek(&name)?;
        drop(turn);

        let first_status = async {
            loop {
                let landed = self.landed.notified();
                let Ok(latest) = self.peek(&name) else { break };
                view = latest;
                if !(view.class.status.images.is_pending() || view.class.status.reservations.is_pending()) {
                    break;
                }
                landed.await;
            }
        };
        let _ = tokio::time::timeout(FIRST_STATUS_PATIENCE, first_status).await;
        Ok((view, earlier.is_none()))
    }

    /// Run it to its end, as a tracked task.
    pub async fn delete(&self, name: &ClassName) -> Result<(), Error> {
        let _place = self.admit_write()?;
        let _turn = self.turn.lock().await;
        self.peek(name)?;
        self.shared.store.delete_node_class(&self.settings.name, name).await?;
        let State { classes, watches } = &mut *self.state.lock();
        classes
            .remove(name)
            .iter()
            .flat_map(|entry| &entry.selectors)
            .for_each(|selector| watches.leave(selector, name));
        Ok(())
    }

    pub fn reconcile_all_soon(&self) {
        self.state.lock().watches.hurry_all();
        self.rescheduled.notify_one();
    }

    fn admit_write(&self) -> Result<SemaphorePermit<'_>, Error> {
        let full = |_| Error::new(Code::Overloaded, "too many node class writes are waiting; slow down and try again");
        self.waiting_writes.try_acquire().map_err(full)
    }

    /// The class under its new spec, and whether its history grew. What other terms found is dropped, since it would
    /// be a false answer for these.
    fn revise(
        &self,
        name: &ClassName,
        spec: ClassSpec,
        selectors: Vec<Arc<Selector>>,
        earlier: Option<&Entry>,
    ) -> Result<(Entry, bool), Error> {
        let (state, now) = (self.state.lock(), self.shared.clock.now());
        if earlier.is_none() && state.classes.len() >= MAX_CLASSES {
            let detail = format!("a cloud may have {MAX_CLASSES} node classes; delete one first");
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        let mut status = earlier.map_or_else(ClassStatus::default, |earlier| earlier.class.status.clone());
        if spec.capacity_reservation_selector_terms.is_empty() {
            status.reservations = Finding::of(Vec::new());
        }
        for selector in selectors.iter().filter(|new| earlier.is_none_or(|earlier| !earlier.selectors.contains(new))) {
            match **selector {
                Selector::Images(_) => (status.images, status.images_read_at) = Default::default(),
                Selector::Reservations(_) => status.reservations = Finding::default(),
            }
            if let Some(outcome) = state.watches.recent_outcome(selector) {
                outcome.apply(selector, &mut status, now);
            }
        }
        let discovered = status.conclude(now).is_some();
        let (generation, created_at) =
            earlier.map_or((1, now), |Entry { class, .. }| (class.generation + 1, class.created_at));
        let class = NodeClass { name: name.clone(), spec, generation, created_at, updated_at: now, status };
        Ok((Entry { class: Arc::new(class), selectors }, discovered))
    }

    fn view(&self, Entry { class, selectors }: &Entry, watches: &Watches) -> ClassView {
        let (status, now) = (&class.status, self.shared.clock.now());
        let due = selectors.iter().filter_map(|selector| watches.get(selector)).map(|watch| watch.due_at).min();
        let provenance = status.images_read_at.map(|read_at| {
            let age = (now - read_at).to_std().unwrap_or_default();
            let degraded = status.images.failure.is_some() || status.reservations.failure.is_some();
            let source = if degraded || age > WHEN_READY { Source::Stale } else { Source::Hit };
            Provenance { source, age, lifetime: WHEN_READY }
        });
        let reservations = self.reservations.active(status.reservations.items());
        ClassView { class: class.clone(), reservations, next_reconcile_at: due.unwrap_or(now), provenance }
    }
}

impl State {
    fn insert(&mut self, entry: Entry) {
        let NodeClass { name, status, .. } = &*entry.class;
        for selector in &entry.selectors {
            let waiting = match **selector {
                Selector::Images(_) => status.images.is_pending(),
                Selector::Reservations(_) => status.reservations.is_pending(),
            };
            self.watches.join(selector, name, waiting);
        }
        let earlier = self.classes.insert(name.clone(), entry.clone());
        let dropped =
            earlier.iter().flat_map(|earlier| &earlier.selectors).filter(|old| !entry.selectors.contains(old));
        dropped.for_each(|selector| self.watches.leave(selector, name));
    }
}
