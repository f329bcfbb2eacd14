//! Node classes of one cloud: stored terms whose images and reservations are kept resolved in the background.

mod reconcile;
mod saving;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Notify};

use self::watch::{Selector, WHEN_READY, Watches};
use super::Shared;
use super::images::Images;
use super::reservations::Reservations;
use crate::cloud::Connection;
use crate::config::CloudSettings;
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::cache::{Provenance, Source};
use crate::flow::client_limit::ClientLimit;
use crate::model::image::{ClassName, ClassSpec, ClassStatus, Finding, NodeClass};
use crate::model::operation::Precondition;
use crate::model::reservation::Availability;

const MAX_CLASSES_PER_CLIENT: usize = 5000;
const MAX_SPEC_BYTES: usize = 32 * 1024;
const MAX_WRITES_PER_CLIENT: usize = 1024;
/// How long a write waits so that its answer can hold the first status.
const FIRST_STATUS_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct ClassView {
    pub class: Arc<NodeClass>,
    /// The selected reservations that are still active, with their present counts.
    pub reservations: Vec<Availability>,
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
    writes: ClientLimit,
    waiting_for_turn: ClientLimit,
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
    /// Its status differs from the stored one in more than the time of the read.
    unsaved: bool,
}

impl NodeClasses {
    pub async fn start(
        shared: &Shared,
        connection: &Connection,
        images: &Arc<Images>,
        reservations: &Arc<Reservations>,
    ) -> anyhow::Result<Arc<Self>> {
        let settings = connection.settings.clone();
        let mut state = State { classes: BTreeMap::new(), watches: Watches::new(shared.clock.clone()) };
        let stored = shared.store.node_classes(&settings.name).await;
        for class in stored.context("the node classes cannot be read")? {
            let selectors = Selector::all_of(&class.spec)
                .map_err(anyhow::Error::msg)
                .with_context(|| format!("node class {}", class.name))?;
            state.insert(Entry { class: Arc::new(class), selectors, unsaved: false });
        }
        let this = Arc::new(Self {
            shared: shared.clone(),
            settings,
            images: images.clone(),
            reservations: reservations.clone(),
            state: Mutex::new(state),
            turn: tokio::sync::Mutex::default(),
            writes: ClientLimit::new(MAX_WRITES_PER_CLIENT),
            waiting_for_turn: ClientLimit::new(1),
            rescheduled: Notify::new(),
            landed: Notify::new(),
        });
        let (name, reconciling) = (format!("{}/node-classes", this.settings.name), this.clone());
        shared.tasks.supervise(name, move || reconciling.clone().keep_reconciled());
        let saving = this.clone();
        let name = format!("{}/node-class-saving", this.settings.name);
        shared.tasks.supervise(name, move || saving.clone().keep_saving_read_times());
        let last = this.clone();
        shared.tasks.spawn(async move {
            last.shared.tasks.stopping().await;
            last.save_read_times().await;
        });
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
    pub async fn list(&self, Reader { freshness, priority }: Reader) -> Result<Vec<ClassView>, Error> {
        self.freshen(None, freshness, priority).await?;
        Ok(self.known())
    }

    /// Calls the cloud only if `freshness` bounds the age.
    pub async fn get(&self, name: &ClassName, Reader { freshness, priority }: Reader) -> Result<ClassView, Error> {
        self.freshen(Some(name), freshness, priority).await?;
        self.peek(name)
    }

    /// Also says whether the class is new. Run it to its end, as a tracked task.
    pub async fn put(
        &self,
        client: &str,
        name: ClassName,
        spec: ClassSpec,
        precondition: &Precondition,
    ) -> Result<(ClassView, bool), Error> {
        let selectors = Selector::all_of(&spec).map_err(Error::invalid)?;
        if serde_json::to_vec(&spec).map_err(Error::internal)?.len() > MAX_SPEC_BYTES {
            return Err(Error::new(Code::TooLarge, "a node class's terms may take 32 KiB; use fewer or shorter ones"));
        }
        let turn = self.take_turn(client).await?;
        let earlier = self.state.lock().classes.get(&name).cloned();
        precondition.check(earlier.as_ref().map(|earlier| &earlier.class.spec))?;
        if earlier.as_ref().is_none_or(|earlier| earlier.class.spec != spec) {
            let (entry, discovered) = self.revise(client, &name, spec, selectors, earlier.as_ref())?;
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
        let _ = tokio::time::timeout(FIRST_STATUS_TIMEOUT, first_status).await;
        Ok((view, earlier.is_none()))
    }

    /// Run it to its end, as a tracked task.
    pub async fn delete(&self, client: &str, name: &ClassName) -> Result<(), Error> {
        let _turn = self.take_turn(client).await?;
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

    async fn take_turn(&self, client: &str) -> Result<MutexGuard<'_, ()>, Error> {
        let full = "too many node class writes of this client are waiting; slow down and try again";
        let _waiting = self.writes.try_acquire(client).ok_or_else(|| Error::new(Code::Overloaded, full))?;
        Ok(self.waiting_for_turn.run(client, self.turn.lock()).await)
    }

    /// The class under its new spec, and whether its history grew. What other terms found is dropped, since it would
    /// be a false answer for these.
    fn revise(
        &self,
        client: &str,
        name: &ClassName,
        spec: ClassSpec,
        selectors: Vec<Arc<Selector>>,
        earlier: Option<&Entry>,
    ) -> Result<(Entry, bool), Error> {
        let (state, now) = (self.state.lock(), self.shared.clock.now());
        let own = state.classes.values().filter(|entry| entry.class.created_by == client);
        if earlier.is_none() && own.count() >= MAX_CLASSES_PER_CLIENT {
            let detail =
                format!("a client may create {MAX_CLASSES_PER_CLIENT} node classes of a cloud; delete one first");
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        let mut status = earlier.map_or_else(ClassStatus::default, |earlier| earlier.class.status.clone());
        if spec.capacity_reservation_selector_terms.is_empty() {
            status.reservations = Finding::of(Vec::new());
        }
        for selector in selectors.iter().filter(|new| earlier.is_none_or(|earlier| !earlier.selectors.contains(new))) {
            match **selector {
                Selector::Images(_) => (status.images, status.passed_over, status.images_read_at) = Default::default(),
                Selector::Reservations(_) => status.reservations = Finding::default(),
            }
            if let Some(outcome) = state.watches.recent_outcome(selector) {
                outcome.apply(selector, &mut status, now);
            }
        }
        let discovered = status.conclude(now).is_some();
        let (generation, created_at) =
            earlier.map_or((1, now), |Entry { class, .. }| (class.generation + 1, class.created_at));
        let created_by = earlier.map_or(client, |earlier| &earlier.class.created_by).to_owned();
        let class = NodeClass { name: name.clone(), spec, generation, created_by, created_at, updated_at: now, status };
        Ok((Entry { class: Arc::new(class), selectors, unsaved: false }, discovered))
    }

    fn view(&self, Entry { class, selectors, .. }: &Entry, watches: &Watches) -> ClassView {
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
