//! The JSON API under `/_sim/`, which steers the simulator from other processes. Its calls are not counted.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::wire::Reply;
use super::{GroupSpec, InstanceSpec, InstanceState, Launches, Provider, ReservationSpec, Sim, State, Throttle};

const MAX_SEEDED: usize = 1_000_000;
const MAX_GROUP_SIZE: u32 = 100_000;

type Failure = (u16, String);

pub fn answer(state: &Arc<State>, head: &Parts, body: &[u8]) -> Reply {
    let segments: Vec<_> =
        head.uri.path().split('/').skip(2).map(|s| percent_decode_str(s).decode_utf8_lossy()).collect();
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let sim = Sim { state: state.clone(), _running: None };
    // Browsers send this header across sites, and no web page should steer the simulator.
    let routed = match head.headers.get("origin") {
        Some(_) => Err((403, "requests from web pages are refused".to_owned())),
        None => route(&sim, head.method.as_str(), &segments, body),
    };
    match routed {
        Ok(value) => Reply::json(&value),
        Err((status, error)) => Reply { status, ..Reply::json(&json!({ "error": error })) },
    }
}

fn route(sim: &Sim, method: &str, path: &[&str], body: &[u8]) -> Result<Value, Failure> {
    match (method, path) {
        ("GET", ["calls"]) => {
            let calls = sim.state.calls.lock();
            return Ok(json!({ "total": calls.count("*"), "actions": calls.counts() }));
        }
        ("GET", ["calls", action]) => return Ok(json!({ "count": sim.calls(action), "items": sim.log(action) })),
        ("DELETE", ["calls"]) => sim.reset_calls(),
        ("PUT", ["latency"]) => {
            let Latency { action, seconds } = parse(body)?;
            sim.set_latency(action.as_deref().unwrap_or("*"), seconds);
        }
        ("PUT", ["throttle"]) => {
            let Throttling { action, burst, rate } = parse(body)?;
            sim.set_throttle(action.as_deref().unwrap_or("*"), Some(Throttle { burst, rate }));
        }
        ("DELETE", ["throttle"]) => sim.state.pace.lock().lift_throttles(),
        ("POST", ["faults"]) => sim.inject(parse(body)?),
        ("DELETE", ["faults"]) => sim.heal(),
        ("PATCH", ["switches", "ec2"]) => return patch(&mut sim.state.world().ec2, body),
        ("PATCH", ["switches", "groups"]) => return patch(&mut sim.state.world().groups.switches, body),
        ("POST", ["images"]) => return Ok(json!({ "id": sim.ec2().add_image(parse(body)?) })),
        ("POST", ["parameters"]) => {
            parse::<BTreeMap<String, String>>(body)?.iter().for_each(|(name, value)| sim.ssm().put(name, value));
        }
        ("POST", ["oci-keys"]) => {
            let PublicKey { key_id, public_key_pem } = parse(body)?;
            sim.register_oci_key(&key_id, &public_key_pem).map_err(invalid)?;
        }
        ("POST", ["aws-keys"]) => sim.state.world().aws_keys.add(parse(body)?),
        ("GET", ["credentials"]) => return credentials(sim),
        (_, ["instances", rest @ ..]) => return instances(sim, method, rest, body),
        (_, ["groups", rest @ ..]) => return groups(sim, method, rest, body),
        (_, ["queues", name, rest @ ..]) => return queues(sim, method, name, rest, body),
        (_, ["reservations", rest @ ..]) => return reservations(sim, method, rest, body),
        _ => return Err(no_route()),
    }
    Ok(json!({}))
}

fn instances(sim: &Sim, method: &str, path: &[&str], body: &[u8]) -> Result<Value, Failure> {
    let found = match (method, path) {
        ("GET", []) => return Ok(json!({ "ids": sim.ec2().instance_ids() })),
        ("POST", []) => return Ok(json!({ "id": sim.ec2().launch(parse::<InstanceSpec>(body)?) })),
        ("POST", ["seed"]) => {
            let Seed { count, estate } = parse(body)?;
            if count > MAX_SEEDED {
                return Err(invalid(format!("count: at most {MAX_SEEDED}")));
            }
            return Ok(json!({ "ids": if estate { sim.ec2().seed_estate(count) } else { sim.ec2().seed(count) } }));
        }
        ("POST", ["retag"]) => {
            let Retag { tags, every } = parse(body)?;
            let ids = Vec::from_iter(sim.ec2().instance_ids().into_iter().step_by(every.get()));
            for id in &ids {
                sim.state.world().fleet.update(id, |spec| spec.tags.extend(tags.clone()));
            }
            return Ok(json!({ "count": ids.len() }));
        }
        ("PATCH", [id]) => {
            let InstanceChange { state, tags } = parse(body)?;
            sim.state.world().fleet.update(id, |spec| {
                spec.state = state.unwrap_or(spec.state);
                spec.tags.extend(tags);
            })
        }
        ("DELETE", [id]) => sim.state.world().fleet.remove(id),
        _ => return Err(no_route()),
    };
    if found { Ok(json!({})) } else { Err(not_found("instance")) }
}

fn groups(sim: &Sim, method: &str, path: &[&str], body: &[u8]) -> Result<Value, Failure> {
    let check_size = |size| (size <= MAX_GROUP_SIZE).then_some(()).ok_or_else(|| invalid("a size is at most 100000"));
    let id = match (method, path) {
        ("GET", []) => {
            let world = sim.state.world();
            let summary = |group: &super::groups::Group| json!({ "id": group.id, "provider": group.provider, "name": group.name(), "desired": group.spec.desired });
            return Ok(json!({ "items": world.groups.by_id.values().map(summary).collect::<Vec<_>>() }));
        }
        ("POST", []) => {
            let mut fields: Map<String, Value> = parse(body)?;
            let provider: Provider = serde_json::from_value(fields.remove("provider").unwrap_or_default())
                .map_err(|_| invalid("provider: expected aws, tencent or oci"))?;
            let spec: GroupSpec = serde_path_to_error::deserialize(Value::Object(fields)).map_err(invalid)?;
            check_size(spec.desired.max(spec.max_size))?;
            sim.groups().create(provider, spec)
        }
        (_, [id]) if !sim.state.world().groups.by_id.contains_key(*id) => return Err(not_found("group")),
        ("GET", [id]) => (*id).to_owned(),
        ("PATCH", [id]) => {
            let GroupChange { attach, desired, launches } = parse(body)?;
            check_size(desired.unwrap_or(0))?;
            attach.iter().for_each(|node| sim.groups().attach(id, node));
            sim.groups().update(id, |spec| {
                spec.desired = desired.unwrap_or(spec.desired);
                spec.launches = launches.unwrap_or(spec.launches.clone());
            });
            (*id).to_owned()
        }
        ("DELETE", [id]) => {
            sim.groups().delete(id);
            return Ok(json!({}));
        }
        _ => return Err(no_route()),
    };
    let groups = sim.groups();
    Ok(json!({
        "id": id, "desired": groups.desired(&id), "members": groups.members(&id), "nodes": groups.nodes(&id),
        "writes": groups.writes(&id), "removals": groups.removals(&id),
    }))
}

fn reservations(sim: &Sim, method: &str, path: &[&str], body: &[u8]) -> Result<Value, Failure> {
    match (method, path) {
        ("GET", []) => Ok(json!({ "items": sim.ec2().reservations() })),
        ("POST", []) => Ok(json!({ "id": sim.ec2().add_reservation(parse::<ReservationSpec>(body)?) })),
        ("GET", [id]) => Ok(json!(sim.ec2().reservation(id).ok_or_else(|| not_found("reservation"))?)),
        ("PATCH", [id]) => {
            patch(sim.state.world().reservations.get_mut(id).ok_or_else(|| not_found("reservation"))?, body)
        }
        _ => Err(no_route()),
    }
}

fn queues(sim: &Sim, method: &str, name: &str, path: &[&str], body: &[u8]) -> Result<Value, Failure> {
    let sqs = sim.sqs();
    match (method, path) {
        ("PUT", []) => return Ok(json!({ "url": sqs.create(name) })),
        _ if sqs.messages(name).is_none() => return Err(not_found("queue")),
        ("GET", []) => {}
        ("DELETE", []) => sqs.delete(name),
        ("POST", ["messages"]) => {
            let text = |message: Value| message.as_str().map_or_else(|| message.to_string(), str::to_owned);
            sqs.send(name, parse::<Vec<Value>>(body)?.into_iter().map(text));
        }
        _ => return Err(no_route()),
    }
    Ok(json!({ "messages": sqs.messages(name) }))
}

fn credentials(sim: &Sim) -> Result<Value, Failure> {
    let key = sim.oci_key().map_err(|error| (500, error.to_string()))?;
    Ok(json!({
        "aws": { "region": super::AWS_REGION },
        "tencent": {
            "region": super::TENCENT_REGION,
            "secret_id": super::TENCENT_SECRET_ID,
            "secret_key": super::TENCENT_SECRET_KEY,
        },
        "oci": {
            "region": super::OCI_REGION,
            "tenancy": super::OCI_TENANCY,
            "user": super::OCI_USER,
            "fingerprint": super::OCI_FINGERPRINT,
            "compartment_id": super::OCI_COMPARTMENT,
            "private_key_pem": key.pkcs8_pem,
        },
    }))
}

/// Replaces the fields that `body` names, and returns the result.
fn patch<T: Serialize + DeserializeOwned>(target: &mut T, body: &[u8]) -> Result<Value, Failure> {
    let mut merged = json!(target);
    for (name, value) in parse::<Map<String, Value>>(body)? {
        merged[name] = value;
    }
    *target = serde_path_to_error::deserialize(&merged).map_err(invalid)?;
    Ok(merged)
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    let value: Value = serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(invalid)?;
    serde_path_to_error::deserialize(value).map_err(invalid)
}

/// Reads a length of time that is written as a number of seconds.
pub fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn invalid(reason: impl ToString) -> Failure {
    (400, reason.to_string())
}

fn not_found(kind: &str) -> Failure {
    (404, format!("the simulator has no such {kind}"))
}

fn no_route() -> Failure {
    (404, "no such route or method; docs/simulator.md lists them".to_owned())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Latency {
    action: Option<String>,
    #[serde(deserialize_with = "seconds")]
    seconds: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Throttling {
    action: Option<String>,
    burst: u32,
    rate: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seed {
    count: usize,
    #[serde(default)]
    estate: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Retag {
    tags: BTreeMap<String, String>,
    every: NonZero<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InstanceChange {
    state: Option<InstanceState>,
    #[serde(default)]
    tags: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupChange {
    #[serde(default)]
    attach: Vec<String>,
    desired: Option<u32>,
    launches: Option<Launches>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicKey {
    key_id: String,
    public_key_pem: String,
}
