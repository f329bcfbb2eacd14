//! Carries the cloud's id for a request from the HTTP client up to the log line of its call.
//!
//! An error holds its own id. A success is of any type, so its id has to travel beside it.

use std::cell::Cell;

tokio::task_local! {
    static REQUEST_ID: Cell<Option<String>>;
}

/// Does nothing outside a call through [`super::Upstream`].
pub fn note_request_id(id: &str) {
    let _ = REQUEST_ID.try_with(|slot| slot.set(Some(id.to_owned())));
}

/// Runs `call`, and returns the last id that was noted while it ran.
pub(super) async fn with_request_id<T>(call: impl Future<Output = T>) -> (T, Option<String>) {
    let noting = async { (call.await, REQUEST_ID.with(Cell::take)) };
    REQUEST_ID.scope(Cell::default(), noting).await
}
