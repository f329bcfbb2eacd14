//! What the words in the instance search box mean.

use std::net::IpAddr;

use crate::error::Error;
use crate::model::instance::FilterSet;
use crate::service::instances::parse_id;

/// The filters to try, in order, until one finds something.
pub fn interpret(typed: &str) -> Result<Vec<FilterSet>, Error> {
    let text = typed.trim_start_matches('\u{feff}').trim();
    let filter = |name: &str, values: Vec<String>| {
        FilterSet::new(vec![(name.to_owned(), values)]).map_err(|error| Error::invalid(error.to_string()))
    };
    let any_of = |names: &[&str], value: &str| names.iter().map(|name| filter(name, vec![value.to_owned()])).collect();
    if let Some((key, value)) = text.split_once('=') {
        return any_of(&[&format!("tag:{}", key.strip_prefix("tag:").unwrap_or(key).trim())], value.trim());
    }
    if text.starts_with("i-") || text.starts_with("aws://") {
        let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
        let ids = words.map(|word| parse_id(word.rsplit('/').next().unwrap_or(word)).map(|id| id.to_string()));
        return Ok(vec![filter("instance-id", ids.collect::<Result<_, _>>()?)?]);
    }
    match (text.parse(), text.strip_prefix("tag:")) {
        (Ok(IpAddr::V4(_)), _) => any_of(&["network-interface.addresses.private-ip-address", "ip-address"], text),
        (Ok(IpAddr::V6(_)), _) => any_of(&["network-interface.ipv6-addresses.ipv6-address"], text),
        (_, Some(key)) => any_of(&["tag-key"], key.trim()),
        _ if text == "*" => Ok(vec![FilterSet::default()]),
        _ if text.ends_with(".internal") => any_of(&["private-dns-name", "tag:Name"], text),
        _ if text.ends_with(".amazonaws.com") => any_of(&["dns-name"], text),
        _ => any_of(&["tag:Name"], &format!("*{text}*")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_a_star_lists_all_and_spaces_change_nothing(text in r"(i-|tag:|aws://)?[a1=*.,/: é]{1,12}") {
            let meaning = interpret(&text).ok();
            prop_assert_eq!(&meaning, &interpret(&format!("\u{feff} {text}\r\n")).ok());
            prop_assert_eq!(meaning.is_some_and(|tries| tries.iter().any(FilterSet::is_empty)), text.trim() == "*");
        }
    }
}
