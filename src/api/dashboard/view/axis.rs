//! The ticks and labels of a chart's axes.

use super::words;

/// In seconds.
const TIME_STEPS: [u64; 11] = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600];

pub struct Tick {
    /// In percent, from the left or the top.
    pub at: String,
    pub label: String,
}

/// The top of an axis that holds `peak`, and up to five round ticks from zero to there.
pub fn value_axis(peak: f64, least_step: f64) -> (f64, Vec<Tick>) {
    let rough = (peak / 4.0).max(least_step);
    let magnitude = 10_f64.powf(rough.log10().floor());
    let multiple = [1.0, 2.0, 5.0].into_iter().find(|multiple| multiple * magnitude >= rough);
    let step = multiple.unwrap_or(10.0) * magnitude;
    let steps = if peak > 0.0 { (peak / step).ceil() } else { 2.0 };
    let tick = |index: u32| {
        let level = f64::from(index) * step;
        let label = if step >= 1000.0 && level > 0.0 { format!("{}k", level / 1000.0) } else { words::amount(level) };
        Tick { at: coordinate(100.0 - f64::from(index) / steps * 100.0), label }
    };
    (steps * step, (0..=steps as u32).map(tick).collect())
}

/// For the last `extent` seconds.
pub fn time_axis(extent: f64) -> Vec<Tick> {
    let step = TIME_STEPS.into_iter().find(|step| extent / *step as f64 <= 5.0).unwrap_or(86_400);
    let tick = |ago: u64| {
        let label = match step {
            _ if ago == 0 => "now".to_owned(),
            ..60 => format!("−{ago} s"),
            60..3600 => format!("−{} min", ago / 60),
            _ => format!("−{} h", ago / 3600),
        };
        Tick { at: coordinate(100.0 - ago as f64 / extent * 100.0), label }
    };
    (0..=extent as u64).step_by(step as usize).map(tick).collect()
}

/// A position or a length, in percent of the chart.
pub fn coordinate(percent: f64) -> String {
    format!("{percent:.2}")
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
