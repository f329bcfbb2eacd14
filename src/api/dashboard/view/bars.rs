//! Charts of how a whole divides.

use askama::Template;

use super::axis::{Tick, coordinate, value_axis};
use super::words;
use crate::meter::Distribution;

const MIN_BARS: usize = 9;

#[derive(Template)]
#[template(path = "parts/histogram.html")]
pub struct Histogram {
    unit: &'static str,
    is_empty: bool,
    levels: Vec<Tick>,
    bars: Vec<Bar>,
}

/// Its measures are in percent.
struct Bar {
    x: String,
    middle: String,
    width: String,
    y: String,
    height: String,
    label: String,
    count: String,
}

impl Histogram {
    /// Of batches. `scale` turns a bucket's bound into `unit`.
    pub fn new(unit: &'static str, values: &Distribution, scale: f64) -> Self {
        // Empty buckets at the far end would only crowd the labels.
        let used = values.counts.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        let counts = &values.counts[..used.max(MIN_BARS).min(values.counts.len())];
        let peak = counts.iter().copied().max().unwrap_or(0);
        let (ceiling, levels) = value_axis(peak as f64, 1.0);
        let slot = 100.0 / counts.len() as f64;
        let bar = |(index, count): (usize, &u64)| {
            let left = index as f64 * slot;
            let height = *count as f64 / ceiling * 100.0;
            Bar {
                x: coordinate(left + slot * 0.14),
                middle: coordinate(left + slot / 2.0),
                width: coordinate(slot * 0.72),
                y: coordinate(100.0 - height),
                height: coordinate(height),
                label: bound_label(values.bounds.get(index).map(|bound| bound * scale)),
                count: words::counted(*count, "batch", "batches"),
            }
        };
        let bars = counts.iter().enumerate().map(bar).collect();
        Self { unit, is_empty: values.count() == 0, levels, bars }
    }
}

/// The last bucket has no bound.
fn bound_label(bound: Option<f64>) -> String {
    match bound {
        Some(bound @ 1000.0..) => format!("{}k", bound / 1000.0),
        Some(bound) => words::amount(bound),
        None => "more".to_owned(),
    }
}

#[derive(Template)]
#[template(path = "parts/shares.html")]
pub struct Shares(Vec<Share>);

struct Share {
    label: &'static str,
    count: String,
    width: String,
}

impl Shares {
    pub fn new(parts: &[(&'static str, u64)]) -> Self {
        let whole = parts.iter().map(|(_, count)| count).sum::<u64>().max(1) as f64;
        let share = |&(label, count): &(&'static str, u64)| Share {
            label,
            count: words::count(count),
            width: format!("{:.1}", count as f64 / whole * 100.0),
        };
        Self(parts.iter().map(share).collect())
    }
}
