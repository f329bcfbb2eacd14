//! Reads the body of one message. Only `source`, `detail-type` and `detail` are required.

use serde_json::Value;

use super::{Event, Expected, InstanceState, Parsed, Recipient, cloudtrail};

pub fn parse(body: &str, recipient: Recipient) -> Parsed {
    let Some(envelope) = unwrapped(body) else { return Parsed::Unreadable };
    let text = |name: &str| envelope[name].as_str();
    let detail = &envelope["detail"];
    let (Some(source), Some(kind), true) = (text("source"), text("detail-type"), detail.is_object()) else {
        return Parsed::Unreadable;
    };
    let is_foreign = text("region").is_some_and(|region| region != recipient.region)
        || text("account").zip(recipient.account).is_some_and(|(named, own)| named != own);
    if is_foreign {
        return Parsed::Ignored;
    }

    let mut event = Event { time: text("time").and_then(|time| time.parse().ok()), ..Event::default() };
    // Most tags and calls concern other things, while every other known type must name something.
    let without_ids = match (source, kind) {
        ("aws.ec2" | "aws.autoscaling", "AWS API Call via CloudTrail") => {
            cloudtrail::read(&mut event, detail, source == "aws.autoscaling");
            Parsed::Ignored
        }
        ("aws.tag", "Tag Change on Resource") if detail["service"] == "ec2" => {
            read_tag_change(&mut event, &envelope["resources"]);
            Parsed::Ignored
        }
        ("aws.ec2", _) if read_ec2(&mut event, kind, detail) => Parsed::Unreadable,
        ("aws.autoscaling", _) if kind.starts_with("EC2 Instance") => {
            read_auto_scaling(&mut event, kind, detail);
            Parsed::Unreadable
        }
        _ => Parsed::Ignored,
    };
    if event.id_count() == 0 { without_ids } else { Parsed::Event(event) }
}

/// Takes off one SNS wrapper, if there is one.
fn unwrapped(body: &str) -> Option<Value> {
    let outer: Value = serde_json::from_str(body.trim_start_matches('\u{feff}')).ok()?;
    if outer["Type"] == "Notification" { serde_json::from_str(outer["Message"].as_str()?).ok() } else { Some(outer) }
}

/// False for an unknown type.
fn read_ec2(event: &mut Event, kind: &str, detail: &Value) -> bool {
    let id_field = match kind {
        "EC2 Instance State-change Notification" => {
            let state = detail["state"].as_str().and_then(|state| state.parse().ok());
            event.expected = state.map_or(Expected::DIFFERENCE, Expected::state);
            "instance-id"
        }
        "EC2 Spot Instance Interruption Warning"
        | "EC2 Instance Rebalance Recommendation"
        | "EC2 Capacity Reservation Instance Interruption Warning" => "instance-id",
        "EC2 AMI State Change" => "ImageId",
        _ if kind.starts_with("EC2 Capacity Reservation") || kind.starts_with("Capacity Block") => {
            "capacity-reservation-id"
        }
        _ => return false,
    };
    event.add_id(detail[id_field].as_str().unwrap_or_default());
    true
}

fn read_auto_scaling(event: &mut Event, kind: &str, detail: &Value) {
    event.add_group(detail["AutoScalingGroupName"].as_str().unwrap_or_default());
    event.add_id(detail["EC2InstanceId"].as_str().unwrap_or_default());
    event.expected = match kind {
        "EC2 Instance Launch Successful" => Expected::state(InstanceState::Pending),
        "EC2 Instance Terminate Successful" => Expected::state(InstanceState::ShuttingDown),
        _ => Expected::default(),
    };
}

/// The id is only at the end of the resource's ARN.
fn read_tag_change(event: &mut Event, resources: &Value) {
    event.expected = Expected::DIFFERENCE;
    let arns = resources.as_array().into_iter().flatten().filter_map(Value::as_str);
    for (_, id) in arns.filter_map(|arn| arn.rsplit_once('/')) {
        event.add_id(id);
    }
}
