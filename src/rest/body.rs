//! Request bodies: bounded in size and time, and JSON whatever their content type says.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::Problem;
use crate::service::{Code, Error};
use crate::text::{decode, with_suggestion};

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A JSON object. An empty body counts as `{}`. Give the type `#[serde(deny_unknown_fields)]`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        Ok(Self(parse(&read_body(request.into_body()).await?)?))
    }
}

pub async fn read_body(body: Body) -> Result<Bytes, Error> {
    let too_large = || Error::new(Code::TooLarge, "the body is larger than 1 MiB; split the request");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Error::invalid(format!("the body could not be read: {error}"))),
        Err(_) => Err(Error::new(Code::RequestTimeout, "the body did not arrive within 10 seconds")),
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
    let mut input = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut input).map_err(|error| {
        let place = if error.path().iter().len() == 0 { String::new() } else { format!(", at `{}`", error.path()) };
        invalid(&place, error.inner())
    })?;
    input.end().map_err(|error| invalid("", &error))?;
    Ok(value)
}
