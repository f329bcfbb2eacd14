//! The commands that run until they are told to stop.

use std::net::SocketAddr;

use super::print;
use super::signals::stop_signal;
use crate::app::Gateway;
use crate::clock::Clock;
use crate::config::{Environment, Settings};
use crate::demo::Demo;

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let gateway = Gateway::start(settings, Environment::process(), Clock::default()).await?;
    tracing::info!(url = gateway.url(), "listening");
    let signal = stop.await;
    tracing::info!(signal, "stopping: finishing the requests and writes in flight");
    gateway.shutdown().await;
    Ok(())
}

pub async fn demo(listen: SocketAddr, instances: usize, traffic: bool) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let demo = Demo::start(listen, instances, traffic).await?;
    print(demo.welcome())?;
    stop.await;
    demo.shutdown().await;
    Ok(())
}

pub async fn sim(listen: SocketAddr, instances: usize) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let (_sim, welcome) = crate::demo::start_sim(listen, instances).await?;
    print(welcome)?;
    stop.await;
    Ok(())
}
