//! Charts over time, as inline SVG. Lines stretch with their box and labels are placed in percent,
//! so text keeps its size at any width.

use std::fmt::Write;
use std::time::Duration;

use askama::Template;

use super::axis::{Tick, coordinate, time_axis, value_axis};
use super::{Tone, words};
use crate::status::{Totals, Window};

const MIN_AXIS_SECONDS: f64 = 60.0;

/// The figures of a chart, before they are laid out.
pub struct Plot {
    unit: &'static str,
    /// Seconds before now, oldest first.
    times: Vec<f64>,
    series: Vec<Series>,
    /// Counts of things have no fractions on their axis.
    least_step: f64,
}

struct Series {
    label: &'static str,
    tone: Tone,
    /// One for each of the plot's times.
    values: Vec<f64>,
}

/// The area that a series fills.
struct Band {
    floor: Vec<f64>,
    top: Vec<f64>,
}

impl Plot {
    /// For rates over a window. Each is drawn at the end of its step, and the first at the start too.
    pub fn of_rates(unit: &'static str, window: &Window) -> Self {
        let times = [window.length().as_secs_f64()].into_iter().chain(window.step_ends()).collect();
        Self { unit, times, series: Vec::new(), least_step: 0.05 }
    }

    pub fn of_counts(unit: &'static str, times: Vec<f64>) -> Self {
        Self { unit, times, series: Vec::new(), least_step: 1.0 }
    }

    pub fn rate(self, label: &'static str, tone: Tone, window: &Window, counter: impl Fn(&Totals) -> u64) -> Self {
        let rates = window.rates(counter);
        self.series(label, tone, rates.first().into_iter().chain(&rates).copied().collect())
    }

    pub fn series(mut self, label: &'static str, tone: Tone, values: Vec<f64>) -> Self {
        self.series.push(Series { label, tone, values });
        self
    }

    /// Each series from zero, over one another.
    pub fn overlaid(self) -> Chart {
        self.lay_out(false)
    }

    /// Each series on top of the one before.
    pub fn stacked(self) -> Chart {
        self.lay_out(true)
    }

    fn lay_out(self, stacked: bool) -> Chart {
        let bands = self.bands(stacked);
        let peak = bands.iter().flat_map(|band| &band.top).copied().fold(0.0, f64::max);
        let (ceiling, levels) = value_axis(peak, self.least_step);
        let curves = self.series.iter().zip(&bands).map(|(series, band)| self.curve(series, band, ceiling));
        Chart {
            unit: self.unit,
            stacked,
            is_empty: peak == 0.0,
            curves: curves.collect(),
            tips: self.tips(),
            levels,
            moments: time_axis(self.extent()),
        }
    }

    fn bands(&self, stacked: bool) -> Vec<Band> {
        let mut bands: Vec<Band> = Vec::new();
        for series in &self.series {
            let floor = match bands.last() {
                Some(below) if stacked => below.top.clone(),
                _ => vec![0.0; self.times.len()],
            };
            let top = floor.iter().zip(&series.values).map(|(floor, value)| floor + value).collect();
            bands.push(Band { floor, top });
        }
        bands
    }

    fn curve(&self, series: &Series, band: &Band, ceiling: f64) -> Curve {
        let points = |levels: &[f64]| -> Vec<_> {
            let point = |(ago, level): (&f64, &f64)| (self.x(*ago), 100.0 - level / ceiling * 100.0);
            self.times.iter().zip(levels).map(point).collect()
        };
        let top = points(&band.top);
        let floor = points(&band.floor);
        let outline: Vec<_> = top.iter().chain(floor.iter().rev()).map(|(x, y)| format!("{x:.2},{y:.2}")).collect();
        Curve {
            label: series.label,
            tone: series.tone,
            latest: words::amount(series.values.last().copied().unwrap_or(0.0)),
            line: line(&top, &series.values),
            area: outline.join(" "),
        }
    }

    /// What hovering shows, for each step that has a width.
    fn tips(&self) -> Vec<Tip> {
        let tip = |index: usize| {
            let left = self.x(self.times[index - 1]);
            let right = self.x(self.times[index]);
            let mut text = format!("{} ago", words::age(Duration::from_secs_f64(self.times[index])));
            for series in &self.series {
                let _ = write!(text, "\n{}: {}", series.label, words::amount(series.values[index]));
            }
            Tip { x: coordinate(left), width: coordinate(right - left), text }
        };
        let has_width = |index: &usize| self.times[index - 1] > self.times[*index];
        (1..self.times.len()).filter(has_width).map(tip).collect()
    }

    /// The seconds that the time axis covers.
    fn extent(&self) -> f64 {
        self.times.first().copied().unwrap_or(0.0).max(MIN_AXIS_SECONDS)
    }

    fn x(&self, seconds_ago: f64) -> f64 {
        100.0 - seconds_ago / self.extent() * 100.0
    }
}

#[derive(Template)]
#[template(path = "parts/chart.html")]
pub struct Chart {
    unit: &'static str,
    stacked: bool,
    is_empty: bool,
    curves: Vec<Curve>,
    tips: Vec<Tip>,
    levels: Vec<Tick>,
    moments: Vec<Tick>,
}

struct Curve {
    label: &'static str,
    tone: Tone,
    latest: String,
    line: String,
    area: String,
}

struct Tip {
    x: String,
    width: String,
    text: String,
}

/// An SVG path. It has a gap where the series stays at zero, since it would only hide other lines there.
fn line(points: &[(f64, f64)], values: &[f64]) -> String {
    let mut path = String::new();
    for (index, (x, y)) in points.iter().enumerate() {
        let is_drawn = index > 0 && values[index - 1] + values[index] > 0.0;
        let _ = write!(path, "{}{x:.2},{y:.2}", if is_drawn { 'L' } else { 'M' });
    }
    path
}
