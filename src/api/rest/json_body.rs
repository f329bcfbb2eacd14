//! Request bodies as JSON, whatever their content type says.

use std::borrow::Cow;

use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::body::read_authenticated_body;
use crate::api::{AppState, Problem};
use crate::error::Error;
use crate::text::{decode, with_suggestion};

/// The parser's message quotes the body, which may be large.
const MAX_CAUSE_BYTES: usize = 1000;

/// A JSON object. An empty body counts as `{}`. Give the type `#[serde(deny_unknown_fields)]`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<AppState> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Problem> {
        Ok(Self(parse(&read_authenticated_body(request, state).await?)?))
    }
}

/// Like [`JsonBody`] where `{}` removes something, which an empty file or an unset variable must not do.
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

pub fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    decode(bytes).ok_or_else(|| Error::invalid("the body is not UTF-8 text; save it as UTF-8"))
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let text = text_of(bytes)?;
    let text = if text.trim().is_empty() { "{}" } else { text.trim_end() };
    // serde would read an array as the fields in order.
    if !text.trim_start().starts_with('{') {
        return Err(Error::invalid("the body must be a JSON object, which starts with `{`"));
    }
    let mut document: Value = serde_json::from_str(text).map_err(|error| invalid_json("", &error))?;
    if make_whole_numbers_integers(&mut document) {
        return from_value(document);
    }
    // From the text where possible: its errors have a line, and it notices a field that is given twice.
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(invalid_field)
}

pub fn from_value<T: DeserializeOwned>(document: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(document).map_err(invalid_field)
}

fn invalid_field(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let is_at_top = error.path().iter().len() == 0;
    let place = if is_at_top { String::new() } else { format!(", at `{}`", error.path()) };
    invalid_json(&place, error.inner())
}

fn invalid_json(place: &str, error: &serde_json::Error) -> Error {
    let cause = with_suggestion(&error.to_string());
    let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
    if error.is_data() {
        return Error::invalid(format!("in the body{place}: {cause}"));
    }
    Error::invalid(format!("the body is not valid JSON: {cause}"))
}

/// JSON Schema counts `2.0` as an integer, and Python writes it. Returns whether there was one.
fn make_whole_numbers_integers(value: &mut Value) -> bool {
    // Every child is visited, so the call comes first.
    let in_any = |found, child| make_whole_numbers_integers(child) || found;
    match value {
        Value::Array(items) => items.iter_mut().fold(false, in_any),
        Value::Object(members) => members.values_mut().fold(false, in_any),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or_default();
            // Larger floats may have lost digits.
            let is_whole = float.fract() == 0.0 && float.abs() < 1e15;
            if is_whole {
                *number = (float as i64).into();
            }
            is_whole
        }
        _ => false,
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
