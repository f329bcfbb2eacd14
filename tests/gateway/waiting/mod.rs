//! Reads that wait for a change, with `If-None-Match` and `Prefer: wait`.

mod changes;
mod interruptions;

use tokio::task::JoinHandle;

use crate::harness::{Api, Reply, Request, TestApp, eventually};

/// A read of `path` that waits for it to differ from what it is now.
async fn waiting_read(api: &Api, path: &str) -> impl Fn() -> Request + use<> {
    let now = api.get(path).await;
    now.ok();
    let (api, path) = (api.clone(), path.to_owned());
    move || api.get(&path).header("if-none-match", now.header("etag")).header("prefer", "wait=600")
}

/// Returns once it is waiting.
async fn wait_on(app: &TestApp, api: &Api, path: &str) -> JoinHandle<Reply> {
    let earlier = app.waiting_reads();
    let read = waiting_read(api, path).await;
    let waiter = read().spawn();
    until_waiting(app, earlier + 1).await;
    waiter
}

async fn until_waiting(app: &TestApp, count: usize) {
    eventually(async || app.waiting_reads(), |waiting| *waiting == count).await;
}
