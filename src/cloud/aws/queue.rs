//! The SQS queue that holds a cloud's events. Its URL is only a parameter: every call goes to the
//! SDK's SQS endpoint.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, MessageSystemAttributeName, QueueAttributeName};
use chrono::{DateTime, Utc};

use crate::cloud::aws_sdk::{Sdk, classify};
use crate::cloud::{Action, CloudError, Connection, Kind, Upstream, UpstreamStats};
use crate::config::{BudgetSettings, CloudSettings};
use crate::flow::budget::Priority;

const RECEIVE: Action = Action::new("ReceiveMessage");
const DELETE: Action = Action::new("DeleteMessageBatch");
const GET_ATTRIBUTES: Action = Action::new("GetQueueAttributes");
const MISSING_QUEUE: [&str; 2] = ["QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"];

/// SQS allows no more in one call.
const MAX_MESSAGES: i32 = 10;
pub const LONG_POLL: Duration = Duration::from_secs(10);
/// Overrides the queue's own, under which a message that cannot be deleted might return at once.
pub const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(30);
/// SQS allows far more. Background work gets half, which is 2,000 messages at once and each second.
const BUDGET: BudgetSettings = BudgetSettings { rate: 400.0, burst: 400 };

pub struct Message {
    pub body: String,
    pub receipt: Option<String>,
    pub sent_at: Option<DateTime<Utc>>,
}

pub struct QueueClient {
    upstream: Arc<Upstream>,
    sqs: aws_sdk_sqs::Client,
    url: String,
}

impl QueueClient {
    pub fn new(connection: &Connection, sdk: &Sdk, url: &str) -> Self {
        let cloud = &*connection.settings;
        // An attempt gets half of this: the long poll, and then as long as any other read.
        let timeout = LONG_POLL * 2 + cloud.timeout;
        let settings = CloudSettings { timeout, budget: BUDGET, max_attempts: 1, ..cloud.clone() };
        Self { upstream: connection.upstream.beside(settings), sqs: sdk.sqs.clone(), url: url.to_owned() }
    }

    /// Waits up to `wait`, which is at most [`LONG_POLL`], for the first message.
    pub async fn receive(&self, wait: Duration) -> Result<Vec<Message>, CloudError> {
        let request = self
            .sqs
            .receive_message()
            .queue_url(&self.url)
            .max_number_of_messages(MAX_MESSAGES)
            .wait_time_seconds(wait.as_secs() as i32)
            .visibility_timeout(VISIBILITY_TIMEOUT.as_secs() as i32)
            .message_system_attribute_names(MessageSystemAttributeName::SentTimestamp);
        let call = || async { request.clone().send().await.map_err(classify).map_err(reclassify) };
        let reply = self.upstream.read(&RECEIVE, Priority::Background, call).await?;
        Ok(reply.messages.unwrap_or_default().into_iter().map(message).collect())
    }

    /// Takes the receipts of one receive. Fails if any message is left, though SQS then answers 200.
    pub async fn delete(&self, receipts: Vec<String>) -> Result<(), CloudError> {
        let entry = |(index, receipt): (usize, String)| {
            DeleteMessageBatchRequestEntry::builder().id(index.to_string()).receipt_handle(receipt).build().ok()
        };
        let entries = receipts.into_iter().enumerate().filter_map(entry).collect();
        let request = self.sqs.delete_message_batch().queue_url(&self.url).set_entries(Some(entries));
        let call = || async { request.clone().send().await.map_err(classify).map_err(reclassify) };
        // Deleting twice is harmless, so this needs none of a write's care.
        let reply = self.upstream.read(&DELETE, Priority::Background, call).await?;
        let Some(first) = reply.failed.first() else { return Ok(()) };
        let message = format!("SQS kept {} of the messages that it was asked to delete", reply.failed.len());
        Err(CloudError { code: Some(first.code.clone()), ..CloudError::new(Kind::Rejected, message) })
    }

    /// Shows that the queue exists. A receive would hide messages from a running gateway.
    pub async fn probe(&self) -> Result<(), CloudError> {
        let request =
            self.sqs.get_queue_attributes().queue_url(&self.url).attribute_names(QueueAttributeName::QueueArn);
        let call = || async { request.clone().send().await.map_err(classify).map_err(reclassify) };
        self.upstream.read(&GET_ATTRIBUTES, Priority::Background, call).await.map(drop)
    }

    pub fn stats(&self) -> UpstreamStats {
        self.upstream.stats()
    }
}

fn message(received: aws_sdk_sqs::types::Message) -> Message {
    let sent = received.attributes().and_then(|all| all.get(&MessageSystemAttributeName::SentTimestamp));
    let sent_at = sent.and_then(|millis| DateTime::from_timestamp_millis(millis.parse().ok()?));
    Message { body: received.body.unwrap_or_default(), receipt: received.receipt_handle, sent_at }
}

/// For the codes that only SQS has.
fn reclassify(error: CloudError) -> CloudError {
    if MISSING_QUEUE.iter().any(|code| error.has_code(code)) {
        let message = "this account and region have no such queue; check `events_queue`".to_owned();
        return CloudError { kind: Kind::NotFound, message, ..error };
    }
    let is_denied = error.code.as_deref().is_some_and(|code| code.contains("AccessDenied"));
    if is_denied { CloudError { kind: Kind::Denied, ..error } } else { error }
}
