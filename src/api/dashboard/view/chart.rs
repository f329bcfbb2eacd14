//! Charts over time, as inline SVG. Lines stretch with their box and labels are placed in percent, so text keeps its
//! size at any width.

use std::fmt::Write;
use std::time::Duration;

use askama::Template;

use super::{Tone, words};
use crate::status::{Totals, Window};

const SHORTEST_AXIS: f64 = 60.0;
const TIME_STEPS: [u64; 11] = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600];

/// The figures of a chart, before they are laid out.
pub struct Plot {
    unit: &'static str,
    /// Seconds before now, oldest first.
    times: Vec<f64>,
    series: Vec<(&'static str, Tone, Vec<f64>)>,
    /// Counts of things have no fractions on their axis.
    least_step: f64,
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
        self.series.push((label, tone, values));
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
        let mut floor = vec![0.0; self.times.len()];
        let mut bands = Vec::new();
        for (_, _, values) in &self.series {
            let top: Vec<f64> = floor.iter().zip(values).map(|(floor, value)| floor + value).collect();
            bands.push((if stacked { std::mem::replace(&mut floor, top.clone()) } else { floor.clone() }, top));
        }
        let peak = bands.iter().flat_map(|(_, top)| top).copied().fold(0.0, f64::max);
        let (ceiling, levels) = value_axis(peak, self.least_step);
        let extent = self.times.first().copied().unwrap_or(0.0).max(SHORTEST_AXIS);
        let x = |ago: f64| 100.0 - ago / extent * 100.0;
        let trace = |levels: &[f64]| -> Vec<_> {
            self.times.iter().zip(levels).map(|(ago, level)| (x(*ago), 100.0 - level / ceiling * 100.0)).collect()
        };
        let curves = self.series.iter().zip(&bands).map(|((label, tone, values), (floor, top))| {
            let (top, floor) = (trace(top), trace(floor));
            Curve {
                label,
                tone: *tone,
                latest: words::amount(values.last().copied().unwrap_or(0.0)),
                line: line(&top, values),
                area: top
                    .iter()
                    .chain(floor.iter().rev())
                    .map(|(x, y)| format!("{x:.2},{y:.2}"))
                    .collect::<Vec<_>>()
                    .join(" "),
            }
        });
        let tips = (1..self.times.len()).filter(|at| self.times[at - 1] > self.times[*at]).map(|at| {
            let (from, to) = (x(self.times[at - 1]), x(self.times[at]));
            let mut text = format!("{} ago", words::age(Duration::from_secs_f64(self.times[at])));
            for (label, _, values) in &self.series {
                let _ = write!(text, "\n{label}: {}", words::amount(values[at]));
            }
            Tip { x: format!("{from:.2}"), width: format!("{:.2}", to - from), text }
        });
        Chart {
            unit: self.unit,
            stacked,
            is_empty: peak == 0.0,
            curves: curves.collect(),
            tips: tips.collect(),
            levels,
            moments: time_axis(extent),
        }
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

pub(super) struct Tick {
    /// In percent, from the left or the top.
    pub at: String,
    pub label: String,
}

/// The top of an axis that holds `peak`, and up to five round ticks from zero to there.
pub(super) fn value_axis(peak: f64, least_step: f64) -> (f64, Vec<Tick>) {
    let rough = (peak / 4.0).max(least_step);
    let magnitude = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|round| round * magnitude >= rough).unwrap_or(10.0) * magnitude;
    let steps = if peak > 0.0 { (peak / step).ceil() } else { 2.0 };
    let tick = |index: u32| {
        let level = f64::from(index) * step;
        let label = if step >= 1000.0 && level > 0.0 { format!("{}k", level / 1000.0) } else { words::amount(level) };
        Tick { at: format!("{:.2}", 100.0 - f64::from(index) / steps * 100.0), label }
    };
    (steps * step, (0..=steps as u32).map(tick).collect())
}

fn time_axis(extent: f64) -> Vec<Tick> {
    let step = TIME_STEPS.into_iter().find(|step| extent / *step as f64 <= 5.0).unwrap_or(86_400);
    let tick = |ago: u64| {
        let label = match step {
            _ if ago == 0 => "now".to_owned(),
            ..60 => format!("−{ago} s"),
            60..3600 => format!("−{} min", ago / 60),
            _ => format!("−{} h", ago / 3600),
        };
        Tick { at: format!("{:.2}", 100.0 - ago as f64 / extent * 100.0), label }
    };
    (0..=extent as u64).step_by(step as usize).map(tick).collect()
}

/// The pen lifts where the series stays at zero, as it would only hide the line beneath it.
fn line(points: &[(f64, f64)], values: &[f64]) -> String {
    let mut path = String::new();
    for (index, (x, y)) in points.iter().enumerate() {
        let is_drawn = index > 0 && values[index - 1] + values[index] > 0.0;
        let _ = write!(path, "{}{x:.2},{y:.2}", if is_drawn { 'L' } else { 'M' });
    }
    path
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_axis_holds_its_peak_with_few_distinct_ticks(exponent in -4.0..7.0_f64) {
            let peak = 10_f64.powf(exponent);
            let (ceiling, ticks) = value_axis(peak, 0.05);
            prop_assert!(ceiling >= peak && (2..=5).contains(&ticks.len()));
            prop_assert!(ticks.windows(2).all(|pair| pair[0].label != pair[1].label));
        }
    }
}
