//! AWS Systems Manager's parameter store, with versions.

use serde_json::{Value, json};

use super::wire::{Answer, Refusal, Reply, Request};
use super::world::World;
use super::{AWS_ACCOUNT, AWS_REGION, State};

pub(super) const CONTENT_TYPE: &str = "application/x-amz-json-1.1";

/// Steers the parameter store.
pub struct Ssm<'a>(pub(super) &'a State);

impl Ssm<'_> {
    /// Adds a parameter, or a new version of it. Names under `/aws/` are allowed.
    pub fn put(&self, name: &str, value: &str) {
        self.0.world().parameters.entry(name.to_owned()).or_default().push(value.to_owned());
    }

    pub fn delete(&self, name: &str) {
        assert!(self.0.world().parameters.remove(name).is_some(), "the simulator has no parameter {name}");
    }
}

pub(super) fn answer(world: &World, request: &Request) -> Answer {
    let body = match request.action.as_str() {
        "GetParameter" => {
            let name = request.params.get("Name").ok_or_else(|| invalid("Name is required."))?;
            json!({ "Parameter": parameter(world, name)? })
        }
        "GetParameters" => {
            let names = request.params.list("Names");
            if !(1..=10).contains(&names.len()) {
                return Err(invalid("Names must have between 1 and 10 members."));
            }
            let found: Vec<_> = names.iter().filter_map(|name| parameter(world, name).ok()).collect();
            let missing: Vec<_> = names.iter().filter(|name| parameter(world, name).is_err()).collect();
            json!({ "Parameters": found, "InvalidParameters": missing })
        }
        action => return Err(Refusal::new("UnknownOperationException", format!("Unknown operation {action}."))),
    };
    Ok(Reply::new(CONTENT_TYPE, body.to_string()))
}

/// `reference` is a name or an ARN, with an optional `:version`.
fn parameter(world: &World, reference: &str) -> Result<Value, Refusal> {
    if reference.is_empty() || reference.len() > 2048 {
        return Err(invalid("A parameter name has 1 to 2048 characters."));
    }
    let in_arn = reference.strip_prefix("arn:").and_then(|arn| arn.split_once(":parameter")).map(|(_, name)| name);
    let path = in_arn.unwrap_or(reference);
    let (name, selector) = path.split_once(':').map_or((path, None), |(name, selector)| (name, Some(selector)));
    // An ARN puts a slash before a name that has none.
    let stored = world.parameters.get_key_value(name);
    let stored = stored.or_else(|| world.parameters.get_key_value(in_arn.and(name.strip_prefix('/'))?));
    let (name, versions) = stored.ok_or_else(|| Refusal::new("ParameterNotFound", ""))?;
    let version = selector.map_or(Some(versions.len()), |selector| selector.parse().ok());
    let Some(version) = version.filter(|version| (1..=versions.len()).contains(version)) else {
        return Err(Refusal::new("ParameterVersionNotFound", format!("Could not find that version of {name}.")));
    };
    let account = if name.starts_with("/aws/") { "" } else { AWS_ACCOUNT };
    let mut parameter = json!({
        "ARN": format!("arn:aws:ssm:{AWS_REGION}:{account}:parameter/{}", name.trim_start_matches('/')),
        "Name": name,
        "Type": "String",
        "DataType": "text",
        "Value": versions[version - 1],
        "Version": version,
        "LastModifiedDate": 1_735_689_600.0,
    });
    if let Some(selector) = selector {
        parameter["Selector"] = format!(":{selector}").into();
    }
    Ok(parameter)
}

fn invalid(message: &str) -> Refusal {
    Refusal::new("ValidationException", message)
}
