//! What every part of one cloud's node groups is built from.

use std::sync::Arc;
use std::time::Duration;

use crate::clock::Clock;
use crate::cloud::groups::GroupProvider;
use crate::config::CloudSettings;
use crate::error::Error;
use crate::flow::batch::Limits;
use crate::flow::cache::{Provenance, Source};
use crate::model::operation::{Operation, OperationKind};
use crate::service::Shared;
use crate::service::author::Author;
use crate::service::freezes::Freezes;
use crate::service::idempotency::Idempotency;
use crate::service::operations::Operations;
use crate::store::Store;
use crate::tasks::Tasks;

/// Holds no state of any group.
pub struct CloudContext {
    pub settings: Arc<CloudSettings>,
    pub provider: Arc<dyn GroupProvider>,
    pub operations: Arc<Operations>,
    pub freezes: Arc<Freezes>,
    pub clock: Clock,
    pub store: Store,
    pub tasks: Tasks,
    pub idempotency: Idempotency,
}

impl CloudContext {
    pub fn new(
        shared: &Shared,
        settings: Arc<CloudSettings>,
        provider: Arc<dyn GroupProvider>,
        operations: Arc<Operations>,
        freezes: Arc<Freezes>,
    ) -> Arc<Self> {
        let Shared { clock, store, tasks, idempotency, .. } = shared.clone();
        Arc::new(Self { settings, provider, operations, freezes, clock, store, tasks, idempotency })
    }

    /// An id as someone typed it, made safe to send.
    pub fn group_id<'a>(&self, typed: &'a str) -> Result<&'a str, Error> {
        let id = typed.trim();
        self.provider.check_group_id(id).map_err(Error::invalid)?;
        Ok(id)
    }

    /// Twice the refresh interval, so that readers always hit while refreshes succeed.
    pub fn group_lifetime(&self) -> Duration {
        self.settings.refresh * 2
    }

    /// The provenance of an answer that needed no read of the cloud.
    pub fn nothing_read(&self) -> Provenance {
        Provenance { source: Source::Hit, age: Duration::ZERO, lifetime: self.group_lifetime() }
    }

    pub fn batch_limits(&self, max_items: usize) -> Limits {
        Limits { idle: self.settings.batch.idle, max_wait: self.settings.batch.max_wait, max_items }
    }

    /// An entry for this cloud's audit trail.
    pub fn operation(&self, kind: OperationKind, author: &Author, group: Option<&str>, summary: String) -> Operation {
        Operation {
            cloud: Some(self.settings.name.clone()),
            node_group: group.map(str::to_owned),
            ..author.applied(kind, summary, self.clock.now())
        }
    }

    /// Runs one of a part's loops until shutdown.
    pub fn supervise<Part, Run>(&self, name: &str, part: &Arc<Part>, run: fn(Arc<Part>) -> Run)
    where
        Part: Send + Sync + 'static,
        Run: Future<Output = ()> + Send + 'static,
    {
        let part = part.clone();
        self.tasks.supervise(format!("{}/{name}", self.settings.name), move || run(part.clone()));
    }

    /// Runs `work` when shutdown begins. Shutdown waits for it.
    pub fn on_shutdown(&self, work: impl Future<Output = ()> + Send + 'static) {
        let tasks = self.tasks.clone();
        self.tasks.spawn(async move {
            tasks.stopping().await;
            work.await;
        });
    }
}
