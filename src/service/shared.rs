//! What all services share.

use std::sync::Arc;

use super::idempotency::Idempotency;
use crate::clock::Clock;
use crate::flow::client_limit::ClientLimit;
use crate::store::Store;
use crate::tasks::Tasks;

#[derive(Clone)]
pub struct Shared {
    pub clock: Clock,
    pub store: Store,
    pub tasks: Tasks,
    pub idempotency: Idempotency,
    /// Keeps one client's searches from taking all the database's read connections, which writes with a key need too.
    pub listings: Arc<ClientLimit>,
}

impl Shared {
    pub fn new(clock: Clock, store: Store) -> Self {
        let tasks = Tasks::new(clock.clone());
        let idempotency = Idempotency::new(store.clone(), tasks.clone());
        Self { clock, store, tasks, idempotency, listings: Arc::new(ClientLimit::new(1)) }
    }

    /// With tasks that can be shut down apart from the rest.
    pub fn child(&self) -> Self {
        let tasks = self.tasks.child();
        Self { idempotency: self.idempotency.running_in(tasks.clone()), tasks, ..self.clone() }
    }
}
