use proptest::prelude::*;
use serde_json::{Value, json};

use super::InstanceState::{Pending, Running, ShuttingDown, Stopped, Stopping, Terminated};
use super::*;

const OWN: Recipient = Recipient { account: Some("111122223333"), region: "eu-west-1" };
const INSTANCE: &str = "i-0123456789abcdef0";
const RESERVATION: &str = "cr-0123456789abcdef0";
const IMAGE: &str = "ami-01234567";
const STATE_CHANGE: &str = "EC2 Instance State-change Notification";
const API_CALL: &str = "AWS API Call via CloudTrail";

fn envelope(source: &str, kind: &str, detail: Value) -> Value {
    json!({
        "version": "0", "source": source, "detail-type": kind, "account": "111122223333", "region": "eu-west-1",
        "time": "2026-03-01T10:00:00Z", "resources": [], "detail": detail
    })
}

fn stopped() -> Value {
    envelope("aws.ec2", STATE_CHANGE, json!({ "instance-id": INSTANCE, "state": "stopped" }))
}

fn read(message: &Value) -> Parsed {
    parse(&message.to_string(), OWN)
}

/// Everything that the event names, joined by spaces, and what it expects.
#[track_caller]
fn named(message: &Value) -> (String, Expected) {
    let Parsed::Event(event) = read(message) else { panic!("{message} is {:?}", read(message)) };
    let mut ids: Vec<_> = event.instances.iter().map(ToString::to_string).collect();
    ids.extend(event.groups);
    ids.extend(event.reservations.iter().map(ToString::to_string));
    ids.extend(event.images.iter().map(ToString::to_string));
    (ids.join(" "), event.expected)
}

#[test]
fn each_event_of_ec2_names_its_subject() {
    assert_eq!(named(&stopped()), (INSTANCE.into(), Expected::state(Stopped)));
    let new_state = envelope("aws.ec2", STATE_CHANGE, json!({ "instance-id": INSTANCE, "state": "dozing" }));
    assert_eq!(named(&new_state), (INSTANCE.into(), Expected::DIFFERENCE));
    for (kind, field, id) in [
        ("EC2 Spot Instance Interruption Warning", "instance-id", INSTANCE),
        ("EC2 Instance Rebalance Recommendation", "instance-id", INSTANCE),
        ("EC2 Capacity Reservation Instance Interruption Warning", "instance-id", INSTANCE),
        ("EC2 Capacity Reservation Active", "capacity-reservation-id", RESERVATION),
        ("EC2 Capacity Reservation Cancelled", "capacity-reservation-id", RESERVATION),
        ("Capacity Block Delivered", "capacity-reservation-id", RESERVATION),
        ("Capacity Block Reservation Expiration Warning", "capacity-reservation-id", RESERVATION),
        ("EC2 AMI State Change", "ImageId", IMAGE),
    ] {
        assert_eq!(named(&envelope("aws.ec2", kind, json!({ field: id }))), (id.into(), Expected::default()), "{kind}");
        assert_eq!(read(&envelope("aws.ec2", kind, json!({ field: "i-*" }))), Parsed::Unreadable, "{kind}");
    }
}

#[test]
fn an_event_of_auto_scaling_names_the_group_and_any_instance() {
    for (kind, instance, expected) in [
        ("EC2 Instance Launch Successful", INSTANCE, Expected::state(Pending)),
        ("EC2 Instance Launch Unsuccessful", "", Expected::default()),
        ("EC2 Instance Terminate Successful", INSTANCE, Expected::state(ShuttingDown)),
        ("EC2 Instance Terminate Unsuccessful", INSTANCE, Expected::default()),
        ("EC2 Instance-launch Lifecycle Action", INSTANCE, Expected::default()),
        ("EC2 Instance-terminate Lifecycle Action", INSTANCE, Expected::default()),
    ] {
        let detail = json!({ "AutoScalingGroupName": "web", "EC2InstanceId": instance, "StatusCode": "InProgress" });
        let ids = format!("{instance} web").trim().to_owned();
        assert_eq!(named(&envelope("aws.autoscaling", kind, detail)), (ids, expected), "{kind}");
    }
}

#[test]
fn a_tag_change_names_the_end_of_its_arn() {
    let change = |service: &str, resource: &str| {
        let mut message = envelope("aws.tag", "Tag Change on Resource", json!({ "service": service, "version": 3.0 }));
        message["resources"] = json!([format!("arn:aws:ec2:eu-west-1:111122223333:{resource}")]);
        message
    };
    for (kind, id) in [("instance", INSTANCE), ("capacity-reservation", RESERVATION), ("image", IMAGE)] {
        assert_eq!(named(&change("ec2", &format!("{kind}/{id}"))), (id.into(), Expected::DIFFERENCE));
    }
    assert_eq!(read(&change("ec2", "subnet/subnet-01234567")), Parsed::Ignored);
    assert_eq!(read(&change("ssm", &format!("parameter/{INSTANCE}"))), Parsed::Ignored);
}

#[test]
fn a_recorded_call_names_its_ids_wherever_they_are() {
    let call = |source, action: &str, request: Value, response: Value| {
        let detail = json!({
            "eventName": action, "requestParameters": request, "responseElements": response,
            "userIdentity": { "principalId": "i-0fffffffffffffff0" }
        });
        envelope(source, API_CALL, detail)
    };
    let launched = json!({ "instancesSet": { "items": [{ "instanceId": INSTANCE, "imageId": IMAGE }] } });
    let fleet =
        json!({ "CreateFleetResponse": { "fleetInstanceSet": { "item": { "instanceIds": { "item": INSTANCE } } } } });
    let tagged =
        json!({ "resourcesSet": { "items": [{ "resourceId": IMAGE }] }, "tagSet": [{ "value": "ami-builder" }] });
    for (action, request, response, ids) in [
        ("RunInstances", Value::Null, launched, INSTANCE),
        ("CreateFleet", json!(""), fleet, INSTANCE),
        ("ModifyInstanceAttribute", json!({ "instanceId": INSTANCE }), Value::Null, INSTANCE),
        ("CreateTags", tagged, Value::Null, IMAGE),
        ("DeregisterImage", json!({ "imageId": IMAGE }), Value::Null, IMAGE),
        ("CancelCapacityReservation", json!({ "Request": { "Id": RESERVATION } }), Value::Null, RESERVATION),
    ] {
        assert_eq!(named(&call("aws.ec2", action, request, response)), (ids.into(), Expected::DIFFERENCE), "{action}");
    }
    for request in [json!({ "autoScalingGroupName": "web" }), json!({ "tags": [{ "resourceId": "web" }] })] {
        assert_eq!(named(&call("aws.autoscaling", "Any", request, Value::Null)).0, "web");
    }
    assert_eq!(read(&call("aws.ec2", "CreateVpc", Value::Null, Value::Null)), Parsed::Ignored);

    let mut failed = call("aws.ec2", "StopInstances", json!({ "instanceId": INSTANCE }), Value::Null);
    failed["detail"]["errorCode"] = json!("Server.InternalError");
    assert_eq!(named(&failed), (INSTANCE.into(), Expected::default()));
    failed["detail"]["errorCode"] = json!("Client.DryRunOperation");
    assert_eq!(read(&failed), Parsed::Ignored);
}

#[test]
fn one_event_names_a_bounded_number_of_ids() {
    let ids: Vec<_> = (0..MAX_IDS * 2).map(|n| format!("i-{n:017x}")).collect();
    let message = envelope("aws.ec2", API_CALL, json!({ "requestParameters": ids }));
    assert_eq!(named(&message).0.split(' ').count(), MAX_IDS);
}

#[test]
fn only_a_stated_account_or_region_can_be_foreign() {
    for field in ["account", "region"] {
        let mut message = stopped();
        message[field] = json!("other");
        assert_eq!(read(&message), Parsed::Ignored);
        let with_unknown_account = parse(&message.to_string(), Recipient { account: None, ..OWN });
        assert_eq!(with_unknown_account == Parsed::Ignored, field == "region");
        message.as_object_mut().unwrap().remove(field);
        assert_eq!(read(&message), read(&stopped()));
    }
}

#[test]
fn a_notification_is_unwrapped_once() {
    let wrap = |message: Value| json!({ "Type": "Notification", "Message": message.to_string() });
    assert_eq!(read(&wrap(stopped())), read(&stopped()));
    assert_eq!(read(&wrap(wrap(stopped()))), Parsed::Unreadable);
}

#[test]
fn junk_is_unreadable_and_an_unknown_type_is_ignored() {
    for body in ["", "hello", "null", "[]", "{}", r#"{"source":"aws.ec2"}"#, &"[".repeat(100_000)] {
        assert_eq!(parse(body, OWN), Parsed::Unreadable);
    }
    for (source, kind) in [("aws.ec2", "EBS Volume Notification"), ("my.app", STATE_CHANGE)] {
        assert_eq!(read(&envelope(source, kind, json!({ "instance-id": INSTANCE }))), Parsed::Ignored);
    }
}

#[test]
fn a_state_is_met_by_itself_or_by_what_follows_it() {
    let met = |announced, shown| Expected::state(announced).is_met(shown, false);
    assert!(met(Pending, Some(Running)) && met(Stopping, Some(Stopped)) && met(Running, Some(Terminated)));
    assert!(!met(Running, Some(Pending)) && !met(Pending, Some(Stopped)) && !met(Pending, None));
    for (first, second) in [(Pending, Running), (Running, Pending)] {
        assert_eq!(Expected::state(first).and(Expected::state(second)), Expected::state(Running));
    }
    let both = Expected::state(Running).and(Expected::DIFFERENCE);
    assert!(both.is_met(Some(Running), true) && !both.is_met(Some(Running), false));
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = prop_oneof![".{0,12}", "(arn:a/)?(i|cr|ami)-[0-9a-fA-Fé]{7,17}"];
    let leaf = prop_oneof![Just(Value::Null), any::<f64>().prop_map(Value::from), text.prop_map(Value::from)];
    let key = "instance-id|state|ImageId|AutoScalingGroupName|requestParameters|errorCode|service|[a-z]{1,4}";
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(key, inner, 0..4).prop_map(|fields| json!(fields)),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_message_causes_a_panic(
        source in "aws\\.(ec2|autoscaling|tag)",
        kind in prop::sample::select(vec![STATE_CHANGE, API_CALL, "Tag Change on Resource", "EC2 AMI State Change"]),
        detail in any_json(),
        field in "time|resources|account|Type|Message",
        noise in any_json(),
        cut in 0..400usize,
    ) {
        let mut message = envelope(&source, kind, detail);
        message[field] = noise;
        if let Parsed::Event(event) = read(&message) {
            prop_assert!((1..=MAX_IDS).contains(&event.id_count()));
        }
        let text = message.to_string();
        parse(&text[..text.floor_char_boundary(cut)], OWN);
    }
}
