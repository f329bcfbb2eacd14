//! Charts of how a whole divides.

use askama::Template;

use super::chart::{Tick, value_axis};
use super::words;
use crate::meter::Distribution;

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
        let shown = values.counts.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1).max(9);
        let counts = &values.counts[..shown.min(values.counts.len())];
        let (ceiling, levels) = value_axis(counts.iter().copied().max().unwrap_or(0) as f64, 1.0);
        let slot = 100.0 / counts.len() as f64;
        let bar = |(index, count): (usize, &u64)| {
            let (left, height) = (index as f64 * slot, *count as f64 / ceiling * 100.0);
            let [x, middle, width, y, height] =
                [left + slot * 0.14, left + slot / 2.0, slot * 0.72, 100.0 - height, height]
                    .map(|at| format!("{at:.2}"));
            let label = match values.bounds.get(index).map(|bound| bound * scale) {
                Some(bound @ 1000.0..) => format!("{}k", bound / 1000.0),
                Some(bound) => words::amount(bound),
                None => "more".to_owned(),
            };
            Bar { x, middle, width, y, height, label, count: words::counted(*count, "batch", "batches") }
        };
        Self { unit, is_empty: values.count() == 0, levels, bars: counts.iter().enumerate().map(bar).collect() }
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
