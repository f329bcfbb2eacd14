//! What the words of an instance search mean.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::error::Error;
use crate::model::instance::{FilterSet, InstanceId};
use crate::model::node_group::instance_id_of;
use crate::text::quoted;

/// As many as one filter takes.
const MAX_IDS: usize = 200;
const PRIVATE_ADDRESS: &str = "network-interface.addresses.private-ip-address";
const PUBLIC_ADDRESS: &str = "ip-address";
const IPV6_ADDRESS: &str = "network-interface.ipv6-addresses.ipv6-address";

#[derive(Debug, PartialEq, Eq)]
pub struct Query {
    /// Each cloud tries them in order, until one finds something. There are one or two.
    pub(super) tries: Vec<FilterSet>,
    /// Empty unless it is a search by ids.
    pub(super) ids: BTreeSet<InstanceId>,
    /// How the words were understood. It follows "instances with".
    pub meaning: String,
}

type Filter = (String, Vec<String>);

impl Query {
    pub fn parse(typed: &str) -> Result<Self, Error> {
        let text = unquoted(typed.trim_start_matches('\u{feff}'));
        if text.is_empty() {
            return Err(Error::invalid("the search is empty; give an id, an address, a tag or part of a name"));
        }
        if text == "*" {
            return Self::new([Vec::new()], "any id".to_owned());
        }
        if text.contains('=') {
            return Self::by_tags(text);
        }
        if let Some(key) = text.strip_prefix("tag:").map(unquoted) {
            return Self::new([only("tag-key", key)], format!("the tag {}", quoted(key)));
        }
        if words(text).next().is_some_and(is_meant_as_id) {
            return Self::by_ids(text);
        }
        Self::by_address(text).unwrap_or_else(|| Self::by_name(text))
    }

    pub fn is_by_ids(&self) -> bool {
        !self.ids.is_empty()
    }

    pub fn first_try(&self) -> &FilterSet {
        &self.tries[0]
    }

    fn new(tries: impl IntoIterator<Item = Vec<Filter>>, meaning: String) -> Result<Self, Error> {
        // Someone who looks for a node wants it found, whoever manages it.
        let tries = tries.into_iter().map(|filters| FilterSet::new(filters).map(|set| set.including_managed(true)));
        Ok(Self { tries: tries.collect::<Result<_, _>>().map_err(Error::invalid)?, ids: BTreeSet::new(), meaning })
    }

    fn by_ids(text: &str) -> Result<Self, Error> {
        let parse = |word: &str| {
            instance_id_of(&word.to_ascii_lowercase()).parse().map_err(|_| {
                let advice = "to find it in names, put a `*` before it";
                let word = quoted(word);
                Error::invalid(format!("{word} is not an instance id, which is `i-` and 8 or 17 hex digits; {advice}"))
            })
        };
        let ids: BTreeSet<InstanceId> = words(text).map(parse).collect::<Result<_, _>>()?;
        if ids.len() > MAX_IDS {
            return Err(Error::invalid(format!("a search takes at most {MAX_IDS} ids, and this has {}", ids.len())));
        }
        let meaning = match ids.first() {
            Some(id) if ids.len() == 1 => format!("the id {id}"),
            _ => format!("one of these {} ids", ids.len()),
        };
        let filter = ("instance-id".to_owned(), ids.iter().map(InstanceId::to_string).collect());
        Ok(Self { ids, ..Self::new([vec![filter]], meaning)? })
    }

    /// Every key must match, and any of the values that it was given.
    fn by_tags(text: &str) -> Result<Self, Error> {
        let mut tags = BTreeMap::<&str, Vec<String>>::new();
        for (key, value) in tag_pairs(text) {
            let key = unquoted(key.trim().strip_prefix("tag:").unwrap_or(key));
            if key.is_empty() {
                return Err(Error::invalid("a tag needs its key before the `=`, as in `team=web`"));
            }
            tags.entry(key).or_default().push(unquoted(&value).to_owned());
        }
        let in_words = |(key, values): (&&str, &Vec<String>)| {
            let values = Vec::from_iter(values.iter().map(|value| quoted(value)));
            format!("the tag {} set to {}", quoted(key), values.join(" or "))
        };
        let meaning = Vec::from_iter(tags.iter().map(in_words)).join(" and ");
        Self::new([tags.into_iter().map(|(key, values)| (format!("tag:{key}"), values)).collect()], meaning)
    }

    /// `None` if `text` is neither an address nor a pattern for one.
    fn by_address(text: &str) -> Option<Result<Self, Error>> {
        let (filters, address): (&[&str], _) = match text.parse() {
            Ok(IpAddr::V6(address)) => (&[IPV6_ADDRESS], address.to_string()),
            Ok(IpAddr::V4(_)) => (&[PRIVATE_ADDRESS, PUBLIC_ADDRESS], text.to_owned()),
            Err(_) if is_address_pattern(text) => (&[PRIVATE_ADDRESS, PUBLIC_ADDRESS], text.to_owned()),
            Err(_) => return None,
        };
        Some(Self::new(filters.iter().map(|name| only(name, &address)), format!("the address {address}")))
    }

    fn by_name(text: &str) -> Result<Self, Error> {
        let in_name = only("tag:Name", &format!("*{text}*"));
        let name_meaning = format!("a Name tag that contains {}", quoted(text));
        let host = text.to_ascii_lowercase();
        let filter = if host.ends_with(".internal") {
            "private-dns-name"
        } else if host.ends_with(".amazonaws.com") {
            "dns-name"
        } else {
            return Self::new([in_name], name_meaning);
        };
        // EC2 begins each of its own names with an address or an id.
        if ["ip-", "i-", "ec2-"].iter().any(|start| host.starts_with(start)) {
            return Self::new([only(filter, &host), in_name], format!("that DNS name, or else {name_meaning}"));
        }
        let in_domain = only(filter, &format!("*{host}"));
        Self::new([in_name, in_domain], format!("{name_meaning}, or else a DNS name that ends with it"))
    }
}

fn only(name: &str, value: &str) -> Vec<Filter> {
    vec![(name.to_owned(), vec![value.to_owned()])]
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    within('"').or_else(|| within('\'')).unwrap_or(text)
}

/// Of a list, also one that was copied from JSON.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || ",;[]\"'".contains(letter)).filter(|word| !word.is_empty())
}

/// A mistyped id is refused, since "no match" would say that the instance is gone. `i-1-prod` is part of a name.
fn is_meant_as_id(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    word.starts_with("aws://") || word.strip_prefix("i-").is_some_and(|rest| rest.chars().all(char::is_alphanumeric))
}

fn is_address_pattern(text: &str) -> bool {
    let has_first_octet = text.split_once('.').is_some_and(|(first, _)| first.parse::<u8>().is_ok());
    let is_numeric = text.chars().all(|letter| letter.is_ascii_digit() || ".*?".contains(letter));
    has_first_octet && is_numeric && text.contains(['*', '?'])
}

/// Values may hold spaces and `=`. A new pair begins only at a word that a `=` follows.
fn tag_pairs(text: &str) -> Vec<(&str, String)> {
    let is_separator = |letter: char| letter.is_whitespace() || letter == ',';
    let mut parts = text.split('=');
    let mut key = parts.next().unwrap_or_default();
    let mut value = Vec::new();
    let last = parts.next_back().unwrap_or_default();
    let mut pairs = Vec::new();
    for part in parts {
        match part.trim().rsplit_once(is_separator) {
            Some((end_of_value, next_key)) => {
                value.push(end_of_value.trim_end_matches(is_separator));
                pairs.push((key, std::mem::take(&mut value).join("=")));
                key = next_key;
            }
            None => value.push(part),
        }
    }
    value.push(last);
    pairs.push((key, value.join("=")));
    pairs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn several_tags_are_told_apart_from_one_value_with_spaces() {
        for (typed, meaning) in [
            ("owner = a b", r#"the tag "owner" set to "a b""#),
            ("Cost Center=a=b", r#"the tag "Cost Center" set to "a=b""#),
            ("team=web env=prod", r#"the tag "env" set to "prod" and the tag "team" set to "web""#),
            ("tag:a = '1 2', tag:b = \"3,4\"", r#"the tag "a" set to "1 2" and the tag "b" set to "3,4""#),
            ("team=web,team=db", r#"the tag "team" set to "web" or "db""#),
        ] {
            assert_eq!(Query::parse(typed).unwrap().meaning, meaning);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_a_star_lists_all_and_spaces_change_nothing(text in r"(i-|tag:|aws://)?[a1=*.,/: é]{1,12}") {
            let query = Query::parse(&text).ok();
            prop_assert_eq!(&query, &Query::parse(&format!("\u{feff} {text}\r\n")).ok());
            prop_assert_eq!(query.is_some_and(|query| query.tries.iter().any(FilterSet::is_empty)), text.trim() == "*");
        }
    }
}
