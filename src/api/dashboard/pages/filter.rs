//! Pages with a long table, and the form that narrows it.

use askama::Template;

use crate::api::dashboard::request::PageRequest;
use crate::api::dashboard::view::{Choice, Frame, Table};

/// A page that is one long table.
#[derive(Template)]
#[template(path = "table_page.html")]
pub struct TablePage {
    pub frame: Frame,
    pub filter: Filter,
    pub table: Table,
}

/// The form above a long table. It narrows what the gateway already holds.
#[derive(Template)]
#[template(path = "parts/filter.html")]
pub struct Filter {
    path: String,
    /// The name, label and value of each text field.
    texts: Vec<(&'static str, &'static str, String)>,
    /// The name, label and options of each list. The first option selects all.
    lists: Vec<(&'static str, &'static str, Vec<Choice>)>,
    /// Hidden fields that say what the page is about.
    pub hidden: Vec<(&'static str, String)>,
    /// The id of another form that sends these fields along with its own.
    pub form: Option<&'static str>,
}

impl Filter {
    pub fn new(request: &PageRequest) -> Self {
        Self {
            path: request.address.path.clone(),
            texts: Vec::new(),
            lists: Vec::new(),
            hidden: Vec::new(),
            form: None,
        }
    }

    pub fn text(mut self, request: &PageRequest, name: &'static str, label: &'static str) -> Self {
        self.texts.push((name, label, request.param(name).to_owned()));
        self
    }

    pub fn list(mut self, request: &PageRequest, name: &'static str, label: &'static str, options: &[&str]) -> Self {
        self.lists.push((name, label, Choice::among(options.iter().copied(), request.param(name))));
        self
    }

    pub fn clouds(self, request: &PageRequest) -> Self {
        let names: Vec<_> = request.clouds().map(|cloud| cloud.name()).collect();
        if names.len() > 1 { self.list(request, "cloud", "Cloud", &names) } else { self }
    }
}

/// Whether any of `fields` holds the text in the query's `q`, in any case.
pub fn matches_search<'a>(request: &PageRequest, fields: impl IntoIterator<Item = &'a str>) -> bool {
    let wanted = request.param("q").trim().to_lowercase();
    wanted.is_empty() || fields.into_iter().any(|field| field.to_lowercase().contains(&wanted))
}

/// What an empty table says: `otherwise`, unless a filter may have emptied it.
pub fn when_empty<'a>(request: &PageRequest, filters: &[&str], otherwise: &'a str) -> &'a str {
    let is_filtered = filters.iter().any(|name| !request.param(name).trim().is_empty());
    if is_filtered { "Nothing matches this filter." } else { otherwise }
}
