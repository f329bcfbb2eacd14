//! Whether the gateway runs on the settings that are on disk, and what else needs a look in them.

use std::net::SocketAddr;

use chrono::{DateTime, Utc};

use crate::auth::Caller;
use crate::config::Role;

#[derive(Clone, Default)]
pub struct SettingsStatus {
    /// When the settings that are in force were read.
    pub loaded_at: DateTime<Utc>,
    /// Of the latest reload.
    pub refusal: Option<Refusal>,
    /// The keys whose new values are not in force.
    pub needing_restart: Vec<&'static str>,
    /// Those that the listeners present.
    pub certificates: Vec<Certificate>,
    /// Names that are not in the settings, under which the database holds irreplaceable state.
    pub orphans: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: RefusalReason,
    pub cause: String,
}

/// The part of the settings that could not be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum RefusalReason {
    File,
    Clients,
    OpenAccess,
    Tls,
    Autoscalers,
    Clouds,
    Database,
}

/// The time in which every certificate of one chain is valid.
#[derive(Clone, Copy)]
pub struct Certificate {
    pub listener: SocketAddr,
    pub not_before: DateTime<Utc>,
    pub not_after: DateTime<Utc>,
}

impl SettingsStatus {
    pub(super) fn seen_by(&self, reader: &Caller) -> Option<Self> {
        let mut seen = reader.sees_every_cloud().then(|| self.clone())?;
        // A cause can quote the file, and so a secret that was pasted in the wrong place.
        if let Some(refusal) = &mut seen.refusal
            && (reader.role < Role::Admin || reader.groups.is_limited())
        {
            refusal.cause = "the log says why".to_owned();
        }
        Some(seen)
    }
}
