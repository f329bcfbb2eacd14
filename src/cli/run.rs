//! The commands that run until they are told to stop.

use std::net::SocketAddr;

use super::print;
use super::signals::{hangups, ignore_hangups, stop_signal};
use crate::app::Gateway;
use crate::clock::Clock;
use crate::config::{Environment, Source};
use crate::demo::Demo;

pub async fn serve(source: Source) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let mut hangups = hangups()?;
    let gateway = Gateway::start_from(source, Environment::process(), Clock::default()).await?;
    tracing::info!(url = gateway.url(), "listening");
    let reload_on_hangup = async {
        while hangups.recv().await.is_some() {
            tracing::info!(signal = "SIGHUP", "reading the settings again");
            gateway.reload();
        }
        std::future::pending().await
    };
    let signal = tokio::select! {
        signal = stop => signal,
        signal = reload_on_hangup => signal,
    };
    tracing::info!(signal, "stopping: finishing the requests and writes in flight");
    gateway.shutdown().await;
    Ok(())
}

pub async fn demo(listen: SocketAddr, instances: usize, traffic: bool) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    ignore_hangups()?;
    let demo = Demo::start(listen, instances, traffic).await?;
    print(demo.welcome())?;
    stop.await;
    demo.shutdown().await;
    Ok(())
}

pub async fn sim(listen: SocketAddr, instances: usize) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    ignore_hangups()?;
    let (_sim, welcome) = crate::demo::start_sim(listen, instances).await?;
    print(welcome)?;
    stop.await;
    Ok(())
}
