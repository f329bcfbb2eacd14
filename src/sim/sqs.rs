//! SQS queues, as far as their reader sees them: long polls, visibility and deletes in batches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::wire::{Answer, Refusal, Reply, Request};
use super::world::{Time, World, later, uuid};
use super::{AWS_ACCOUNT, AWS_REGION, State};

const CONTENT_TYPE: &str = "application/x-amz-json-1.0";
const NO_MESSAGES: &str = "{}";
const MISSING_QUEUE: &str = "QueueDoesNotExist";

#[derive(Default)]
pub(super) struct Queues {
    by_name: HashMap<String, Queue>,
    sent: u64,
    /// Wakes the long polls.
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Queue {
    /// By serial number.
    messages: BTreeMap<u64, Message>,
    /// How many of the next entries of a delete fail.
    failing_deletes: usize,
}

struct Message {
    body: String,
    sent_at: Time,
    visible_at: Time,
    receives: u32,
}

/// Steers the queues.
pub struct Sqs<'a>(pub(super) &'a State);

impl Sqs<'_> {
    /// Returns its URL, whose host is a reserved name. An existing queue stays as it is.
    pub fn create(&self, name: &str) -> String {
        self.0.world().queues.by_name.entry(name.to_owned()).or_default();
        format!("https://sqs.invalid/{AWS_ACCOUNT}/{name}")
    }

    pub fn delete(&self, name: &str) {
        let queues = &mut self.0.world().queues;
        assert!(queues.by_name.remove(name).is_some(), "the simulator has no queue {name}");
        queues.changed.notify_waiters();
    }

    /// The messages arrive together.
    pub fn send(&self, name: &str, bodies: impl IntoIterator<Item = impl ToString>) {
        let world = &mut *self.0.world();
        let Queues { by_name, sent, changed } = &mut world.queues;
        let queue = by_name.get_mut(name).unwrap_or_else(|| panic!("the simulator has no queue {name}"));
        for body in bodies {
            *sent += 1;
            let message = Message { body: body.to_string(), sent_at: world.now, visible_at: world.now, receives: 0 };
            queue.messages.insert(*sent, message);
        }
        changed.notify_waiters();
    }

    /// The messages that have not been deleted, hidden ones too. `None` without such a queue.
    pub fn messages(&self, name: &str) -> Option<usize> {
        self.0.world().queues.by_name.get(name).map(|queue| queue.messages.len())
    }

    /// The next `count` messages to be deleted stay, and are reported as failed in a reply of 200.
    pub fn fail_deletes(&self, name: &str, count: usize) {
        let queues = &mut self.0.world().queues.by_name;
        queues.get_mut(name).unwrap_or_else(|| panic!("the simulator has no queue {name}")).failing_deletes = count;
    }
}

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    let name = queue_name(request);
    let missing = || Refusal::new(MISSING_QUEUE, "The specified queue does not exist.");
    let queue = world.queues.by_name.get_mut(name).ok_or_else(missing)?;
    let body = match request.action.as_str() {
        "ReceiveMessage" => queue.receive(request, world.now)?,
        "DeleteMessageBatch" => queue.delete(&request.json["Entries"])?,
        "GetQueueAttributes" => {
            json!({ "Attributes": { "QueueArn": format!("arn:aws:sqs:{AWS_REGION}:{AWS_ACCOUNT}:{name}") } })
        }
        action => return Err(Refusal::unknown_action(action)),
    };
    Ok(Reply::new(CONTENT_TYPE, body.to_string()))
}

/// Holds back a receive's empty reply until there are messages, or its wait has passed on the clock.
pub(super) async fn long_poll(state: &State, request: &Request, mut reply: Reply) -> Reply {
    let wait = Duration::from_secs(request.json["WaitTimeSeconds"].as_u64().unwrap_or(0));
    let ends_at = later(state.clock.now(), wait);
    let changed = state.world().queues.changed.clone();
    while reply.body == NO_MESSAGES && state.clock.now() < ends_at {
        // Created before the queue is looked at, so that a message sent in between is not missed.
        let sent = changed.notified();
        let visible_at = state.world().queues.by_name.get(queue_name(request)).map_or(Time::MIN_UTC, Queue::visible_at);
        let pause = (visible_at.min(ends_at) - state.clock.now()).to_std().unwrap_or_default();
        tokio::select! {
            () = sent => {}
            () = state.clock.sleep(pause) => {}
            () = state.stopped.cancelled() => break,
        }
        let answer = answer(&mut state.world(), request);
        reply = answer.unwrap_or_else(|refusal| request.refuse(&refusal));
    }
    reply
}

/// The header holds the code of SQS's older protocol, which SDKs prefer.
pub(super) fn refuse(Refusal { code, message, status }: &Refusal) -> Reply {
    let older_code = if code == MISSING_QUEUE { "AWS.SimpleQueueService.NonExistentQueue" } else { code };
    let party = if *status < 500 { "Sender" } else { "Receiver" };
    let body = json!({ "__type": format!("com.amazonaws.sqs#{code}"), "message": message });
    Reply::new(CONTENT_TYPE, body.to_string()).header("x-amzn-query-error", format!("{older_code};{party}"))
}

impl Queue {
    /// When it next has a message to give.
    fn visible_at(&self) -> Time {
        self.messages.values().map(|message| message.visible_at).min().unwrap_or(Time::MAX_UTC)
    }

    fn receive(&mut self, request: &Request, now: Time) -> Result<Value, Refusal> {
        let most = number(request, "MaxNumberOfMessages", 1, 1..=10)?;
        let hidden_for = Duration::from_secs(number(request, "VisibilityTimeout", 30, 0..=43_200)?);
        number(request, "WaitTimeSeconds", 0, 0..=20)?;
        let visible = self.messages.iter_mut().filter(|(_, message)| message.visible_at <= now);
        let mut received = Vec::new();
        for (serial, message) in visible.take(most as usize) {
            message.visible_at = later(now, hidden_for);
            message.receives += 1;
            received.push(json!({
                "MessageId": uuid(*serial),
                "ReceiptHandle": format!("{serial}-{}", message.receives),
                "Body": message.body,
                "Attributes": {
                    "SentTimestamp": message.sent_at.timestamp_millis().to_string(),
                    "ApproximateReceiveCount": message.receives.to_string(),
                },
            }));
        }
        Ok(if received.is_empty() { json!({}) } else { json!({ "Messages": received }) })
    }

    fn delete(&mut self, entries: &Value) -> Result<Value, Refusal> {
        let entries = entries.as_array().map(Vec::as_slice).unwrap_or_default();
        let ids: HashSet<_> = entries.iter().map(|entry| entry["Id"].as_str()).collect();
        match entries.len() {
            0 => return Err(Refusal::new("EmptyBatchRequest", "The batch has no entries.")),
            11.. => return Err(Refusal::new("TooManyEntriesInBatchRequest", "A batch has at most 10 entries.")),
            count if count > ids.len() => return Err(Refusal::new("BatchEntryIdsNotDistinct", "An id is repeated.")),
            _ => {}
        }
        let mut successful = Vec::new();
        let mut failed = Vec::new();
        for entry in entries {
            match self.delete_one(entry["ReceiptHandle"].as_str().unwrap_or_default()) {
                Ok(()) => successful.push(json!({ "Id": entry["Id"] })),
                Err(code) => {
                    failed.push(json!({ "Id": entry["Id"], "Code": code, "SenderFault": code != "InternalError" }))
                }
            }
        }
        Ok(json!({ "Successful": successful, "Failed": failed }))
    }

    /// The handle of an earlier receive succeeds, and deletes nothing.
    fn delete_one(&mut self, handle: &str) -> Result<(), &'static str> {
        let parts = handle.split_once('-').and_then(|(serial, receive)| serial.parse().ok().zip(receive.parse().ok()));
        let (serial, receive): (u64, u32) = parts.ok_or("ReceiptHandleIsInvalid")?;
        if self.failing_deletes > 0 {
            self.failing_deletes -= 1;
            return Err("InternalError");
        }
        if self.messages.get(&serial).is_some_and(|message| message.receives == receive) {
            self.messages.remove(&serial);
        }
        Ok(())
    }
}

fn queue_name(request: &Request) -> &str {
    request.json["QueueUrl"].as_str().and_then(|url| url.rsplit('/').next()).unwrap_or_default()
}

fn number(request: &Request, name: &str, default: u64, range: std::ops::RangeInclusive<u64>) -> Result<u64, Refusal> {
    let given = request.json.get(name).map_or(Some(default), Value::as_u64);
    let invalid = || Refusal::new("InvalidParameterValue", format!("{name} must be in {range:?}."));
    given.filter(|number| range.contains(number)).ok_or_else(invalid)
}
