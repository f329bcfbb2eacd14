//! A small XML writer for AWS's query protocols. Text is always escaped.

use std::fmt::{self, Display, Write};

use chrono::{DateTime, SecondsFormat, Utc};

use super::wire::{Reply, Request};

#[derive(Default)]
pub struct Xml(String);

impl Xml {
    /// A reply in EC2's dialect.
    pub fn ec2_reply(request: &Request, content: impl FnOnce(&mut Self)) -> Reply {
        let mut xml = Self("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned());
        xml.root(request, "http://ec2.amazonaws.com/doc/2016-11-15/", |xml| {
            content(xml.text("requestId", &request.id))
        });
        Reply::xml(xml.0)
    }

    /// A reply in the dialect of Auto Scaling and STS.
    pub fn query_reply(request: &Request, namespace: &str, content: impl FnOnce(&mut Self)) -> Reply {
        let mut xml = Self::default();
        xml.root(request, namespace, |xml| {
            xml.nest(&format!("{}Result", request.action), content);
            xml.fields("ResponseMetadata", &[("RequestId", &request.id)]);
        });
        Reply::xml(xml.0)
    }

    fn root(&mut self, request: &Request, namespace: &str, content: impl FnOnce(&mut Self)) {
        self.markup(format_args!("<{}Response xmlns=\"{namespace}\">", request.action));
        content(self);
        self.markup(format_args!("</{}Response>", request.action));
    }

    /// Appends `markup` as it is; any text from outside must be [`Escaped`].
    pub fn markup(&mut self, markup: impl Display) -> &mut Self {
        // Writing to a string cannot fail.
        let _ = write!(self.0, "{markup}");
        self
    }

    pub fn nest(&mut self, name: &str, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.markup(format_args!("<{name}>"));
        let start = self.0.len();
        content(self);
        if self.0.len() == start {
            self.0.insert(start - 1, '/');
            return self;
        }
        self.markup(format_args!("</{name}>"))
    }

    pub fn text(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.nest(name, |xml| {
            xml.markup(Escaped(&value.to_string()));
        })
    }

    pub fn optional(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.text(name, value),
            None => self,
        }
    }

    /// An element that holds only text elements.
    pub fn fields(&mut self, name: &str, fields: &[(&str, &dyn Display)]) -> &mut Self {
        self.nest(name, |xml| {
            for (name, value) in fields {
                xml.text(name, value);
            }
        })
    }

    /// A list in EC2's dialect.
    pub fn items<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        each: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.list(name, "item", items, each)
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        item_name: &str,
        items: impl IntoIterator<Item = T>,
        each: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.nest(name, |xml| {
            for item in items {
                xml.nest(item_name, |xml| each(xml, item));
            }
        })
    }

    /// EC2's `tagSet`, which is left out when empty.
    pub fn tag_set(&mut self, tags: impl IntoIterator<Item = (impl Display, impl Display)>) -> &mut Self {
        let mut tags = tags.into_iter().peekable();
        if tags.peek().is_none() {
            return self;
        }
        self.items("tagSet", tags, |xml, (key, value)| {
            xml.text("key", key).text("value", value);
        })
    }
}

pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut written = 0;
        for (at, byte) in self.0.bytes().enumerate() {
            let entity = match byte {
                b'&' => "&amp;",
                b'<' => "&lt;",
                b'>' => "&gt;",
                b'"' => "&quot;",
                b'\r' => "&#xD;",
                b'\t' | b'\n' | b' '.. => continue,
                // XML 1.0 cannot carry the other control characters.
                _ => "\u{fffd}",
            };
            out.write_str(&self.0[written..at])?;
            out.write_str(entity)?;
            written = at + 1;
        }
        out.write_str(&self.0[written..])
    }
}

pub fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
