//! The metrics of a cloud's event queue.

use super::Families;
use crate::service::events::QueueState;
use crate::status::CloudStatus;

impl Families {
    pub(super) fn events(&mut self, status: &CloudStatus) {
        let Some(queue) = status.cloud.event_queue() else { return };
        let cloud = ("cloud", status.name());
        for state in QueueState::ALL {
            let help = "1 for the state that the event queue is in, 0 for the others.";
            self.gauge("event_queue_state", help, &[cloud, ("state", state.as_str())], f64::from(state == queue.state));
        }
        if let Some(age) = queue.since_last_receive {
            let help = "Time since a receive last succeeded, with or without messages.";
            self.gauge("event_queue_last_receive_age_seconds", help, &[cloud], age.as_secs_f64());
        }
        for ((action, outcome), count) in &queue.calls {
            let labels = [cloud, ("action", action), ("outcome", outcome.as_str())];
            self.counter("event_queue_calls", "Attempts at a call to the event queue.", &labels, *count);
        }
        for (result, count) in [("used", queue.used), ("ignored", queue.ignored), ("unreadable", queue.unreadable)] {
            self.counter("events", "Messages received from the event queue.", &[cloud, ("result", result)], count);
        }
        let help = "Time from a used event until it was received.";
        self.histogram("event_delay_seconds", help, status.name(), &queue.delays);
    }
}
