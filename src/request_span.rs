//! The tracing span of the request that this task is answering.
//!
//! Opening a span costs a tenth of a cached read, which logs nothing and never waits. So the span
//! is opened when the request first waits, or when something asks for it before that. Whatever may
//! log or spawn before a request has waited must take its parent from [`current`].

use std::cell::OnceCell;
use std::task::Poll;

use axum::http::HeaderValue;
use tracing::{Instrument, Span};

tokio::task_local! {
    static REQUEST: LazySpan;
}

struct LazySpan {
    id: HeaderValue,
    span: OnceCell<Span>,
}

impl LazySpan {
    fn open(&self) -> Span {
        // At the highest level, so that it is there for whatever lines the filter lets through.
        let open = || tracing::error_span!("request", id = self.id.to_str().unwrap_or_default());
        self.span.get_or_init(open).clone()
    }
}

/// Runs `answer` as the request with this id.
pub fn scope<F: Future + Unpin>(id: HeaderValue, mut answer: F) -> impl Future<Output = F::Output> {
    REQUEST.scope(LazySpan { id, span: OnceCell::new() }, async move {
        match futures::poll!(&mut answer) {
            Poll::Ready(output) => output,
            Poll::Pending => answer.instrument(current()).await,
        }
    })
}

/// The span that is entered, or else the request's.
pub fn current() -> Span {
    let entered = Span::current();
    if !entered.is_none() {
        return entered;
    }
    REQUEST.try_with(LazySpan::open).unwrap_or(entered)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_has_one_span_whether_it_is_asked_for_before_or_after_a_wait() {
        let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
        let answer = pin!(async {
            assert!(Span::current().is_none());
            let before = current();
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            (before, Span::current())
        });
        let (before, after) = scope(HeaderValue::from_static("id"), answer).await;
        assert_eq!(before.metadata().unwrap().name(), "request");
        assert_eq!(before.id(), after.id());
        assert!(current().is_none());
    }
}
