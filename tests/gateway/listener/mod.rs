//! What one caller can make the process hold or do, and that it harms no other.

mod bodies;
mod connections;
mod signals;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::Api;

/// A connection whose bytes the test chooses.
struct Wire(TcpStream);

impl Wire {
    async fn open(api: &Api) -> Self {
        Self(TcpStream::connect(api.url.trim_start_matches("http://")).await.unwrap())
    }

    async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Reads the head of the next reply.
    async fn status(&mut self) -> u16 {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(self.0.read_u8().await.unwrap().into());
        }
        head.split(' ').nth(1).unwrap().parse().unwrap()
    }
}
