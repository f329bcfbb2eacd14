//! Fills in a page's forms and sends them, as a browser without JavaScript does.

use super::{WORKERS, between, follow, page, submit, unescaped};
use crate::harness::{Api, Reply};

#[derive(Clone)]
pub struct Form {
    pub action: String,
    pub fields: Vec<(String, String)>,
}

impl Form {
    /// The first one with a button of this label. It has its hidden fields, and the ticked boxes that name it.
    pub fn with_button(html: &str, label: &str) -> Self {
        let button = format!(">{label}</button>");
        let form = between(html, "<form ", "</form>").find(|form| form.contains(&button));
        let form = form.unwrap_or_else(|| panic!("no form has the button {label} in {html}"));
        let own_tag = between(form, "<button ", "</button>").find(|tag| tag.ends_with(&format!(">{label}")));
        let action = attribute(own_tag.unwrap(), "formaction").or_else(|| attribute(form, "action")).unwrap();
        let hidden = between(form, "<input", ">").filter(|tag| tag.contains("type=\"hidden\""));
        let id = attribute(form, "id");
        let ticked = between(html, "<input", ">").filter(|tag| tag.ends_with("checked"));
        let fields = hidden.chain(ticked.filter(|tag| id.is_some() && attribute(tag, "form") == id));
        let fields = fields.map(|tag| (attribute(tag, "name").unwrap(), attribute(tag, "value").unwrap()));
        Self { action, fields: fields.collect() }
    }

    pub async fn on(api: &Api, path: &str, label: &str) -> Self {
        Self::with_button(&page(api, path).await, label)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.fields.push((name.to_owned(), value.to_owned()));
        self
    }

    pub async fn send(&self, api: &Api) -> Reply {
        submit(api, &self.action, &self.fields).await
    }

    /// The page that follows.
    pub async fn submit(&self, api: &Api) -> String {
        follow(api, &self.send(api).await).await
    }
}

pub fn attribute(tag: &str, name: &str) -> Option<String> {
    let start = format!(" {name}=\"");
    between(tag, &start, "\"").next().map(unescaped)
}

/// What the form that led to this page has to say, without its time. Empty if nothing.
pub fn message(html: &str) -> String {
    let tag = between(html, "id=\"message\"", "<").next();
    tag.map(|tag| unescaped(tag.split_once('>').unwrap().1.trim())).unwrap_or_default()
}

/// The heading that comes last before the message.
pub fn heading_over_message(html: &str) -> &str {
    let (before, _) = html.split_once("id=\"message\"").unwrap();
    between(before, "<h2>", "</h2>").last().unwrap_or_default()
}

pub async fn resize_to(api: &Api, size: &str) -> Form {
    Form::on(api, WORKERS, "Preview resize").await.with("target_size", size)
}

pub async fn removal_of(api: &Api, nodes: &[&String]) -> Form {
    let form = Form::on(api, WORKERS, "Preview removal of ticked nodes").await;
    nodes.iter().fold(form, |form, node| form.with("node", node))
}

/// The form on the preview that `change` leads to.
pub async fn confirmation_of(api: &Api, change: Form) -> Form {
    Form::with_button(&change.submit(api).await, "Confirm")
}
