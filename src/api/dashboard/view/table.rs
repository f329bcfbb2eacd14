//! Tables, which become cards on a phone.

use askama::Template;
use chrono::{DateTime, Utc};

use super::{Address, Page, Pager, Tone, words};

const LONGEST_NOTE: usize = 400;
/// A longer word may break anywhere, or it would push other columns out of view.
const LONGEST_WHOLE_WORD: usize = 28;

#[derive(Default, Template)]
#[template(path = "parts/cell.html")]
pub struct Cell {
    text: String,
    /// Shown on hovering.
    hint: String,
    note: String,
    link: Option<String>,
    tone: Tone,
    is_badge: bool,
    is_code: bool,
    is_number: bool,
    /// How full its bar is, in percent, and the bar's colour.
    meter: Option<(String, Tone)>,
    chips: Vec<String>,
    checkbox: Option<Checkbox>,
}

#[derive(Template)]
#[template(path = "parts/checkbox.html")]
pub struct Checkbox {
    /// The id of the form that sends it.
    pub form: &'static str,
    pub field: &'static str,
    pub value: String,
    pub is_ticked: bool,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn optional(text: Option<impl Into<String>>) -> Self {
        Self::text(text.map_or_else(|| words::NONE.to_owned(), Into::into))
    }

    pub fn count(number: impl TryInto<i64>) -> Self {
        Self::text(words::count(number)).aligned()
    }

    /// A count that is bad news unless it is zero.
    pub fn warning_count(number: u64) -> Self {
        Self::count(number).toned_if(number > 0, Tone::Warn)
    }

    pub fn badge(text: impl Into<String>, tone: Tone) -> Self {
        Self { is_badge: true, tone, ..Self::text(text) }
    }

    pub fn time(time: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Self {
        let hint = time.map(|time| time.format("%Y-%m-%d %H:%M:%S UTC").to_string()).unwrap_or_default();
        Self { hint, ..Self::optional(time.map(|time| words::from_now(time, now))) }
    }

    /// For a list that people look up a time in. It has the date unless that is today's.
    pub fn time_of_day(time: DateTime<Utc>, now: DateTime<Utc>) -> Self {
        let date =
            if time.date_naive() == now.date_naive() { String::new() } else { format!("{} ", time.date_naive()) };
        Self { hint: words::from_now(time, now), ..Self::text(date + &words::time_of_day(time)) }
    }

    pub fn chips(chips: impl IntoIterator<Item = String>) -> Self {
        let chips = Vec::from_iter(chips);
        let text = if chips.is_empty() { words::NONE } else { "" };
        Self { chips, ..Self::text(text) }
    }

    /// The first `limit` chips, and one that counts the rest.
    pub fn first_chips(chips: impl IntoIterator<Item = String>, limit: usize) -> Self {
        let mut chips = chips.into_iter();
        let mut shown: Vec<_> = chips.by_ref().take(limit).collect();
        let more = chips.count();
        if more > 0 {
            shown.push(format!("+{more}"));
        }
        Self::chips(shown)
    }

    pub fn aligned(self) -> Self {
        Self { is_number: true, ..self }
    }

    pub fn code(self) -> Self {
        Self { is_code: true, ..self }
    }

    pub fn link(self, address: &Address) -> Self {
        Self { link: Some(address.to_string()), ..self }
    }

    pub fn note(self, note: impl AsRef<str>) -> Self {
        Self { note: words::shortened(note.as_ref(), LONGEST_NOTE), ..self }
    }

    pub fn note_if(self, applies: bool, note: impl AsRef<str>) -> Self {
        if applies { self.note(note) } else { self }
    }

    pub fn toned_if(self, applies: bool, tone: Tone) -> Self {
        if applies { Self { tone, ..self } } else { self }
    }

    pub fn meter(self, part: f64, whole: f64, tone: Tone) -> Self {
        let share = if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 };
        Self { meter: Some((format!("{:.1}", share * 100.0), tone)), is_number: false, ..self }
    }

    pub fn checkbox(self, checkbox: Checkbox) -> Self {
        Self { checkbox: Some(checkbox), ..self }
    }

    fn has_long_word(&self) -> bool {
        self.text.split(' ').any(|word| word.len() > LONGEST_WHOLE_WORD)
    }
}

pub struct Row {
    /// What the row is about. Live updates match rows by it, so focus and ticks stay with their row.
    key: String,
    cells: Vec<Cell>,
}

impl Row {
    pub fn new(key: impl Into<String>, cells: impl Into<Vec<Cell>>) -> Self {
        Self { key: key.into(), cells: cells.into() }
    }
}

#[derive(Template)]
#[template(path = "parts/table.html")]
pub struct Table {
    columns: &'static [&'static str],
    rows: Vec<Row>,
    /// Why there might be no rows, and what to do about it.
    when_empty: String,
    pager: Option<Pager>,
    /// The id of a form that the pager sends, with the page that is wanted, instead of following links.
    pub pager_form: Option<&'static str>,
}

impl Table {
    pub fn new(columns: &'static [&'static str], rows: impl IntoIterator<Item = Row>, when_empty: &str) -> Self {
        Self { columns, rows: Vec::from_iter(rows), when_empty: when_empty.to_owned(), pager: None, pager_form: None }
    }

    pub fn paged<T>(
        columns: &'static [&'static str],
        page: Page<T>,
        row: impl FnMut(&T) -> Row,
        when_empty: &str,
    ) -> Self {
        Self::new(columns, page.items.iter().map(row), when_empty).with_pager(page.pager)
    }

    pub fn with_pager(self, pager: Pager) -> Self {
        let has_other_pages = pager.links().next().is_some();
        Self { pager: has_other_pages.then_some(pager), ..self }
    }

    /// Each heading, and whether its column holds numbers.
    fn headings(&self) -> impl Iterator<Item = (&str, bool)> {
        let cells = self.rows.first().into_iter().flat_map(|row| &row.cells);
        self.columns.iter().zip(cells).map(|(column, cell)| (*column, cell.is_number))
    }
}
