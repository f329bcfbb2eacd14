//! Each autoscaler's TLS files, and the groups that it would get. No port is bound, since the
//! gateway may be running.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::groups::Groups;
use super::{Report, line, warn};
use crate::cli::print;
use crate::config::{AutoscalerSettings, CloudSettings, MutualTlsSettings, Provider, Settings, TlsSettings};
use crate::model::node_group::{Group, GroupSelector, Headcount};
use crate::model::stored_cloud::{Irreplaceable, StoredCloud};
use crate::server::tls;
use crate::service::node_groups::autoscaler::GroupReport;
use crate::text::quoted;

const HOW_GROUPS_ARE_SERVED: &str =
    "an autoscaler only picks among the groups that its cloud serves by `node_groups`, `discover_tags` or registration";

/// `served` lacks the clouds whose groups could not be read.
pub fn check(
    settings: &Settings,
    served: &BTreeMap<String, Groups>,
    stored: &[StoredCloud],
    now: DateTime<Utc>,
    report: &mut Report,
) -> anyhow::Result<()> {
    for autoscaler in settings.autoscalers.values() {
        let AutoscalerSettings { name, cloud, listen, .. } = autoscaler;
        print(format_args!("\nAutoscaler {name} (on {cloud}, at {listen})"))?;
        if let Some(files) = &autoscaler.tls {
            check_tls(files, now, report)?;
        }
        match served.get(cloud) {
            Some(groups) => {
                check_selector(&autoscaler.groups(), groups, has_registrations(stored, cloud), report)?;
                check_groups(autoscaler, settings, groups)?;
            }
            None => line("Its node groups are checked once those of its cloud can be read.")?,
        }
        if let Some(cloud) = settings.clouds.get(cloud) {
            check_cloud(autoscaler, cloud)?;
        }
    }
    Ok(())
}

fn check_tls(files: &MutualTlsSettings, now: DateTime<Utc>, report: &mut Report) -> anyhow::Result<()> {
    if let Err(cause) = tls::Tls::read_mutual(files).and_then(|_| tls::check_dates(&files.server(), now)) {
        return report.fail(cause);
    }
    line("ok       its certificate, key and authority")?;
    // The handshake ignores an authority's dates, so this stops no client yet.
    let authority = TlsSettings { cert_file: files.client_ca_file.clone(), ..files.server() };
    tls::check_dates(&authority, now).or_else(warn)
}

fn has_registrations(stored: &[StoredCloud], cloud: &str) -> bool {
    let mut held = stored.iter().filter(|stored| stored.name == cloud).flat_map(|stored| &stored.irreplaceable);
    held.any(|(kind, _)| *kind == Irreplaceable::Registration)
}

fn check_selector(
    selector: &GroupSelector,
    groups: &Groups,
    has_registrations: bool,
    report: &mut Report,
) -> anyhow::Result<()> {
    let matching = groups.iter().filter(|(id, group)| selector.matches(id, group.as_ref())).count();
    line(format_args!("It matches {matching} of the {} node groups that were found.", groups.len()))?;
    if has_registrations {
        line("Groups that are served only by a registration are not among them.")?;
    }
    if let GroupSelector::Ids(ids) = selector {
        for id in ids.iter().filter(|id| !groups.contains_key(*id)).map(|id| quoted(id)) {
            if has_registrations {
                line(format_args!("unknown  node group {id}: its cloud serves it only if it is registered"))?;
            } else {
                report.fail(format_args!("node group {id}: its cloud does not serve it; {HOW_GROUPS_ARE_SERVED}"))?;
            }
        }
    } else if matching == 0 {
        warn(format_args!("no node group matches; {HOW_GROUPS_ARE_SERVED}"))?;
    }
    Ok(())
}

fn check_groups(autoscaler: &AutoscalerSettings, settings: &Settings, groups: &Groups) -> anyhow::Result<()> {
    let selector = autoscaler.groups();
    let others = settings.autoscalers.values().filter(|it| it.cloud == autoscaler.cloud && it.name != autoscaler.name);
    let others: Vec<_> = others.map(|other| (other.name.as_str(), other.groups())).collect();
    for (id, group) in groups.iter().filter(|(id, group)| selector.matches(id, group.as_ref())) {
        let sharing = others.iter().filter(|(_, selector)| selector.matches(id, group.as_ref()));
        let sharing = Vec::from_iter(sharing.map(|(name, _)| *name)).join(", ");
        let mut warnings = warnings_about(group.as_ref());
        if !sharing.is_empty() {
            warnings.push(format!("it also belongs to {sharing}, and autoscalers undo each other's changes"));
        }
        for warning in warnings {
            warn(format_args!("node group {}: {warning}", quoted(id)))?;
        }
    }
    Ok(())
}

fn warnings_about(group: Option<&Group>) -> Vec<String> {
    let Some(group) = group else { return vec!["it would be left out: it cannot be read".to_owned()] };
    match Headcount::of(group, 0) {
        Ok(_) => GroupReport::option_warnings(&group.tags),
        Err(reason) => vec![format!("it would be left out: {reason}")],
    }
}

fn check_cloud(autoscaler: &AutoscalerSettings, cloud: &CloudSettings) -> anyhow::Result<()> {
    if !cloud.allow_writes {
        warn("its cloud has no `allow_writes`, so every group is shown to it as fixed in size")?;
    }
    if cloud.provider == Provider::Oci {
        let prefix = autoscaler.provider_id_prefix.as_deref().unwrap_or_default();
        line(format_args!(
            "Its instances are listed as {prefix}ocid1.instance.… Compare that with a node's `spec.providerID`, and \
             set `provider_id_prefix` if they differ."
        ))?;
    }
    Ok(())
}
