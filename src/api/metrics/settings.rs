//! The metrics of reloads and certificates.

use strum::VariantArray;

use super::Families;
use crate::status::{RefusalReason, SettingsStatus};

impl Families {
    pub(super) fn settings(&mut self, status: &SettingsStatus) {
        let help = "When the settings that are in force were read.";
        self.gauge("settings_loaded_timestamp_seconds", help, &[], status.loaded_at.timestamp() as f64);
        for &reason in RefusalReason::VARIANTS {
            let help = "1 for the reason that the latest reload was refused for, 0 for the others.";
            let is_refused = status.refusal.as_ref().is_some_and(|refusal| refusal.reason == reason);
            self.gauge("reload_refused", help, &[("reason", reason.into())], f64::from(is_refused));
        }
        let help = "Settings whose new values take a restart.";
        self.gauge("settings_needing_restart", help, &[], status.needing_restart.len() as f64);
        for certificate in &status.certificates {
            let help = "When the first certificate in a listener's chain expires.";
            let listener = certificate.listener.to_string();
            let expiry = certificate.not_after.timestamp() as f64;
            self.gauge("certificate_expiry_timestamp_seconds", help, &[("listener", &listener)], expiry);
        }
    }
}
