//! What surrounds every page: the navigation, who is looking, and the period of the charts.

use super::{MessageSlot, Notice};

/// A link or an option, one of several.
pub struct Choice {
    pub label: String,
    pub value: String,
    pub chosen: bool,
}

impl Choice {
    pub fn among<'a>(values: impl IntoIterator<Item = &'a str>, chosen: &str) -> Vec<Self> {
        let choice = |value: &str| Self { label: value.to_owned(), value: value.to_owned(), chosen: value == chosen };
        values.into_iter().map(choice).collect()
    }
}

#[derive(Default)]
pub struct Frame {
    pub title: String,
    pub sections: Vec<Choice>,
    pub periods: Vec<Choice>,
    /// The caller's name and role.
    pub caller: Option<(String, &'static str)>,
    pub has_session: bool,
    /// Set only where asking for the page again calls no cloud and changes nothing.
    pub is_live: bool,
    pub time: String,
    /// The sentence on health, while something is wrong. The overview has its own.
    pub health_notice: Option<Notice>,
    pub message: MessageSlot,
}

impl Frame {
    pub fn bare(title: &str) -> Self {
        Self { title: title.to_owned(), ..Self::default() }
    }
}
