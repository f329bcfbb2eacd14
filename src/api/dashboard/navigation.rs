//! Fills in a page's frame for the caller who asked for it.

use super::request::PageRequest;
use super::view::{Choice, Frame, Notice, words};
use crate::status::{Period, Severity};

/// Each section's title, its address, and how the addresses of its pages begin.
const SECTIONS: [(&str, &str, &str); 12] = [
    ("Overview", "/", "/overview"),
    ("Queries", "/queries", "/queries"),
    ("Requests", "/requests", "/requests"),
    ("Caches", "/caches", "/caches"),
    ("Instances", "/instances", "/instance"),
    ("Node groups", "/node-groups", "/node-group"),
    ("Autoscalers", "/autoscalers", "/autoscaler"),
    ("Reservations", "/reservations", "/reservation"),
    ("Node classes", "/node-classes", "/node-class"),
    ("Operations", "/operations", "/operation"),
    ("Audit", "/audit", "/audit"),
    ("API", "/docs", "/docs"),
];

impl Frame {
    /// For a page that does not know who is looking.
    pub fn for_stranger(title: &str) -> Self {
        Self { sections: sections(""), ..Self::bare(title) }
    }

    /// For a page that never reloads itself.
    pub fn fixed(request: &PageRequest, title: &str) -> Self {
        Self {
            sections: sections(&request.address.path),
            caller: Some((request.caller.name.clone(), request.caller.role.as_str())),
            has_session: request.has_session,
            time: words::time_of_day(request.now()),
            message: request.message.clone(),
            ..Self::bare(title)
        }
    }

    /// For a page that keeps itself current.
    pub fn live(request: &PageRequest, title: &str) -> Self {
        Self { is_live: true, health_notice: health_notice(request), ..Self::fixed(request, title) }
    }

    /// As [`Self::live`], with the links that choose the period of its charts.
    pub fn with_charts(request: &PageRequest, title: &str) -> Self {
        let link = |period: Period| Choice {
            label: words::period_label(period).to_owned(),
            value: request.address.with_view("span", words::period_key(period)).to_string(),
            chosen: period == request.period(),
        };
        Self { periods: Period::ALL.map(link).into(), ..Self::live(request, title) }
    }
}

fn sections(path: &str) -> Vec<Choice> {
    let section = |(label, address, prefix): (&str, &str, &str)| Choice {
        label: label.to_owned(),
        value: address.to_owned(),
        chosen: path == address || path.starts_with(prefix),
    };
    SECTIONS.map(section).into()
}

fn health_notice(request: &PageRequest) -> Option<Notice> {
    // The overview shows the health anyway.
    if request.address.path == "/" {
        return None;
    }
    let health = request.state.status.report(&request.caller, None).health;
    (health.status != Severity::Ok).then(|| Notice::new(health.status.into(), health.summary))
}
