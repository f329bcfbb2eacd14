//! The cloud calls that each request causes.
//!
//! Calls are made in other tasks than the request's, and a batch serves many requests. So work
//! carries its [`Shares`] along, and each call is divided by them. Background work has none.

use std::cell::OnceCell;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::meter::Counter;

/// Calls are counted in millionths.
pub const WHOLE_CALL: u64 = 1_000_000;

tokio::task_local! {
    /// Empty for a request that has caused no work yet, so that a cached read allocates nothing.
    static SHARES: OnceCell<Shares>;
}

/// The requests that some work is for, each with its part of a call.
#[derive(Clone, Default)]
pub struct Shares(Arc<[(Arc<Mutex<Account>>, u64)]>);

#[derive(Default)]
struct Account {
    calls: Calls,
    /// Set when the request ends. Its loads may go on.
    total: Option<Arc<Counter>>,
}

/// Those of one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    millionths: u64,
    /// Of the last that failed, which says most about the request, or else of the last.
    pub reply: Reply,
}

/// What identifies a cloud's answer to one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub error_code: Option<String>,
    pub request_id: Option<String>,
}

impl Calls {
    pub fn count(&self) -> f64 {
        calls_in(self.millionths)
    }
}

/// To a thousandth, which hides what dividing has lost.
pub fn calls_in(millionths: u64) -> f64 {
    (millionths as f64 / 1000.0).round() / 1000.0
}

impl Shares {
    /// Those of the running task.
    pub fn current() -> Self {
        let own = || Self(Arc::new([(Arc::default(), WHOLE_CALL)]));
        SHARES.try_with(|shares| shares.get_or_init(own).clone()).unwrap_or_default()
    }

    /// For work that serves each of `all` equally.
    pub fn joined(all: &[&Self]) -> Self {
        let parts = all.iter().flat_map(|shares| shares.0.iter());
        Self(parts.map(|(account, part)| (account.clone(), part / all.len() as u64)).collect())
    }

    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        SHARES.scope(self.into(), work)
    }
}

/// Runs `answer` as a request that has caused no call yet.
pub fn scope<F: Future>(answer: F) -> impl Future<Output = F::Output> {
    SHARES.scope(OnceCell::new(), answer)
}

/// False in background work.
pub fn is_for_a_request() -> bool {
    SHARES.try_with(|shares| shares.get().is_none_or(|shares| !shares.0.is_empty())).unwrap_or(false)
}

pub fn count_call(reply: &Reply) {
    for (account, part) in Shares::current().0.iter() {
        let Account { calls, total } = &mut *account.lock();
        calls.millionths += part;
        total.iter().for_each(|total| total.add(*part));
        if reply.error_code.is_some() || calls.reply.error_code.is_none() {
            calls.reply.clone_from(reply);
        }
    }
}

/// Those of this task's request so far.
pub fn made() -> Calls {
    with_account(|account| account.calls.clone()).unwrap_or_default()
}

/// Adds the calls of this task's request to `total`, also those that end later.
pub fn count_in(total: &Arc<Counter>) {
    with_account(|account| {
        total.add(account.calls.millionths);
        account.total = Some(total.clone());
    });
}

fn with_account<T>(read: impl FnOnce(&mut Account) -> T) -> Option<T> {
    SHARES.try_with(|shares| Some(read(&mut shares.get()?.0.first()?.0.lock()))).ok().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(error_code: Option<&str>, request_id: &str) -> Reply {
        Reply { error_code: error_code.map(str::to_owned), request_id: Some(request_id.to_owned()) }
    }

    #[tokio::test]
    async fn a_shared_call_is_divided_and_one_that_ends_after_its_request_still_counts() {
        let total = Arc::<Counter>::default();
        let request = scope(async {
            count_call(&Reply::default());
            count_in(&total);
            Shares::current()
        });
        let (own, background) = (request.await, Shares::current());
        let batch = Shares::joined(&[&own, &own, &background]);
        assert!(batch.scope(async { is_for_a_request().then(|| count_call(&Reply::default())) }).await.is_some());
        assert_eq!(calls_in(total.get()), 1.667);
        assert!(!Shares::joined(&[&background]).scope(async { is_for_a_request() }).await);
    }

    #[tokio::test]
    async fn a_failed_call_is_remembered_past_the_retry_that_succeeds() {
        let replies = [reply(None, "a"), reply(Some("Throttling"), "b"), reply(None, "c")];
        let calls = scope(async {
            replies.iter().for_each(count_call);
            made()
        });
        assert_eq!(calls.await, Calls { millionths: 3 * WHOLE_CALL, reply: replies[1].clone() });
    }
}
