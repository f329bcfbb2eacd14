//! The demo's autoscaler entry, and a sample caller that begins a loop as Cluster Autoscaler does.
//! It only reads.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::handshake;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use super::client::rounds;

pub const NAME: &str = "demo-cluster";
pub const USUAL_ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 8086);
const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";
/// Not compressed, and of length zero.
const EMPTY_MESSAGE: Bytes = Bytes::from_static(&[0; 5]);

/// The dashboard shows the address in the settings, so port 0 will not do there.
pub fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

pub fn settings(listen: SocketAddr) -> String {
    format!("[autoscalers.{NAME}]\ncloud = \"aws\"\nlisten = \"{listen}\"\n")
}

pub async fn run(address: SocketAddr) {
    let mut timer = rounds(Duration::from_secs(10));
    loop {
        timer.tick().await;
        if let Err(error) = list_groups(address).await {
            tracing::debug!(?error, "a sample call failed");
        }
    }
}

async fn list_groups(address: SocketAddr) -> anyhow::Result<()> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = handshake(TokioExecutor::new(), stream).await?;
    // It ends when `sender` is dropped.
    tokio::spawn(connection);
    for method in ["Refresh", "NodeGroups"] {
        let request = hyper::Request::post(format!("http://{address}/{SERVICE}/{method}"));
        let request = request.header("content-type", "application/grpc").body(Full::new(EMPTY_MESSAGE))?;
        sender.send_request(request).await?.into_body().collect().await?;
    }
    Ok(())
}
