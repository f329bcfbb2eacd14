//! Request bodies as JSON, whatever their content type says.

use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::body::read_authenticated_body;
use crate::api::{AppState, Problem};
use crate::error::Error;
use crate::text::{decode, with_suggestion};

/// A JSON object. An empty body counts as `{}`. Give the type `#[serde(deny_unknown_fields)]`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<AppState> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Problem> {
        Ok(Self(parse(&read_authenticated_body(request, state).await?)?))
    }
}

/// Like [`JsonBody`] where `{}` removes something, so that an empty file or an unset variable does not.
pub struct NonEmptyBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<AppState> for NonEmptyBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Problem> {
        let bytes = read_authenticated_body(request, state).await?;
        if decode(&bytes).is_some_and(|text| text.trim().is_empty()) {
            return Err(Error::invalid("the body is empty; to remove everything, send `{}`").into());
        }
        Ok(Self(parse(&bytes)?))
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let text = decode(bytes).ok_or_else(|| Error::invalid("the body is not UTF-8 text; save it as UTF-8"))?;
    let text = if text.trim().is_empty() { "{}" } else { text.trim_end() };
    // serde would read an array as the fields in order.
    if !text.trim_start().starts_with('{') {
        return Err(Error::invalid("the body must be a JSON object, which starts with `{`"));
    }
    let invalid = |place: &str, error: &serde_json::Error| {
        let cause = with_suggestion(&error.to_string());
        let intro =
            if error.is_data() { format!("in the body{place}") } else { "the body is not valid JSON".to_owned() };
        Error::invalid(format!("{intro}: {}", &cause[..cause.floor_char_boundary(1000)]))
    };
    let explain = |error: serde_path_to_error::Error<serde_json::Error>| {
        let place = if error.path().iter().len() == 0 { String::new() } else { format!(", at `{}`", error.path()) };
        invalid(&place, error.inner())
    };
    let mut document: Value = serde_json::from_str(text).map_err(|error| invalid("", &error))?;
    if make_whole_numbers_integers(&mut document) {
        return serde_path_to_error::deserialize(document).map_err(explain);
    }
    // From the text where possible: its errors have a line, and it notices a field that is given twice.
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(explain)
}

/// JSON Schema counts `2.0` as an integer, and Python writes it. Returns whether there was one.
fn make_whole_numbers_integers(value: &mut Value) -> bool {
    let in_any = |found, child| make_whole_numbers_integers(child) || found;
    match value {
        Value::Array(items) => items.iter_mut().fold(false, in_any),
        Value::Object(members) => members.values_mut().fold(false, in_any),
        _ => {
            let whole = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15);
            whole.map(|number| *value = Value::from(number as i64)).is_some()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_whole_number_is_an_integer_however_it_is_written() {
        let counts = |text: &str| parse::<BTreeMap<String, Vec<u32>>>(text.as_bytes()).map_err(|error| error.detail);
        assert_eq!(counts(r#"{"a": [2, 2.0, 2e1]}"#).unwrap()["a"], [2, 2, 20]);
        for fractional in [r#"{"a": [1, 2.5]}"#, r#"{"a": [1.0, 2.5]}"#] {
            assert!(counts(fractional).unwrap_err().contains("at `a[1]`"));
        }
    }
}
