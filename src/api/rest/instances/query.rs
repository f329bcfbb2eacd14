//! Filters in a query string: `filter=NAME=VALUE,VALUE`, where `\,` is a comma within a value.

use axum::http::Uri;

use crate::api::query::{FromQuery, query_pairs};
use crate::api::rest::list::{MAX_LIMIT, Paging};
use crate::error::Error;
use crate::model::instance::FilterSet;
use crate::text::{quoted, with_suggestion};

pub struct Filtered(pub FilterSet);

pub struct FilteredPage {
    pub filters: FilterSet,
    pub paging: Paging,
}

impl FromQuery for Filtered {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        parse(uri, |name, _| Err(unknown(name, "`filter`"))).map(Self)
    }
}

impl FromQuery for FilteredPage {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        let mut paging = Paging::default();
        let mut include_managed = None;
        let filters = parse(uri, |name, value| match name {
            "limit" => set_once(&mut paging.limit, name, parse_limit(value)?),
            "cursor" => set_once(&mut paging.cursor, name, value.to_owned()),
            "include_managed" => set_once(&mut include_managed, name, parse_flag(name, value)?),
            _ => Err(unknown(name, "one of `filter`, `include_managed`, `limit`, `cursor`")),
        })?;
        Ok(Self { filters: filters.including_managed(include_managed.unwrap_or(false)), paging })
    }
}

fn set_once<T>(parameter: &mut Option<T>, name: &str, value: T) -> Result<(), Error> {
    match parameter.replace(value) {
        Some(_) => Err(Error::invalid(format!("`{name}` is given twice"))),
        None => Ok(()),
    }
}

fn parse_limit(text: &str) -> Result<u32, Error> {
    text.trim().parse().map_err(|_| Error::invalid(format!("`limit` must be a number from 1 to {MAX_LIMIT}")))
}

fn parse_flag(name: &str, text: &str) -> Result<bool, Error> {
    text.trim().to_lowercase().parse().map_err(|_| Error::invalid(format!("`{name}` must be `true` or `false`")))
}

fn unknown(name: &str, expected: &str) -> Error {
    Error::invalid(with_suggestion(&format!("in the query: unknown field `{name}`, expected {expected}")))
}

/// Returns the filters, and passes every other parameter to `read_other`.
fn parse(uri: &Uri, mut read_other: impl FnMut(&str, &str) -> Result<(), Error>) -> Result<FilterSet, Error> {
    if uri.query().is_none() {
        return Ok(FilterSet::default());
    }
    let mut filters = Vec::new();
    for (name, value) in query_pairs(uri) {
        match name.as_ref() {
            "filter" => filters.push(parse_filter(&value)?),
            name => read_other(name, &value)?,
        }
    }
    filter_set(filters)
}

pub fn filter_set(filters: Vec<(String, Vec<String>)>) -> Result<FilterSet, Error> {
    FilterSet::new(filters.into_iter().map(trimmed).collect()).map_err(Error::invalid)
}

fn trimmed((name, values): (String, Vec<String>)) -> (String, Vec<String>) {
    let name = name.trim().to_owned();
    // Only tags and security group names can begin or end with a space. Elsewhere it is a typing mistake.
    if name.starts_with("tag") || name.ends_with("group-name") {
        return (name, values);
    }
    (name, values.iter().map(|value| value.trim().to_owned()).collect())
}

fn parse_filter(text: &str) -> Result<(String, Vec<String>), Error> {
    let example = "`filter=instance-state-name=running,stopped`";
    let malformed = || Error::invalid(format!("{} is not a filter; write it like {example}", quoted(text)));
    // `Name=…,Values=…` is the AWS CLI's spelling, which would read as a filter called `Name`.
    let (name, list) = text.split_once('=').filter(|(name, _)| *name != "Name").ok_or_else(malformed)?;
    let mut values = Vec::new();
    let mut value = String::new();
    let mut chars = list.chars();
    while let Some(next) = chars.next() {
        match next {
            ',' => values.push(std::mem::take(&mut value)),
            '\\' => match chars.next() {
                Some(',') => value.push(','),
                // Every other escape is EC2's own.
                escaped => value.extend([next].into_iter().chain(escaped)),
            },
            _ => value.push(next),
        }
    }
    values.push(value);
    Ok((name.to_owned(), values))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_survive_being_joined_with_escaped_commas(values in prop::collection::vec(r"([a =é,*]|\\[*?\\]){0,6}", 1..4)) {
            let list = values.iter().map(|value| value.replace(',', r"\,")).collect::<Vec<_>>().join(",");
            prop_assert_eq!(parse_filter(&format!("tag:k={list}")).unwrap(), ("tag:k".to_owned(), values));
        }

        #[test]
        fn only_a_missing_equals_sign_is_refused(text in r"[a=,\\é]{0,8}") {
            prop_assert_eq!(parse_filter(&text).is_ok(), text.contains('='));
        }
    }
}
