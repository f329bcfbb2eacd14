//! Selection by tags, which images and reservations share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::openapi::schema::{Object, ObjectBuilder, SchemaType, Type};

use super::error::TermError;
use crate::text::quoted;

const MAX_TAGS: usize = 20;
const MAX_KEY_CHARS: usize = 128;
/// EC2's limit for a filter value.
const MAX_VALUE_CHARS: usize = 255;
const ANY_VALUE: &str = "*";

pub type Tags = BTreeMap<String, String>;

/// Tags that must all be present.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TagSelector(Tags);

impl TagSelector {
    /// Spaces around a key or a value are trimmed. To match a real one there, use `?`.
    pub fn parse(given: Option<&Tags>) -> Result<Self, TermError> {
        let mut tags = Tags::new();
        for (key, value) in given.into_iter().flatten() {
            if tags.insert(key.trim().to_owned(), value.trim().to_owned()).is_some() {
                return Err(TermError::RepeatedTag(key.trim().to_owned()));
            }
        }
        if tags.len() > MAX_TAGS {
            return Err(TermError::TooManyTags { count: tags.len(), max: MAX_TAGS });
        }
        for (key, value) in &tags {
            check_filter_text("a tag's key", key, MAX_KEY_CHARS)?;
            check_filter_text(&format!("the value of tag {}", quoted(key)), value, MAX_VALUE_CHARS)?;
        }
        Ok(Self(tags))
    }

    /// The OpenAPI schema of a term's `tags`. The derive macro cannot bound a map.
    pub fn schema() -> Object {
        let text = |max| ObjectBuilder::new().schema_type(Type::String).min_length(Some(1)).max_length(Some(max));
        ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::Object, Type::Null]))
            .description(Some("All must be present. The value `*` means any."))
            .max_properties(Some(MAX_TAGS))
            .property_names(Some(text(MAX_KEY_CHARS)))
            .additional_properties(Some(text(MAX_VALUE_CHARS)))
            .examples([serde_json::json!({ "team": "web" })])
            .build()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    /// As EC2 filters: a name and its one value.
    pub fn filters(&self) -> impl Iterator<Item = (String, &str)> {
        self.0.iter().map(|(key, value)| match value.as_str() {
            ANY_VALUE => ("tag-key".to_owned(), key.as_str()),
            value => (format!("tag:{key}"), value),
        })
    }

    /// AWS does not say what a repeated `tag-key` filter means, so replies are checked for every
    /// key.
    pub fn finds_its_keys_in(&self, tags: &Tags) -> bool {
        self.0.keys().all(|key| tags.contains_key(key) || key.contains(['*', '?', '\\']))
    }

    /// True only if no wildcard has to be interpreted to see the match.
    pub fn plainly_matches(&self, tags: &Tags) -> bool {
        let matches = |wanted: &str, found: &str| wanted == ANY_VALUE || (wanted == found && !wanted.contains('\\'));
        self.0.iter().all(|(key, wanted)| tags.get(key).is_some_and(|found| matches(wanted, found)))
    }
}

pub fn check_name_pattern(name: &str) -> Result<(), TermError> {
    check_filter_text("`name`", name, MAX_VALUE_CHARS)
}

fn check_filter_text(what: &str, text: &str, max_chars: usize) -> Result<(), TermError> {
    if text.is_empty() {
        Err(TermError::EmptyText { what: what.into() })
    } else if text.chars().count() > max_chars {
        Err(TermError::LongText { what: what.into(), max_chars })
    } else if text.contains(char::is_control) {
        Err(TermError::ControlCharacter { what: what.into() })
    } else {
        Ok(())
    }
}
