//! A node template as a Kubernetes `Node` in protobuf: the few fields that an autoscaler reads.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::model::node_group::quantity;
use crate::service::node_groups::Template;

/// The autoscaler replaces it, in the name and in the label.
const NAME: &str = "template-node";

#[derive(Message)]
struct Node {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
    #[prost(message, required, tag = 2)]
    spec: Spec,
    #[prost(message, required, tag = 3)]
    status: Status,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(btree_map = "string, string", tag = 11)]
    labels: BTreeMap<String, String>,
}

#[derive(Message)]
struct Spec {
    #[prost(message, repeated, tag = 5)]
    taints: Vec<Taint>,
}

#[derive(Message)]
struct Taint {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(string, tag = 2)]
    value: String,
    #[prost(string, tag = 3)]
    effect: String,
}

#[derive(Message)]
struct Status {
    #[prost(btree_map = "string, message", tag = 1)]
    capacity: BTreeMap<String, Quantity>,
    #[prost(btree_map = "string, message", tag = 2)]
    allocatable: BTreeMap<String, Quantity>,
    #[prost(message, repeated, tag = 4)]
    conditions: Vec<Condition>,
}

#[derive(Message, PartialEq)]
struct Quantity {
    #[prost(string, tag = 1)]
    text: String,
}

#[derive(Message)]
struct Condition {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 2)]
    status: String,
}

/// `reserved` is taken off what pods may use.
pub fn encode(template: &Template, reserved: &BTreeMap<String, String>) -> Bytes {
    let mut labels = template.labels.clone();
    labels.insert("kubernetes.io/hostname".into(), NAME.into());
    let taints = template.taints.iter().cloned();
    let taints = taints.map(|taint| Taint { key: taint.key, value: taint.value, effect: taint.effect }).collect();

    let mut status = Status::default();
    for (resource, amount) in &template.capacity {
        let left = reserved.get(resource).and_then(|reserved| subtract(amount, reserved));
        status.capacity.insert(resource.clone(), Quantity { text: amount.clone() });
        status.allocatable.insert(resource.clone(), Quantity { text: left.unwrap_or_else(|| amount.clone()) });
    }
    status.conditions.push(Condition { kind: "Ready".into(), status: "True".into() });
    Node { metadata: Metadata { name: NAME.into(), labels }, spec: Spec { taints }, status }.encode_to_vec().into()
}

fn subtract(amount: &str, reserved: &str) -> Option<String> {
    let left = (quantity::parse(amount)? - quantity::parse(reserved.trim())?).max(0.0);
    Some(if left.fract() == 0.0 { format!("{left}") } else { format!("{}m", (left * 1000.0).round()) })
}
