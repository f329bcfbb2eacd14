//! EC2's filters: all must match, each by any of its values, with wildcards and the documented limits.

use std::collections::HashSet;

use crate::sim::params::Params;
use crate::sim::wire::Refusal;

const MAX_FILTERS: usize = 50;
const MAX_VALUES: usize = 200;
const MAX_VALUE_CHARS: usize = 255;

/// A resource's values for one filter name. It has none where the attribute is null.
pub type Field<T> = fn(&T) -> Vec<String>;

pub trait Filterable: Sized {
    fn tag_pairs(&self) -> Vec<(&str, &str)>;
}

pub struct Filters<T>(Vec<(Source<T>, Values)>);

enum Source<T> {
    Field(Field<T>),
    Tag(String),
    TagKey,
    TagValue,
}

impl<T: Filterable> Filters<T> {
    /// `field` knows the resource's filter names, apart from those for tags.
    pub fn parse(params: &Params, field: impl Fn(&str) -> Option<Field<T>>) -> Result<Self, Refusal> {
        let filters = params.filters();
        check_limits(&filters)?;
        let parsed = filters.iter().map(|(name, values)| {
            let invalid = |why| Refusal::new("InvalidParameterValue", format!("The filter '{name}' {why}"));
            let source = match (*name, name.strip_prefix("tag:")) {
                (_, Some(key)) => Source::Tag(key.to_owned()),
                ("tag-key", _) => Source::TagKey,
                ("tag-value", _) => Source::TagValue,
                _ => Source::Field(field(name).ok_or_else(|| invalid("is invalid"))?),
            };
            if values.is_empty() { Err(invalid("has no value")) } else { Ok((source, Values::new(values))) }
        });
        parsed.collect::<Result<_, _>>().map(Self)
    }

    pub fn accept(&self, resource: &T) -> bool {
        self.0.iter().all(|(source, wanted)| match source {
            Source::Field(field) => field(resource).iter().any(|value| wanted.accept(value)),
            Source::Tag(name) => resource.tag_pairs().iter().any(|(key, value)| key == name && wanted.accept(value)),
            Source::TagKey => resource.tag_pairs().iter().any(|(key, _)| wanted.accept(key)),
            Source::TagValue => resource.tag_pairs().iter().any(|(_, value)| wanted.accept(value)),
        })
    }
}

/// The result of a [`Field`].
pub fn values<V: ToString>(values: impl IntoIterator<Item = V>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

pub fn is_literal(value: &str) -> bool {
    !value.contains(['*', '?', '\\'])
}

fn check_limits(filters: &[(&str, Vec<&str>)]) -> Result<(), Refusal> {
    let all_values = || filters.iter().flat_map(|(_, values)| values);
    let limit = if filters.len() > MAX_FILTERS {
        format!("number of filters specified on a single call is {MAX_FILTERS}")
    } else if all_values().count() > MAX_VALUES {
        format!("number of filter values specified on a single call is {MAX_VALUES}")
    } else if all_values().any(|value| value.chars().count() > MAX_VALUE_CHARS) {
        format!("length for a filter value is {MAX_VALUE_CHARS} characters")
    } else {
        return Ok(());
    };
    Err(Refusal::new("FilterLimitExceeded", format!("The maximum {limit}")))
}

struct Values {
    literals: HashSet<String>,
    patterns: Vec<String>,
}

impl Values {
    fn new(values: &[&str]) -> Self {
        let (literals, patterns) =
            values.iter().map(|&value| value.to_owned()).partition::<Vec<_>, _>(|v| is_literal(v));
        Self { literals: literals.into_iter().collect(), patterns }
    }

    fn accept(&self, text: &str) -> bool {
        self.literals.contains(text) || self.patterns.iter().any(|pattern| matches(pattern, text))
    }
}

/// `*` is any run and `?` is zero or one character. A backslash escapes those and itself, and is otherwise literal.
fn matches(pattern: &str, text: &str) -> bool {
    let text: Vec<char> = text.chars().collect();
    // reached[n]: the pattern so far can match exactly the first n characters.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    let mut symbols = pattern.chars().peekable();
    while let Some(symbol) = symbols.next() {
        match symbol {
            '*' => (1..reached.len()).for_each(|n| reached[n] |= reached[n - 1]),
            '?' => (1..reached.len()).rev().for_each(|n| reached[n] |= reached[n - 1]),
            _ => {
                let literal = symbols.next_if(|next| symbol == '\\' && "*?\\".contains(*next)).unwrap_or(symbol);
                (1..reached.len()).rev().for_each(|n| reached[n] = reached[n - 1] && text[n - 1] == literal);
                reached[0] = false;
            }
        }
    }
    reached[text.len()]
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn wildcards_and_escapes_mean_what_ec2_documents() {
        let cases = [
            ("*", "", true),
            ("a*c", "abbc", true),
            ("a*c", "abcd", false),
            ("data?", "data", true),
            ("data?", "dataé", true),
            ("data?", "data12", false),
            (r"\*a\?\\", r"*a?\", true),
            (r"\*", "a", false),
            (r"a\b\", r"a\b\", true),
            ("A*", "a", false),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(matches(pattern, text), expected, "{pattern:?} against {text:?}");
        }
    }
}
