//! The state of a cloud's event queue as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use crate::service::events::{QueueState, QueueStatus};

/// The queue in `events_queue`. Its counts are since the start, whatever the window.
#[derive(Serialize, ToSchema)]
pub struct EventQueueStats {
    state: QueueState,
    /// Since a receive last succeeded, with or without messages. Null if none has.
    #[schema(required)]
    last_receive_seconds: Option<f64>,
    /// From the latest used event's own time, which has whole seconds, until it was received.
    #[schema(required)]
    delay_seconds: Option<f64>,
    /// Events that marked something to be read again.
    used: u64,
    /// Events of other accounts, regions or types, dry runs, and those about nothing that is served.
    ignored: u64,
    /// Messages that are not events, or lack their id.
    unreadable: u64,
    /// The latest call to the queue that failed, however long ago.
    #[schema(required, example = "ReceiveMessage: AccessDenied: not authorized")]
    last_error: Option<String>,
}

impl From<QueueStatus> for EventQueueStats {
    fn from(queue: QueueStatus) -> Self {
        Self {
            state: queue.state,
            last_receive_seconds: queue.since_last_receive.map(|age| age.as_secs_f64()),
            delay_seconds: queue.last_delay.map(|delay| delay.as_secs_f64()),
            used: queue.used,
            ignored: queue.ignored,
            unreadable: queue.unreadable,
            last_error: queue.last_error.map(|last| format!("{}: {}", last.action, last.error)),
        }
    }
}
