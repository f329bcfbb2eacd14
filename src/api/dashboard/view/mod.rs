//! The parts that pages are made of. All outside text reaches a page through a template, which escapes it.

mod address;
mod axis;
mod bars;
mod chart;
mod form;
mod frame;
mod pager;
mod table;
pub mod words;

use askama::Template;

pub use self::address::{Address, FormData, RESULT};
pub use self::bars::{Histogram, Shares};
pub use self::chart::{Chart, Plot};
pub use self::form::{Form, Message, MessageSlot};
pub use self::frame::{Choice, Frame};
pub use self::pager::{PAGE, Page, Pager, ROWS_PER_PAGE};
pub use self::table::{Cell, Checkbox, Row, Table};
use crate::status::Severity;

/// What a colour means. The style sheets say which colour that is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Accent,
    Info,
    Good,
    Warn,
    Bad,
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Ok => Self::Good,
            Severity::Degraded => Self::Warn,
            Severity::Failing => Self::Bad,
        }
    }
}

/// One large figure.
#[derive(Template)]
#[template(path = "parts/tile.html")]
pub struct Tile {
    pub label: &'static str,
    pub figure: String,
    pub note: String,
    pub tone: Tone,
}

impl Tile {
    pub fn new(label: &'static str, figure: impl Into<String>, note: impl Into<String>) -> Self {
        Self { label, figure: figure.into(), note: note.into(), tone: Tone::Plain }
    }

    pub fn toned_if(self, applies: bool, tone: Tone) -> Self {
        if applies { Self { tone, ..self } } else { self }
    }
}

#[derive(Clone, Template)]
#[template(path = "parts/notice.html")]
pub struct Notice {
    pub tone: Tone,
    pub text: String,
}

impl Notice {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }
}

/// Named values of one thing.
#[derive(Template)]
#[template(path = "parts/properties.html")]
pub struct Properties(pub Vec<(&'static str, Cell)>);
