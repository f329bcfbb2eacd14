//! Pages with a long table, and the form that narrows it.

use askama::Template;

use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::PageRequest;
use crate::api::dashboard::response::{PageResult, render, render_error};
use crate::api::dashboard::view::{Choice, Frame, Notice, Table, Tone};
use crate::error::Error;

/// A page that is one long table.
#[derive(Template)]
#[template(path = "table_page.html")]
pub struct TablePage {
    frame: Frame,
    filter: Filter,
    /// Or why there is none.
    table: Result<Table, Notice>,
}

impl TablePage {
    /// An error is shown under the form, which keeps what was typed.
    pub fn render(frame: Frame, filter: Filter, table: Result<Table, Error>) -> PageResult {
        match table {
            Ok(table) => render(&Self { frame, filter, table: Ok(table) }),
            Err(error) => {
                let table = Err(Notice::new(Tone::Bad, explain(&error)));
                render_error(&Self { frame: Frame { is_live: false, ..frame }, filter, table }, &error)
            }
        }
    }
}

/// The form above a long table. It narrows what the gateway already holds.
#[derive(Template)]
#[template(path = "parts/filter.html")]
pub struct Filter {
    path: String,
    texts: Vec<TextField>,
    /// The name, label and options of each list.
    lists: Vec<(&'static str, &'static str, Vec<Choice>)>,
    /// Hidden fields that say what the page is about.
    pub hidden: Vec<(&'static str, String)>,
    /// The id of another form that sends these fields along with its own.
    pub form: Option<&'static str>,
}

struct TextField {
    name: &'static str,
    label: &'static str,
    value: String,
    example: &'static str,
    is_short: bool,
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
        self.texts.push(TextField::new(request, name, label));
        self
    }

    pub fn short_text(mut self, request: &PageRequest, name: &'static str, label: &'static str) -> Self {
        self.texts.push(TextField { is_short: true, ..TextField::new(request, name, label) });
        self
    }

    pub fn times(mut self, request: &PageRequest) -> Self {
        for (name, label, example) in [("since", "Since, in UTC", "14:02"), ("until", "Until", "14:05")] {
            self.texts.push(TextField { example, is_short: true, ..TextField::new(request, name, label) });
        }
        self
    }

    /// With a first option that selects all.
    pub fn list(mut self, request: &PageRequest, name: &'static str, label: &'static str, options: &[&str]) -> Self {
        let all = Choice { label: "All".to_owned(), value: String::new(), chosen: false };
        let options = Choice::among(options.iter().copied(), request.param(name));
        self.lists.push((name, label, [all].into_iter().chain(options).collect()));
        self
    }

    pub fn choice(mut self, request: &PageRequest, name: &'static str, label: &'static str, options: &[&str]) -> Self {
        self.lists.push((name, label, Choice::among(options.iter().copied(), request.param(name))));
        self
    }

    pub fn clouds(self, request: &PageRequest) -> Self {
        let names: Vec<_> = request.clouds().map(|cloud| cloud.name()).collect();
        if names.len() > 1 { self.list(request, "cloud", "Cloud", &names) } else { self }
    }
}

impl TextField {
    fn new(request: &PageRequest, name: &'static str, label: &'static str) -> Self {
        Self { name, label, value: request.param(name).to_owned(), example: "", is_short: false }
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
