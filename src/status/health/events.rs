//! A failing event queue. It only degrades the gateway, whose answers stay as fresh as they state.

use super::{Concern, Severity};
use crate::service::events::QueueState;
use crate::status::CloudStatus;

pub fn concern(cloud: &CloudStatus) -> Option<Concern> {
    let trouble = match cloud.cloud.event_queue()?.state {
        QueueState::Unknown | QueueState::Healthy => return None,
        QueueState::Failing => "is failing",
        QueueState::Denied => "denies access",
        QueueState::Missing => "does not exist",
    };
    let text = format!("the event queue of {} {trouble}", cloud.name());
    Some(Concern { status: Severity::Degraded, clouds: vec![cloud.name().to_owned()], text })
}
