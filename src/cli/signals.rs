//! Handles the signals that people and supervisors send.
//!
//! Without a handler, each of them could end the process in the middle of a write.

use anyhow::Context;
use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

const STOPPING: [(&str, SignalKind); 3] =
    [("SIGTERM", SignalKind::terminate()), ("SIGINT", SignalKind::interrupt()), ("SIGQUIT", SignalKind::quit())];
const IGNORED: [(&str, SignalKind); 3] = [
    ("SIGUSR1", SignalKind::user_defined1()),
    ("SIGUSR2", SignalKind::user_defined2()),
    ("SIGALRM", SignalKind::alarm()),
];

/// Resolves to the name of the first signal that asks to stop. It listens from this call on, so
/// that a signal during start-up is not lost.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = &'static str>> {
    for (name, kind) in IGNORED {
        ignore(name, kind)?;
    }
    let mut stopping = Vec::new();
    for (name, kind) in STOPPING {
        let mut arrivals = listen(kind)?;
        stopping.push(Box::pin(async move {
            arrivals.recv().await;
            name
        }));
    }
    Ok(async move { select_all(stopping).await.0 })
}

pub fn hangups() -> anyhow::Result<Signal> {
    listen(SignalKind::hangup())
}

/// For a command that has no settings to read again.
pub fn ignore_hangups() -> anyhow::Result<()> {
    ignore("SIGHUP", SignalKind::hangup())
}

fn ignore(name: &'static str, kind: SignalKind) -> anyhow::Result<()> {
    let mut arrivals = listen(kind)?;
    tokio::spawn(async move {
        while arrivals.recv().await.is_some() {
            tracing::info!(signal = name, "ignoring a signal");
        }
    });
    Ok(())
}

fn listen(kind: SignalKind) -> anyhow::Result<Signal> {
    signal(kind).context("cannot listen for signals")
}
