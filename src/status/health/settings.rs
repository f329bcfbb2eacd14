//! What needs a look in the gateway's own settings.

use chrono::{DateTime, TimeDelta, Utc};

use super::Concern;
use crate::status::{Certificate, SettingsStatus};

/// A certificate is due this long before its end, or in the last tenth of its life if that is shorter.
const RENEWAL_NOTICE: TimeDelta = TimeDelta::days(14);

pub fn concerns(settings: &SettingsStatus, now: DateTime<Utc>) -> Vec<Concern> {
    let mut texts = Vec::new();
    if let Some(refusal) = &settings.refusal {
        texts.push(format!("the new settings were refused: {}", refusal.cause));
    }
    if !settings.needing_restart.is_empty() {
        texts.push(format!("a restart is needed to change `{}`", settings.needing_restart.join("`, `")));
    }
    texts.extend(settings.certificates.iter().filter_map(|certificate| expiry(certificate, now)));
    for name in &settings.orphans {
        texts
            .push(format!("the database holds state of `{name}`, which is not in the settings; see `fleetgate check`"));
    }
    texts.into_iter().map(Concern::of_gateway).collect()
}

fn expiry(&Certificate { listener, not_before, not_after }: &Certificate, now: DateTime<Utc>) -> Option<String> {
    let notice = RENEWAL_NOTICE.min((not_after - not_before) / 10);
    let verb = if now > not_after { "expired" } else { "expires" };
    (not_after - now < notice).then(|| format!("the certificate on {listener} {verb} on {not_after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_due_in_its_last_two_weeks_or_its_last_tenth() {
        let at_hour = |hour| DateTime::UNIX_EPOCH + TimeDelta::hours(hour);
        let said = |life, hour| {
            let listener = ([127, 0, 0, 1], 1).into();
            expiry(&Certificate { listener, not_before: at_hour(0), not_after: at_hour(life) }, at_hour(hour))
        };
        assert_eq!([said(20, 17), said(10_000, 9_600)], [None, None]);
        assert!(said(20, 19).unwrap().contains("expires on") && said(10_000, 9_700).is_some());
        assert!(said(20, 21).unwrap().contains("expired on"));
    }
}
