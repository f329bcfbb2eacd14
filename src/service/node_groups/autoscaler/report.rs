//! What an operator needs to know about an autoscaler. Making a report changes nothing.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Autoscaler;
use super::offer::{LeftOut, Offer};
use crate::model::node_group::{Group, GroupSelector, ScalingOptions, Tags};
use crate::service::node_groups::catalog::Entry;

const NOT_SERVED: &str = "the gateway does not serve it; add it to the cloud's `node_groups` or tag it for discovery";
const NOT_DISCOVERED: &str = "the cloud's groups have not been listed yet";
const OPTIONS_WARNING: &str = "its tags set autoscaling options, so from Cluster Autoscaler 1.35 on its new nodes \
     get no time to start, and count as broken until they are ready";
const WAKE_UP_WARNING: &str = "a deletion only stops its instances; unless their Kubernetes nodes are then deleted, \
     they wake with the autoscaler's taint and take no pods";

pub struct AutoscalerReport {
    pub last_call: Option<DateTime<Utc>>,
    /// In the order of their ids.
    pub groups: Vec<GroupReport>,
    /// Set while its cluster's nodes have other provider ids than their instances are listed with.
    pub id_mismatch: Option<String>,
}

pub struct GroupReport {
    pub id: String,
    /// Absent while it has not been read.
    pub group: Option<Arc<Group>>,
    pub sizes: Result<Sizes, Omission>,
    pub warnings: Vec<String>,
}

/// In nodes, as the autoscaler is told.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub min: u32,
    pub max: u32,
    pub target: u32,
}

/// Why the autoscaler is not told of a group.
pub struct Omission {
    pub reason: String,
    /// False if it only waits for an answer from the cloud.
    pub is_lasting: bool,
}

impl Autoscaler {
    /// Its cost grows with the groups of the cloud and their nodes.
    pub fn report(&self) -> AutoscalerReport {
        // Asked first: a listing that ends meanwhile adds its groups before it stops being pending.
        let is_discovering = self.catalog.discovery.is_pending();
        let mut groups: Vec<_> = self.own_entries().iter().map(|entry| self.report_on(entry)).collect();
        if let GroupSelector::Ids(ids) = &*self.groups {
            let unserved = ids.iter().filter(|id| groups.binary_search_by(|group| group.id.cmp(id)).is_err());
            let unserved: Vec<_> = unserved.map(|id| GroupReport::unserved(id, is_discovering)).collect();
            groups.extend(unserved);
            groups.sort_by(|a, b| a.id.cmp(&b.id));
        }
        AutoscalerReport { last_call: *self.last_call.lock(), groups, id_mismatch: self.provider_ids.mismatch() }
    }

    /// None unless the group is served and is its own.
    pub fn report_on_group(&self, id: &str) -> Option<GroupReport> {
        let entry = self.catalog.registry.member(id).filter(|entry| self.is_own(entry))?;
        Some(self.report_on(&entry))
    }

    fn report_on(&self, entry: &Entry) -> GroupReport {
        let (sizes, warnings) = match self.describe(entry) {
            Ok(offer) => {
                let sizes = Sizes { min: offer.min_size, max: offer.max_size, target: offer.count.target };
                (Ok(sizes), self.warnings(&offer))
            }
            Err(reason) => (Err(Omission { reason: reason.to_string(), is_lasting: is_lasting(&reason) }), Vec::new()),
        };
        GroupReport { id: entry.id().to_owned(), group: entry.group(), sizes, warnings }
    }

    fn warnings(&self, offer: &Offer) -> Vec<String> {
        let mut warnings = GroupReport::option_warnings(&offer.group().tags);
        if !self.context.settings.allow_writes {
            warnings.push("its cloud has no `allow_writes`, so it is shown as fixed in size".into());
        } else if !offer.terms.is_writable {
            warnings.push("it is frozen, so it is shown as fixed in size".into());
        }
        if offer.terms.bounds.max.is_none() {
            warnings.push("it has no maximum size, so it is never grown".into());
        }
        if offer.group().stops_nodes() {
            warnings.push(WAKE_UP_WARNING.into());
        }
        warnings.extend(offer.template.warnings.iter().cloned());
        warnings
    }
}

impl GroupReport {
    /// About the tags that set autoscaling options: each one that is ignored, and what the others cost.
    pub fn option_warnings(tags: &Tags) -> Vec<String> {
        let (options, mut warnings) = ScalingOptions::from_tags(tags);
        if !options.is_empty() {
            warnings.push(OPTIONS_WARNING.into());
        }
        warnings
    }

    fn unserved(id: &str, is_discovering: bool) -> Self {
        let reason = if is_discovering { NOT_DISCOVERED } else { NOT_SERVED };
        let omission = Omission { reason: reason.into(), is_lasting: !is_discovering };
        Self { id: id.to_owned(), group: None, sizes: Err(omission), warnings: Vec::new() }
    }
}

fn is_lasting(reason: &LeftOut) -> bool {
    match reason {
        LeftOut::NotRead | LeftOut::TemplatePending => false,
        LeftOut::Unreadable(error) | LeftOut::NoTemplate(error) => !error.is_transient(),
        LeftOut::Uncountable(_) | LeftOut::TooLarge | LeftOut::UnknownProviderId(_) => true,
    }
}
