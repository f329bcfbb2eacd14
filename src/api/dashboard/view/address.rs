//! Links and forms. Names travel in the query, where slashes and dots mean nothing.

use std::fmt;

use axum::http::Uri;

/// The parameter that names the result of the form that led to a page.
pub const RESULT: &str = "result";
/// Even with every byte escaped, an address to return to must leave room for the token in the sign-in form.
const MAX_LOCAL_BYTES: usize = 4096;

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

    /// Trimmed, and `None` if that leaves nothing.
    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|value| !value.is_empty())
    }

    /// Adds the field once for each value.
    pub fn with_all<'a>(mut self, name: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.retain(|(key, _)| key != name);
        self.0.extend(values.into_iter().map(|value| (name.to_owned(), value.to_owned())));
        self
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

    /// `wanted`, unless a browser could read it as an address on another site, or it is too long. Else the overview.
    pub fn local(wanted: &str) -> Self {
        let is_plain =
            wanted.len() <= MAX_LOCAL_BYTES && wanted.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        match wanted.parse::<Uri>() {
            Ok(uri) if is_plain && wanted.starts_with('/') && !wanted.starts_with("//") => Self::from(&uri),
            _ => Self::of("/"),
        }
    }

    /// Signing in leads on to `next`.
    pub fn of_sign_in(next: Option<&Self>) -> Self {
        Self::of("/sign-in").with("next", next.map(Self::to_string).unwrap_or_default())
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

    /// The same page with one parameter changed, and without the result of the form that led here.
    pub fn with_view(&self, name: &str, value: impl fmt::Display) -> Self {
        self.clone().with(RESULT, "").with(name, value)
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
