//! Says in words what a request did to the ledger.

use crate::model::audit::{Origin, StateChange, Topic};
use crate::model::reservation::{Availability, Change, Event, LedgerState, Request};

/// `before` does not have `changes` yet.
pub fn entries(origin: Origin, request: &Request, changes: &[Change], before: &LedgerState) -> Vec<StateChange> {
    let describe = |change: &Change| {
        let id = change.reservation();
        let entry = |topic, action, summary| origin.change(topic, action, Some(id.as_str()), summary);
        let of_instance = |action, what, instance: &str| StateChange {
            instance: Some(instance.to_owned()),
            ..entry(Topic::Slots, action, format!("report the {what} of {instance}"))
        };
        Some(match (change, request) {
            (Change::Report(_, report), _) => match &report.event {
                Event::Launch { instance, .. } => of_instance("report-launch", "launch", instance.as_str()),
                Event::Termination { instance } => of_instance("report-termination", "termination", instance.as_str()),
                Event::Unavailable => {
                    entry(Topic::Reservations, "mark-unavailable", "mark as having no free slot".into())
                }
                Event::SetByHand { available } => {
                    let Availability { free, marked_unavailable, .. } = before.availability(id, origin.at)?;
                    let lifted = if marked_unavailable { ", and lift the unavailable mark" } else { "" };
                    let summary = format!("set the free count from {free} to {available}{lifted}");
                    entry(Topic::Reservations, "set-count", summary)
                }
            },
            (Change::Claim(_, claim), Request::Claim { .. }) => {
                entry(Topic::Slots, "claim", format!("claim {} as {}", slots(claim.count), claim.id.as_str()))
            }
            (Change::Claim(_, claim), Request::Release { .. }) => {
                let summary =
                    format!("release {}, the claim of {} on {}", claim.id.as_str(), claim.client, slots(claim.count));
                entry(Topic::Reservations, "release-claim", summary)
            }
            // A launch that takes a claim's slot has its entry already.
            _ => return None,
        })
    };
    changes.iter().filter_map(describe).collect()
}

fn slots(count: u32) -> String {
    format!("{count} {}", if count == 1 { "slot" } else { "slots" })
}
