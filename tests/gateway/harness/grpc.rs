//! A gRPC client that knows only field numbers, and shares no code with the server.

use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode;

/// A protobuf message, encoded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn with_number(mut self, field: u64, value: i64) -> Self {
        self.push_varint(field << 3);
        self.push_varint(value as u64);
        self
    }

    pub fn with_bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        self.push_varint(field << 3 | 2);
        self.push_varint(value.as_ref().len() as u64);
        self.0.extend(value.as_ref());
        self
    }

    fn push_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// The encoded value of each occurrence of a field.
    pub fn all(&self, field: u64) -> Vec<Self> {
        let mut rest = &self.0[..];
        let mut found = Vec::new();
        while !rest.is_empty() {
            let key = take_varint(&mut rest);
            let length = match key & 7 {
                0 => 1 + rest.iter().position(|byte| *byte < 0x80).unwrap(),
                1 => 8,
                2 => take_varint(&mut rest) as usize,
                other => panic!("wire type {other}"),
            };
            let value = rest.split_off(..length).unwrap();
            if key >> 3 == field {
                found.push(Self(value.to_vec()));
            }
        }
        found
    }

    pub fn get(&self, field: u64) -> Self {
        self.all(field).pop().unwrap_or_default()
    }

    pub fn text(&self, field: u64) -> String {
        String::from_utf8(self.get(field).0).unwrap()
    }

    pub fn number(&self, field: u64) -> i64 {
        take_varint(&mut &self.get(field).0[..]) as i64
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first().copied().unwrap_or(0);
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    value
}

#[derive(Debug, PartialEq)]
pub struct Status {
    pub code: u32,
    pub message: String,
}

pub const INVALID_ARGUMENT: u32 = 3;
pub const DEADLINE_EXCEEDED: u32 = 4;
pub const NOT_FOUND: u32 = 5;
pub const PERMISSION_DENIED: u32 = 7;
pub const RESOURCE_EXHAUSTED: u32 = 8;
pub const FAILED_PRECONDITION: u32 = 9;
pub const UNAVAILABLE: u32 = 14;

#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Full<Bytes>>,
    /// Sent as `grpc-timeout`. The client itself waits on, so that a test sees the gateway's answer.
    pub timeout: &'static str,
}

impl Channel {
    pub async fn connect(address: SocketAddr) -> Self {
        let stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self { sender, timeout: "60S" }
    }

    pub async fn call(&self, method: &str, request: Message) -> Result<Message, Status> {
        let framed = [&[0][..], &(request.0.len() as u32).to_be_bytes(), &request.0].concat();
        let url = format!("http://localhost/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/{method}");
        let request = hyper::Request::post(url).header("content-type", "application/grpc");
        let request = request.header("grpc-timeout", self.timeout).body(Full::from(framed)).unwrap();
        let (head, body) = self.sender.clone().send_request(request).await.unwrap().into_parts();
        let body = body.collect().await.unwrap();
        let trailers = body.trailers().unwrap_or(&head.headers);
        match trailers["grpc-status"].to_str().unwrap().parse().unwrap() {
            0 => Ok(Message(body.to_bytes()[5..].to_vec())),
            code => {
                let message = percent_decode(trailers["grpc-message"].as_bytes()).decode_utf8().unwrap().into();
                Err(Status { code, message })
            }
        }
    }
}
