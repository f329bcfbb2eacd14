//! The commands that run until they are told to stop.

use std::net::SocketAddr;

use tokio::signal::unix::{SignalKind, signal};

use super::print;
use crate::app::Gateway;
use crate::clock::Clock;
use crate::config::{Environment, Settings};
use crate::demo::Demo;

pub async fn serve(settings: Settings) -> Result<(), String> {
    let stop = stop_signal()?;
    let gateway = Gateway::start(settings, Environment::process(), Clock::default()).await?;
    tracing::info!(url = gateway.url(), "listening");
    stop.await;
    tracing::info!("stopping: finishing the requests and writes in flight");
    gateway.shutdown().await;
    Ok(())
}

pub async fn demo(listen: SocketAddr, instances: usize, traffic: bool) -> Result<(), String> {
    let stop = stop_signal()?;
    let demo = Demo::start(listen, instances, traffic).await?;
    print(demo.welcome())?;
    stop.await;
    demo.shutdown().await;
    Ok(())
}

pub async fn sim(listen: SocketAddr, instances: usize) -> Result<(), String> {
    let stop = stop_signal()?;
    let (_sim, welcome) = crate::demo::start_sim(listen, instances).await?;
    print(welcome)?;
    stop.await;
    Ok(())
}

/// Listens from now on, so that a signal during start-up is not lost.
fn stop_signal() -> Result<impl Future<Output = ()>, String> {
    let listen = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
