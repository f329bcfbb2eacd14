//! Query strings, in which an unknown parameter is an error.

use std::borrow::Cow;
use std::error::Error as _;

use axum::extract::Query;
use axum::http::Uri;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::text::{quoted, with_suggestion};

pub trait FromQuery: Sized {
    fn from_query(uri: &Uri) -> Result<Self, Error>;
}

/// Give the type `#[serde(deny_unknown_fields)]`.
impl<T: DeserializeOwned> FromQuery for T {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        let Query(params) = Query::try_from_uri(uri).map_err(|rejection| {
            let cause = rejection.source().unwrap_or(&rejection).to_string();
            Error::invalid(format!("in the query: {}", with_suggestion(&cause)))
        })?;
        Ok(params)
    }
}

pub struct NoParams;

impl FromQuery for NoParams {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        let Some((name, _)) = query_pairs(uri).next() else { return Ok(Self) };
        Err(Error::invalid(format!("unknown query parameter {}; this route takes none", quoted(&name))))
    }
}

/// Each name and value, decoded.
pub fn query_pairs(uri: &Uri) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

/// A form sends the fields that were left empty too.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
