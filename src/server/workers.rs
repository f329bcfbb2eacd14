//! A single-threaded runtime per core for the connections.
//!
//! A cached read is so short that handing it between threads costs more than answering it.

use anyhow::Context;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Loads and cloud connections that requests began run here too, so this must outlive the last write.
pub struct Workers {
    runtimes: Vec<Handle>,
    _running: DropGuard,
}

impl Workers {
    /// As many as the calling runtime has threads. A runtime with one thread is its own worker.
    pub fn start() -> anyhow::Result<Self> {
        let (current, stop) = (Handle::current(), CancellationToken::new());
        let start_one = |_| {
            let (runtime, stop) = (Builder::new_current_thread().enable_all().build()?, stop.clone());
            let handle = runtime.handle().clone();
            std::thread::Builder::new().name("connections".into()).spawn(move || runtime.block_on(stop.cancelled()))?;
            Ok(handle)
        };
        let runtimes = match current.metrics().num_workers() {
            1 => Ok(vec![current]),
            cores => (0..cores).map(start_one).collect::<std::io::Result<_>>(),
        };
        let running = stop.drop_guard();
        Ok(Self { runtimes: runtimes.context("cannot start threads")?, _running: running })
    }

    pub fn in_turn(&self) -> impl Iterator<Item = Handle> + use<> {
        self.runtimes.clone().into_iter().cycle()
    }
}
