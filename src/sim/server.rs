//! The listener, and the path of every call: count, gate, throttle, fault, apply, latency.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::faults::Fault;
use super::gate::Stage;
use super::wire::{Refusal, Reply, Request, Service};
use super::world::uuid;
use super::{State, control, sqs};

const MAX_BODY_BYTES: usize = 4 << 20;

static REQUESTS: AtomicU64 = AtomicU64::new(1);

enum Outcome {
    Reply(Reply),
    Close,
    HangUntil(CancellationToken),
}

pub async fn serve(listener: TcpListener, state: Arc<State>) {
    while let Some(accepted) = state.stopped.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            // Out of file descriptors, most likely; wait for some to close.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let state = state.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| respond(state.clone(), request));
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            state.stopped.run_until_cancelled(connection).await;
        });
    }
}

/// An error closes the connection without a reply.
async fn respond(state: Arc<State>, request: hyper::Request<Incoming>) -> io::Result<hyper::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let outcome = match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) if head.uri.path().starts_with("/_sim/") => {
            Outcome::Reply(control::answer(&state, &head, &body.to_bytes()))
        }
        Ok(body) => {
            let request = Request::parse(head, body.to_bytes(), uuid(REQUESTS.fetch_add(1, Ordering::Relaxed)));
            // A task of its own, because a cloud goes on with a call whose caller has gone.
            tokio::spawn(process(state, request)).await?
        }
        Err(_) => {
            Outcome::Reply(Reply { status: 413, ..Reply::new("text/plain", "the body is cut short or over 4 MiB") })
        }
    };
    match outcome {
        Outcome::Reply(Reply { status, headers, body }) => {
            let response = hyper::Response::builder().status(status);
            let response = headers.into_iter().fold(response, |response, (name, value)| response.header(name, value));
            return response.body(Full::new(body)).map_err(io::Error::other);
        }
        Outcome::HangUntil(healed) => healed.cancelled().await,
        Outcome::Close => {}
    }
    Err(io::ErrorKind::ConnectionAborted.into())
}

async fn process(state: Arc<State>, request: Request) -> Outcome {
    let arrived = Instant::now();
    state.calls.lock().arrive(&request, state.clock.now());
    let latency = state.pace.lock().latency(&request.action);
    let hold = state.gates.lock().take(&request);
    if let Some(hold) = &hold {
        hold.wait_at(Stage::Request).await;
    }
    let outcome = match evaluate(&state, &request) {
        Outcome::Reply(reply) if request.service == Service::Sqs => {
            Outcome::Reply(sqs::long_poll(&state, &request, reply).await)
        }
        outcome => outcome,
    };
    if let Some(hold) = &hold {
        hold.wait_at(Stage::Reply).await;
        hold.finish();
    }
    if !latency.is_zero() {
        tokio::time::sleep(latency.saturating_sub(arrived.elapsed())).await;
    }
    outcome
}

fn padded(reply: Reply, bytes: u32, chunked: bool) -> Reply {
    let reply = Reply { body: [&reply.body[..], &b" ".repeat(bytes as usize)].concat().into(), ..reply };
    if chunked { reply.header("transfer-encoding", "chunked") } else { reply }
}

fn evaluate(state: &State, request: &Request) -> Outcome {
    let service = request.service;
    let admitted = state.pace.lock().admit(request, state.clock.moment());
    let (fault, healed) = if admitted { state.faults.lock().pick(request) } else { (None, CancellationToken::new()) };
    let apply = || state.world().answer(request);
    let answer = match fault {
        None if admitted => apply(),
        None | Some(Fault::Throttle) => Err(service.throttled()),
        Some(Fault::Unavailable) => Err(service.unavailable()),
        Some(Fault::Denied) => Err(service.denied(&request.action)),
        Some(Fault::Code { status, code, message }) => Err(Refusal { status, code, message }),
        Some(Fault::ErrorAfterApply) => {
            let _ = apply();
            Err(service.internal_error())
        }
        Some(Fault::Truncated) => {
            apply().map(|reply| Reply { body: reply.body.slice(..reply.body.len() / 2), ..reply })
        }
        Some(Fault::Padded { bytes, chunked }) => apply().map(|reply| padded(reply, bytes, chunked)),
        Some(Fault::Garbled) => {
            let _ = apply();
            Ok(Reply::new("text/html", "<html><body><h1>It works!</h1></body></html>"))
        }
        Some(Fault::DropReply) => {
            let _ = apply();
            return Outcome::Close;
        }
        Some(Fault::DropRequest) => return Outcome::Close,
        Some(Fault::Hang) => return Outcome::HangUntil(healed),
    };
    let (reply, error_code) = match answer {
        Ok(reply) => (reply, None),
        Err(refusal) => (request.refuse(&refusal), Some(refusal.code)),
    };
    state.calls.lock().conclude(request, reply.status, error_code);
    Outcome::Reply(reply.header(service.request_id_header(), &request.id))
}
