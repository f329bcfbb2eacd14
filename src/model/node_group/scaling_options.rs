//! A group's own values for an autoscaler's settings, from its tags.

use std::time::Duration;

use super::Tags;
use crate::text::quoted;

/// Cluster Autoscaler's convention, and the same for OCI, where the key of a tag cannot hold a dot.
const TAG_PREFIXES: [&str; 2] =
    ["k8s.io/cluster-autoscaler/node-template/autoscaling-options/", "cluster-autoscaler/autoscaling-options/"];
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScalingOptions {
    pub utilization_threshold: Option<f64>,
    pub gpu_utilization_threshold: Option<f64>,
    pub unneeded_time: Option<Duration>,
    pub unready_time: Option<Duration>,
    pub max_provision_time: Option<Duration>,
    pub ignore_daemon_sets: Option<bool>,
}

impl ScalingOptions {
    /// Also returns a warning for each tag that cannot be read, and is ignored.
    pub fn from_tags(tags: &Tags) -> (Self, Vec<String>) {
        let mut options = Self::default();
        let mut warnings = Vec::new();
        for (key, value) in tags.iter() {
            if let Some(name) = TAG_PREFIXES.iter().find_map(|prefix| key.trim().strip_prefix(prefix))
                && let Err(advice) = options.set(&name.to_ascii_lowercase(), value.trim())
            {
                warnings.push(format!("the tag {} = {} is ignored; {advice}", quoted(key), quoted(value)));
            }
        }
        (options, warnings)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match name {
            "scaledownutilizationthreshold" => self.utilization_threshold = Some(fraction(value)?),
            "scaledowngpuutilizationthreshold" => self.gpu_utilization_threshold = Some(fraction(value)?),
            "scaledownunneededtime" => self.unneeded_time = Some(duration(value)?),
            "scaledownunreadytime" => self.unready_time = Some(duration(value)?),
            "maxnodeprovisiontime" => self.max_provision_time = Some(provision_time(value)?),
            "ignoredaemonsetsutilization" => self.ignore_daemon_sets = Some(boolean(value)?),
            _ => return Err("no such option can be set for a group"),
        }
        Ok(())
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("write a number from 0 to 1, such as 0.5")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    duration.filter(|duration| *duration <= MAX_DURATION).ok_or("write a length of time, such as 20m or 1h30m")
}

/// With zero, every new node would be deleted in the loop after its launch.
fn provision_time(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("write a length of time above zero")
}

/// As Go reads them.
fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("write true or false"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, value: &str) -> (ScalingOptions, Vec<String>) {
        ScalingOptions::from_tags(&Tags::new([(format!("{}{name}", TAG_PREFIXES[0]).as_str(), value)]))
    }

    #[test]
    fn durations_are_read_as_go_writes_them() {
        for (text, seconds) in [("20m0s", 1200), (" 1h30m ", 5400), ("1.5h", 5400), ("0s", 0), ("20M", 1200)] {
            let (options, warnings) = read("scaleDownUnneededTime", text);
            assert_eq!(options.unneeded_time, Some(Duration::from_secs(seconds)), "{text}: {warnings:?}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_ignored_with_a_warning() {
        for (name, value) in [
            ("scaledownutilizationthreshold", "50"),
            ("scaledownutilizationthreshold", "NaN"),
            ("scaledownunreadytime", "20"),
            ("maxnodeprovisiontime", "0s"),
            ("ignoredaemonsetsutilization", "yes"),
            ("scaledown", "true"),
        ] {
            let (options, warnings) = read(name, value);
            assert!(options.is_empty(), "{name} = {value}");
            assert!(warnings[0].contains(name), "{warnings:?}");
        }
    }
}
