//! What surrounds every page: the navigation, who is looking, and the span of the charts.

use super::{Address, Notice, words};
use crate::api::dashboard::visit::Visit;
use crate::status::{Severity, Span};

/// Each section's title, its address, and how the addresses of its pages begin.
const SECTIONS: [(&str, &str, &str); 8] = [
    ("Overview", "/", "/overview"),
    ("Caches", "/caches", "/caches"),
    ("Instances", "/instances", "/instance"),
    ("Node groups", "/node-groups", "/node-group"),
    ("Reservations", "/reservations", "/reservation"),
    ("Node classes", "/node-classes", "/node-class"),
    ("Operations", "/operations", "/operation"),
    ("API", "/docs", "/docs"),
];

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
    pub spans: Vec<Choice>,
    /// The caller's name and role.
    pub visitor: Option<(String, &'static str)>,
    pub has_session: bool,
    /// Set only where asking for the page again calls no cloud and changes nothing.
    pub is_live: bool,
    pub time: String,
    /// The sentence on health, while something is wrong. The overview has its own.
    pub trouble: Option<Notice>,
}

impl Frame {
    pub fn bare(title: &str) -> Self {
        Self { title: title.to_owned(), ..Self::default() }
    }

    pub fn still(visit: &Visit, title: &str) -> Self {
        let path = visit.address.path.as_str();
        let section = |(label, address, prefix): (&str, &str, &str)| Choice {
            label: label.to_owned(),
            value: address.to_owned(),
            chosen: path == address || path.starts_with(prefix),
        };
        Self {
            sections: SECTIONS.map(section).into(),
            visitor: Some((visit.caller.name.clone(), visit.caller.role.as_str())),
            has_session: visit.has_session,
            time: visit.now().format("%H:%M:%S UTC").to_string(),
            ..Self::bare(title)
        }
    }

    pub fn live(visit: &Visit, title: &str) -> Self {
        let health = (visit.address.path != "/").then(|| visit.state.status.report(&visit.caller, None).health);
        let trouble = health.filter(|health| health.status != Severity::Ok);
        let trouble = trouble.map(|health| Notice::new(health.status.into(), health.summary));
        Self { is_live: true, trouble, ..Self::still(visit, title) }
    }

    pub fn with_charts(visit: &Visit, title: &str) -> Self {
        let link = |span: Span| {
            let (key, label) = words::span(span);
            let address: Address = visit.address.clone().with("done", "").with("span", key);
            Choice { label: label.to_owned(), value: address.to_string(), chosen: span == visit.span() }
        };
        Self { spans: Span::ALL.map(link).into(), ..Self::live(visit, title) }
    }
}
