//! Receives messages, hands them on and deletes them, junk too.
//!
//! An idle queue has one long poll. A receive brings ten messages at most, so each message that
//! arrives opens one more, and each poll that ends empty is not replaced.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::dispatch::Dispatcher;
use super::monitor::Monitor;
use crate::clock::Clock;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::queue::{LONG_POLL, Message, QueueClient};
use crate::model::event::{self, Parsed, Recipient};

const MAX_RECEIVES: usize = 32;
/// Past this, messages are left to come back.
const MAX_DELETES: usize = 256;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Keeps an endpoint that does not wait from being polled in a tight loop.
const MIN_EMPTY_POLL: Duration = Duration::from_secs(1);

pub struct QueueReader {
    pub queue: Arc<QueueClient>,
    pub sdk: Sdk,
    pub dispatcher: Arc<Dispatcher>,
    pub monitor: Arc<Monitor>,
    pub clock: Clock,
}

enum Received {
    /// Their receipts.
    Messages(Vec<String>),
    Failed,
}

impl QueueReader {
    /// Returns only if a call has panicked. Dropping it ends the calls.
    pub async fn run(self: Arc<Self>) {
        let mut receives = JoinSet::new();
        let mut deletes = JoinSet::new();
        let mut retry_pause = FIRST_RETRY;
        // Without a wait, here and after a failure, so that the queue's state is known at once.
        receives.spawn(self.clone().receive(Duration::ZERO));
        while let Some(Ok(received)) = receives.join_next().await {
            let Received::Messages(receipts) = received else {
                if receives.is_empty() {
                    self.clock.sleep(retry_pause.mul_f64(1.0 - fastrand::f64() / 10.0)).await;
                    retry_pause = (retry_pause * 2).min(LONGEST_RETRY);
                    receives.spawn(self.clone().receive(Duration::ZERO));
                }
                continue;
            };
            retry_pause = FIRST_RETRY;
            let wanted = if receipts.is_empty() { 1 } else { receives.len() + 1 + receipts.len() };
            while receives.len() < wanted.min(MAX_RECEIVES) {
                receives.spawn(self.clone().receive(LONG_POLL));
            }
            while deletes.try_join_next().is_some() {}
            if !receipts.is_empty() && deletes.len() < MAX_DELETES {
                let this = self.clone();
                deletes.spawn(async move { this.monitor.record_delete(this.queue.delete(receipts).await) });
            }
        }
    }

    async fn receive(self: Arc<Self>, wait: Duration) -> Received {
        let began = self.clock.moment();
        let result = self.queue.receive(wait).await;
        self.monitor.record_receive(result.as_ref().err());
        let Ok(messages) = result else { return Received::Failed };
        if messages.is_empty() {
            self.clock.sleep_until(began + wait.min(MIN_EMPTY_POLL)).await;
        }
        for message in &messages {
            self.handle(message);
        }
        Received::Messages(messages.into_iter().filter_map(|message| message.receipt).collect())
    }

    fn handle(&self, message: &Message) {
        let recipient = Recipient { account: self.sdk.confirmed_account(), region: &self.sdk.region };
        match event::parse(&message.body, recipient) {
            Parsed::Event(event) if self.dispatcher.dispatch(&event) => {
                self.monitor.record_used(event.time.or(message.sent_at));
            }
            Parsed::Event(_) | Parsed::Ignored => self.monitor.ignored.add(1),
            Parsed::Unreadable => self.monitor.unreadable.add(1),
        }
    }
}
