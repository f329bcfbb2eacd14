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
        let current = Handle::current();
        let stop = CancellationToken::new();
        // Made first, so that a failure below stops the threads that have started.
        let running = stop.clone().drop_guard();
        let runtimes = match current.metrics().num_workers() {
            1 => vec![current],
            cores => (0..cores)
                .map(|_| start_thread(stop.clone()).context("cannot start threads"))
                .collect::<Result<_, _>>()?,
        };
        Ok(Self { runtimes, _running: running })
    }

    pub fn round_robin(&self) -> impl Iterator<Item = Handle> + use<> {
        self.runtimes.clone().into_iter().cycle()
    }
}

fn start_thread(stop: CancellationToken) -> std::io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("connections".into());
    thread.spawn(move || runtime.block_on(stop.cancelled()))?;
    Ok(handle)
}
