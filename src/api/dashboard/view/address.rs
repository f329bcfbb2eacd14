//! Links and forms. Names travel in the query, where slashes and dots mean nothing.

use std::fmt;

use axum::http::Uri;

/// The fields of a query or a form, in their order.
#[derive(Clone, Debug, Default)]
pub struct FormData(pub Vec<(String, String)>);

impl FormData {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    /// Empty when absent.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// `None` when absent or empty.
    pub fn non_empty(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value removes the field.
    pub fn with(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.0.retain(|(key, _)| key != name);
        let value = value.to_string();
        if !value.is_empty() {
            self.0.push((name.to_owned(), value));
        }
        self
    }
}

impl fmt::Display for FormData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}

#[derive(Clone, Debug)]
pub struct Address {
    pub path: String,
    pub query: FormData,
}

impl Address {
    pub fn of(path: &str) -> Self {
        Self { path: path.to_owned(), query: FormData::default() }
    }

    pub fn of_group(cloud: &str, id: &str) -> Self {
        Self::of("/node-group").with("cloud", cloud).with("id", id)
    }

    pub fn of_instance(cloud: &str, id: &str) -> Self {
        Self::of("/instance").with("cloud", cloud).with("id", id)
    }

    pub fn with(self, name: &str, value: impl fmt::Display) -> Self {
        Self { query: self.query.with(name, value), ..self }
    }

    /// The same page with one parameter changed, and without `done`, which reports the action that led here.
    pub fn with_view(&self, name: &str, value: impl fmt::Display) -> Self {
        self.clone().with("done", "").with(name, value)
    }
}

impl From<&Uri> for Address {
    fn from(uri: &Uri) -> Self {
        Self { path: uri.path().to_owned(), query: FormData::parse(uri.query().unwrap_or_default().as_bytes()) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.query.0.is_empty() {
            return f.write_str(&self.path);
        }
        write!(f, "{}?{}", self.path, self.query)
    }
}
