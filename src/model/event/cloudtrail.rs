//! Finds the ids in a CloudTrail record. Each action puts them somewhere else, so every string of
//! the request and the response is looked at.

use serde_json::Value;

use super::{Event, Expected};

/// `resourceId` is how Auto Scaling's tag actions name a group.
const GROUP_KEYS: [&str; 2] = ["autoScalingGroupName", "resourceId"];

pub fn read(event: &mut Event, record: &Value, is_auto_scaling: bool) {
    let error = record["errorCode"].as_str();
    if record["readOnly"] == true || error.is_some_and(|code| code.ends_with("DryRunOperation")) {
        return;
    }
    // A call that failed may have been applied in part, but there is probably nothing to wait for.
    if error.is_none() {
        event.expected = Expected::DIFFERENCE;
    }
    for part in ["requestParameters", "responseElements"] {
        visit_strings(&record[part], "", &mut |key, text| {
            if is_auto_scaling && GROUP_KEYS.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                event.add_group(text);
            } else {
                event.add_id(text);
            }
        });
    }
    // Every launch names an image, and changes none.
    let action = record["eventName"].as_str().unwrap_or_default();
    if !action.contains("Image") && !action.ends_with("Tags") {
        event.images.clear();
    }
}

/// Gives each string with the nearest key above it. The JSON parser has bounded the depth.
fn visit_strings(value: &Value, key: &str, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => items.iter().for_each(|item| visit_strings(item, key, visit)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| visit_strings(field, key, visit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
