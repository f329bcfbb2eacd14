//! Filters in a query string: `filter=NAME=VALUE,VALUE`, where `\,` is a comma within a value.

use axum::http::Uri;

use crate::api::query::{FromQuery, query_pairs};
use crate::api::rest::list::{MAX_LIMIT, Paging};
use crate::error::Error;
use crate::model::instance::FilterSet;
use crate::text::{quoted, with_suggestion};

pub struct Filtered(pub FilterSet);

pub struct FilteredPage(pub FilterSet, pub Paging);

impl FromQuery for Filtered {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        parse(uri, |name, _| Err(unknown(name, "`filter`"))).map(Self)
    }
}

impl FromQuery for FilteredPage {
    fn from_query(uri: &Uri) -> Result<Self, Error> {
        let mut paging = Paging::default();
        let mut include_managed = None;
        let filters = parse(uri, |name, value| {
            let not_a_number = |_| Error::invalid(format!("`limit` must be a number from 1 to {MAX_LIMIT}"));
            let not_a_flag = |_| Error::invalid("`include_managed` must be `true` or `false`");
            let repeated = match name {
                "limit" => paging.limit.replace(value.trim().parse().map_err(not_a_number)?).is_some(),
                "cursor" => paging.cursor.replace(value.to_owned()).is_some(),
                "include_managed" => {
                    include_managed.replace(value.trim().to_lowercase().parse().map_err(not_a_flag)?).is_some()
                }
                _ => return Err(unknown(name, "one of `filter`, `include_managed`, `limit`, `cursor`")),
            };
            if repeated { Err(Error::invalid(format!("`{name}` is given twice"))) } else { Ok(()) }
        })?;
        Ok(Self(filters.including_managed(include_managed.unwrap_or(false)), paging))
    }
}

fn unknown(name: &str, expected: &str) -> Error {
    Error::invalid(with_suggestion(&format!("in the query: unknown field `{name}`, expected {expected}")))
}

fn parse(uri: &Uri, mut other: impl FnMut(&str, &str) -> Result<(), Error>) -> Result<FilterSet, Error> {
    let mut filters = Vec::new();
    for (name, value) in query_pairs(uri) {
        if name == "filter" { filters.push(parse_filter(&value)?) } else { other(&name, &value)? }
    }
    filter_set(filters)
}

pub fn filter_set(filters: Vec<(String, Vec<String>)>) -> Result<FilterSet, Error> {
    let tidy = |(name, values): (String, Vec<String>)| {
        let name = name.trim().to_owned();
        // Only tags and security group names can begin or end with a space; elsewhere it is a slip of the hand.
        let exact = name.starts_with("tag") || name.ends_with("group-name");
        (name, values.into_iter().map(|value| if exact { value } else { value.trim().to_owned() }).collect())
    };
    FilterSet::new(filters.into_iter().map(tidy).collect()).map_err(|error| Error::invalid(error.to_string()))
}

fn parse_filter(text: &str) -> Result<(String, Vec<String>), Error> {
    let example = "`filter=instance-state-name=running,stopped`";
    let malformed = || Error::invalid(format!("{} is not a filter; write it like {example}", quoted(text)));
    let (name, list) = text.split_once('=').filter(|(name, _)| *name != "Name").ok_or_else(malformed)?;
    let (mut values, mut value) = (Vec::new(), String::new());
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
