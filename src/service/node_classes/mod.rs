//! Node classes of one cloud: stored terms whose images and reservations are kept resolved in the
//! background.

mod events;
mod manifests;
mod reconcile;
mod registry;
mod saving;
mod selector;
mod watch;
mod write;

use std::sync::Arc;

use anyhow::Context;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::manifests::MAX_QUEUED_MANIFESTS_PER_CLIENT;
use self::registry::{Entry, Registry};
use self::watch::IMAGE_INTERVAL;
use super::Shared;
use super::images::Images;
use super::reservations::Reservations;
use crate::cloud::Connection;
use crate::config::CloudSettings;
use crate::error::{Code, Error, Remedy};
use crate::flow::Reader;
use crate::flow::cache::{Provenance, Source};
use crate::flow::client_limit::ClientLimit;
use crate::model::image::{ClassName, Condition, ConditionKind, ImageChange, NodeClass, Readiness};
use crate::model::reservation::Availability;

const MAX_QUEUED_WRITES_PER_CLIENT: usize = 1024;

#[derive(Clone, Debug)]
pub struct ClassView {
    pub class: Arc<NodeClass>,
    /// The selected reservations that are still active, with their present counts.
    pub reservations: Vec<Availability>,
    /// False while `reservations` may lack some that the terms select.
    pub reservations_known: bool,
    pub next_reconcile_at: DateTime<Utc>,
    /// Of the images. `None` until they have been read.
    pub provenance: Option<Provenance>,
}

impl ClassView {
    /// With the condition that keeps it from being ready, if there is one.
    pub fn readiness(&self) -> (Readiness, Option<&Condition>) {
        match self.class.status.readiness() {
            (Readiness::Ready | Readiness::Degraded, _) if !self.reservations_known => (Readiness::Unknown, None),
            by_conditions => by_conditions,
        }
    }

    /// False while an empty list of images would not mean that the terms match none.
    pub fn images_known(&self) -> bool {
        self.class.status.is_known(ConditionKind::AMIsReady)
    }
}

pub struct NodeClasses {
    shared: Shared,
    settings: Arc<CloudSettings>,
    images: Arc<Images>,
    reservations: Arc<Reservations>,
    registry: Mutex<Registry>,
    /// Held over each change of a class in both memory and the database, so that they change in the
    /// same order.
    write_turn: tokio::sync::Mutex<()>,
    queued_writes: ClientLimit,
    waiting_for_turn: ClientLimit,
    queued_manifests: ClientLimit,
    reading_manifests: ClientLimit,
    /// Wakes the reconciler.
    rescheduled: Notify,
    /// Wakes the writes that wait for a first status.
    reconciled: Notify,
}

impl NodeClasses {
    pub async fn start(
        shared: &Shared,
        connection: &Connection,
        images: &Arc<Images>,
        reservations: &Arc<Reservations>,
    ) -> anyhow::Result<Arc<Self>> {
        let cloud = &connection.settings.name;
        let registry = saving::restore(shared, cloud).await.context("the node classes cannot be read")?;
        let this = Arc::new(Self {
            shared: shared.clone(),
            settings: connection.settings.clone(),
            images: images.clone(),
            reservations: reservations.clone(),
            registry: Mutex::new(registry),
            write_turn: tokio::sync::Mutex::default(),
            queued_writes: ClientLimit::new(MAX_QUEUED_WRITES_PER_CLIENT),
            waiting_for_turn: ClientLimit::new(1),
            queued_manifests: ClientLimit::new(MAX_QUEUED_MANIFESTS_PER_CLIENT),
            reading_manifests: ClientLimit::new(1),
            rescheduled: Notify::new(),
            reconciled: Notify::new(),
        });
        let reconciler = this.clone();
        shared.tasks.supervise(format!("{cloud}/node-classes"), move || reconciler.clone().keep_reconciled());
        let saver = this.clone();
        shared.tasks.supervise(format!("{cloud}/node-class-saving"), move || saver.clone().keep_saving_read_times());
        shared.tasks.spawn(this.clone().save_read_times_at_shutdown());
        Ok(this)
    }

    /// By name. Never calls the cloud.
    pub fn known(&self) -> Vec<ClassView> {
        let registry = self.registry.lock();
        registry.entries().map(|entry| self.view(entry, &registry)).collect()
    }

    /// Never calls the cloud.
    pub fn peek(&self, name: &ClassName) -> Result<ClassView, Error> {
        let registry = self.registry.lock();
        let missing = || {
            Error::new(Code::NotFound, format!("there is no node class {name}")).with_remedy(Remedy::CreateNodeClass)
        };
        let entry = registry.get(name).ok_or_else(missing)?;
        Ok(self.view(entry, &registry))
    }

    /// Calls the cloud only if the reader bounds the age.
    pub async fn list(&self, reader: Reader) -> Result<Vec<ClassView>, Error> {
        self.reconcile_outdated(None, reader).await?;
        Ok(self.known())
    }

    /// Calls the cloud only if the reader bounds the age.
    pub async fn get(&self, name: &ClassName, reader: Reader) -> Result<ClassView, Error> {
        self.reconcile_outdated(Some(name), reader).await?;
        self.peek(name)
    }

    pub fn reconcile_all_soon(&self) {
        self.registry.lock().watches_mut().make_all_due();
        self.rescheduled.notify_one();
    }

    fn view(&self, entry: &Entry, registry: &Registry) -> ClassView {
        let now = self.shared.clock.now();
        let status = &entry.class.status;
        let due_at = entry.selectors.iter().filter_map(|selector| registry.watches().due_at(selector)).min();
        let provenance = status.images_read_at.map(|read_at| {
            let age = (now - read_at).to_std().unwrap_or_default();
            let is_degraded = status.images.failure.is_some() || status.reservations.failure.is_some();
            let source = if is_degraded || age > IMAGE_INTERVAL { Source::Stale } else { Source::Hit };
            Provenance { source, age, lifetime: IMAGE_INTERVAL }
        });
        ClassView {
            class: entry.class.clone(),
            reservations: self.reservations.active(status.reservations.items()),
            reservations_known: status.is_known(ConditionKind::CapacityReservationsReady)
                && !self.reservations.awaits_sync(status.reservations.items()),
            next_reconcile_at: due_at.unwrap_or(now),
            provenance,
        }
    }

    fn log_image_change(&self, name: &ClassName, change: &ImageChange) {
        let amis = change.amis.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(",");
        tracing::info!(cloud = self.settings.name, node_class = name.as_str(), amis, "discovered images");
    }
}
