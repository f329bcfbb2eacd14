//! A limit on work in progress that each client has to itself.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct ClientLimit {
    permits_each: usize,
    /// Never more than the configured clients.
    clients: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl ClientLimit {
    pub fn new(permits_each: usize) -> Self {
        Self { permits_each, clients: Mutex::default() }
    }

    /// `None` while this client is at the limit.
    pub fn try_acquire(&self, client: &str) -> Option<OwnedSemaphorePermit> {
        self.semaphore(client).try_acquire_owned().ok()
    }

    /// Waits until this client is below the limit, and then awaits `work`.
    ///
    /// With a limit of one and `work` that waits for a first-come lock, clients take turns at that
    /// lock.
    pub async fn run<T>(&self, client: &str, work: impl Future<Output = T>) -> T {
        let _permit = self.semaphore(client).acquire_owned().await;
        work.await
    }

    fn semaphore(&self, client: &str) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(self.permits_each));
        self.clients.lock().entry(client.to_owned()).or_insert_with(new).clone()
    }
}
