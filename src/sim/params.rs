//! A call's parameters in one flat form, whatever the protocol.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::wire::Refusal;

/// Parameters by dotted name, as in `Filter.1.Value.2`. JSON bodies are flattened likewise, counting from 1.
/// The values of a repeated name are joined with commas.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Params(Arc<BTreeMap<String, String>>);

impl Params {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The values of `name.N` or `name.member.N`, in order.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.members(name).iter().filter_map(|member| self.get(member)).collect()
    }

    /// Each filter's name and values, in order.
    pub fn filters(&self) -> Vec<(&str, Vec<&str>)> {
        let named = |list, values| {
            self.members(list).into_iter().map(move |filter| {
                (self.get(&format!("{filter}.Name")).unwrap_or_default(), self.list(&format!("{filter}.{values}")))
            })
        };
        named("Filter", "Value").chain(named("Filters", "Values")).collect()
    }

    /// Whether any name or value contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        text.is_empty() || self.iter().any(|(name, value)| name.contains(text) || value.contains(text))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// An optional number; one outside `range` is refused with the error `code`.
    pub(super) fn number(
        &self,
        name: &str,
        range: RangeInclusive<usize>,
        code: &str,
    ) -> Result<Option<usize>, Refusal> {
        let Some(text) = self.get(name) else { return Ok(None) };
        text.parse().ok().filter(|number| range.contains(number)).map(Some).ok_or_else(|| {
            let (low, high) = range.into_inner();
            Refusal::new(code, format!("Value ( {text} ) for parameter {name} is invalid. Expecting {low} to {high}."))
        })
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(|| Refusal::missing(name))
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|flag| flag.eq_ignore_ascii_case("true"))
    }

    /// The parameters below `name`, without that prefix.
    pub(super) fn structure(&self, name: &str) -> Self {
        let prefix = format!("{name}.");
        let below = self.0.range(prefix.clone()..);
        below.map_while(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone()))).collect()
    }

    /// The structures `name.N`, in order.
    pub(super) fn structures(&self, name: &str) -> Vec<Self> {
        self.members(name).into_iter().map(|member| self.structure(member)).collect()
    }

    /// The distinct prefixes `name.N`, by rising N.
    fn members(&self, name: &str) -> Vec<&str> {
        let prefix = format!("{name}.");
        let mut members = BTreeMap::new();
        for key in self.0.range(prefix.clone()..).map(|(key, _)| key) {
            let Some(rest) = key.strip_prefix(&prefix) else { break };
            let rest = rest.strip_prefix("member.").unwrap_or(rest);
            let digits = rest.split('.').next().unwrap_or_default();
            if let Ok(index) = digits.parse::<u32>() {
                members.insert(index, &key[..key.len() - rest.len() + digits.len()]);
            }
        }
        members.into_values().collect()
    }
}

impl FromIterator<(String, String)> for Params {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let mut params = BTreeMap::<String, String>::new();
        for (name, value) in pairs {
            params.entry(name).and_modify(|earlier| *earlier = format!("{earlier},{value}")).or_insert(value);
        }
        Self(Arc::new(params))
    }
}

pub(super) fn flatten(value: &Value, name: &str, pairs: &mut Vec<(String, String)>) {
    let child = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(key, value)| flatten(value, &child(key), pairs)),
        Value::Array(items) => (1..).zip(items).for_each(|(n, item)| flatten(item, &child(&format!("{n}")), pairs)),
        Value::String(text) => pairs.push((name.to_owned(), text.clone())),
        Value::Bool(_) | Value::Number(_) => pairs.push((name.to_owned(), value.to_string())),
    }
}
