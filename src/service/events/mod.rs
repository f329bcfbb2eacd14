//! Hears of changes from a cloud's event queue.
//!
//! An event only has the things that it names read again. It is never believed, and no answer is
//! fresh for longer because of it, so events may be lost, repeated, late or false.
//!
//! Each part uses only those below it:
//!
//! | Part | Job |
//! |---|---|
//! | `reader` | Receives and deletes messages |
//! | `dispatch` | Hands what an event names to the service that holds it |
//! | `marks` | The groups, reservations or images that wait to be read again |
//! | `monitor` | The queue's state and counters |

mod dispatch;
mod marks;
mod monitor;
mod reader;

use std::sync::Arc;

use self::dispatch::Dispatcher;
pub use self::dispatch::Targets;
use self::monitor::Monitor;
pub use self::monitor::{QueueState, QueueStatus};
use self::reader::QueueReader;
use super::Shared;
use crate::cloud::Connection;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::queue::QueueClient;

pub struct Events {
    queue: Arc<QueueClient>,
    monitor: Arc<Monitor>,
}

impl Events {
    /// Waits for no call.
    pub fn start(shared: &Shared, connection: &Connection, sdk: &Sdk, url: &str, targets: Targets) -> Self {
        let cloud = &connection.settings.name;
        let queue = Arc::new(QueueClient::new(connection, sdk, url));
        let monitor = Arc::new(Monitor::new(cloud, shared.clock.clone()));
        let reader = Arc::new(QueueReader {
            queue: queue.clone(),
            sdk: sdk.clone(),
            dispatcher: Dispatcher::start(shared, &connection.settings, targets),
            monitor: monitor.clone(),
            clock: shared.clock.clone(),
        });
        shared.tasks.supervise(format!("{cloud}/event queue"), move || reader.clone().run());
        Self { queue, monitor }
    }

    pub fn status(&self) -> QueueStatus {
        self.monitor.status(self.queue.stats())
    }
}
