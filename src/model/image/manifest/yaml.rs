//! Reads YAML, and so JSON too, into values whose scalars are all text or null.
//!
//! No number is ever inferred, so the account `012345678901` and the version `1.30` keep their zeros.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScanError, StrInput, Tag};
use serde_json::{Map, Value};

use super::ManifestError;
use crate::text::quoted;

const MAX_DEPTH: usize = 64;
/// Keys count too, and so does every copy that an anchor or an alias makes.
const MAX_VALUES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 << 20;
const MERGE_KEY: &str = "<<";

/// The documents that are not empty.
pub fn documents(text: &str) -> Result<Vec<Value>, ManifestError> {
    let mut loader =
        Loader { events: Parser::new_from_str(text), line: 1, anchors: HashMap::new(), size: Size::default() };
    let mut documents = Vec::new();
    loop {
        match loader.next_event()? {
            Event::StreamEnd { .. } => return Ok(documents),
            event if event.is_node() => documents.extend(Some(loader.value(event, 0)?).filter(|it| !it.is_null())),
            _ => {}
        }
    }
}

struct Loader<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Of the latest event.
    line: usize,
    anchors: HashMap<usize, Value>,
    size: Size,
}

impl<'a> Loader<'a> {
    fn next_event(&mut self) -> Result<Event<'a>, ManifestError> {
        let (event, span) = self.events.next().ok_or_else(|| self.invalid("it ends too early"))??;
        self.line = span.start.line();
        Ok(event)
    }

    /// The value that starts with `event`.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, ManifestError> {
        if let Some(tag) = event.tag().filter(|tag| Tag::is_custom(tag)) {
            return Err(self.invalid(format!("the tag {} is not understood", quoted(&tag.original()))));
        }
        if let Some(anchor) = event.alias_id() {
            let value = self.anchors.get(&anchor).ok_or_else(|| self.invalid("an alias is inside its own anchor"))?;
            return self.size.copy(value, depth);
        }
        self.size.add(event.scalar().map_or("", |(text, _)| text), depth)?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, tag: None, .. } if style.is_plain() && is_null(&value) => Value::Null,
            Event::Scalar { value, .. } => value.into_owned().into(),
            Event::SequenceStart { .. } => self.sequence(depth + 1)?.into(),
            Event::MappingStart { .. } => self.mapping(depth + 1)?.into(),
            _ => return Err(self.invalid("a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, self.size.copy(&value, depth)?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Value>, ManifestError> {
        let mut items = Vec::new();
        loop {
            match self.next_event()? {
                Event::SequenceEnd { .. } => return Ok(items),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Map<String, Value>, ManifestError> {
        let mut members = Map::new();
        loop {
            let key = match self.next_event()? {
                Event::MappingEnd { .. } => return self.merged(members),
                event => self.value(event, depth)?,
            };
            let Value::String(key) = key else {
                return Err(self.invalid("a key is not text; if this is a template, render it first"));
            };
            if members.contains_key(&key) {
                return Err(self.invalid(format!("{} is given twice; objects need `---` between them", quoted(&key))));
            }
            let event = self.next_event()?;
            members.insert(key, self.value(event, depth)?);
        }
    }

    /// A mapping's own members win over merged ones, and earlier merged ones over later ones.
    fn merged(&self, mut members: Map<String, Value>) -> Result<Map<String, Value>, ManifestError> {
        let sources = match members.remove(MERGE_KEY) {
            Some(Value::Array(sources)) => sources,
            source => Vec::from_iter(source),
        };
        for source in sources {
            let Value::Object(source) = source else {
                return Err(self.invalid("`<<` needs a mapping, or a list of them"));
            };
            for (key, value) in source {
                members.entry(key).or_insert(value);
            }
        }
        Ok(members)
    }

    fn invalid(&self, cause: impl Into<String>) -> ManifestError {
        ManifestError::Syntax { line: self.line, cause: cause.into() }
    }
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

/// What has been built so far. Everything is counted before it is built.
#[derive(Default)]
struct Size {
    values: usize,
    text_bytes: usize,
}

impl Size {
    fn add(&mut self, text: &str, depth: usize) -> Result<(), ManifestError> {
        self.values += 1;
        self.text_bytes += text.len();
        if depth > MAX_DEPTH {
            return Err(ManifestError::TooDeep { max: MAX_DEPTH });
        }
        if self.values > MAX_VALUES || self.text_bytes > MAX_TEXT_BYTES {
            return Err(ManifestError::TooLarge { max_values: MAX_VALUES, max_mib: MAX_TEXT_BYTES >> 20 });
        }
        Ok(())
    }

    fn copy(&mut self, value: &Value, depth: usize) -> Result<Value, ManifestError> {
        self.add_all(value, depth).map(|()| value.clone())
    }

    fn add_all(&mut self, value: &Value, depth: usize) -> Result<(), ManifestError> {
        self.add(value.as_str().unwrap_or_default(), depth)?;
        for item in value.as_array().into_iter().flatten() {
            self.add_all(item, depth + 1)?;
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            self.add(key, depth + 1)?;
            self.add_all(member, depth + 1)?;
        }
        Ok(())
    }
}

impl From<ScanError> for ManifestError {
    fn from(error: ScanError) -> Self {
        match error.kind() {
            // The parser reads ahead, so its own, higher limit may be met first.
            ErrorKind::RecursionLimitExceeded => Self::TooDeep { max: MAX_DEPTH },
            _ => Self::Syntax { line: error.marker().line(), cause: error.info() },
        }
    }
}
