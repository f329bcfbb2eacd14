//! What an operator needs to know about an autoscaler. Making a report changes nothing.

use chrono::{DateTime, Utc};

use super::Autoscaler;
use super::offer::Offer;
use crate::model::node_group::{GroupSelector, ScalingOptions};
use crate::service::node_groups::catalog::Entry;

const NOT_SERVED: &str = "the gateway does not serve it; add it to the cloud's `node_groups` or tag it for discovery";
const OPTIONS_WARNING: &str = "its tags set autoscaling options, so from Cluster Autoscaler 1.35 on its new nodes \
     get no time to start, and count as broken until they are ready";

pub struct AutoscalerReport {
    pub last_call: Option<DateTime<Utc>>,
    /// In the order of their ids.
    pub groups: Vec<GroupReport>,
    /// Set while its cluster's nodes have other provider ids than their instances are listed with.
    pub id_mismatch: Option<String>,
}

pub struct GroupReport {
    pub id: String,
    /// The error says why the group is left out.
    pub sizes: Result<Sizes, String>,
    pub warnings: Vec<String>,
}

/// In nodes, as the autoscaler is told.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub min: u32,
    pub max: u32,
    pub target: u32,
}

impl Autoscaler {
    pub fn report(&self) -> AutoscalerReport {
        let mut groups: Vec<_> = self.own_entries().iter().map(|entry| self.report_on(entry)).collect();
        if let GroupSelector::Ids(ids) = &*self.groups {
            let unserved = ids.iter().filter(|id| self.catalog.registry.member(id).is_none());
            let left_out =
                |id: &String| GroupReport { id: id.clone(), sizes: Err(NOT_SERVED.into()), warnings: vec![] };
            groups.extend(unserved.map(left_out));
            groups.sort_by(|a, b| a.id.cmp(&b.id));
        }
        AutoscalerReport { last_call: *self.last_call.lock(), groups, id_mismatch: self.provider_ids.mismatch() }
    }

    fn report_on(&self, entry: &Entry) -> GroupReport {
        let id = entry.id().to_owned();
        match self.describe(entry) {
            Ok(offer) => {
                let sizes = Sizes { min: offer.min_size, max: offer.max_size, target: offer.count.target };
                GroupReport { id, sizes: Ok(sizes), warnings: self.warnings(&offer) }
            }
            Err(reason) => GroupReport { id, sizes: Err(reason.to_string()), warnings: Vec::new() },
        }
    }

    fn warnings(&self, offer: &Offer) -> Vec<String> {
        let (_, mut warnings) = ScalingOptions::from_tags(&offer.group().tags);
        if !offer.options.is_empty() {
            warnings.push(OPTIONS_WARNING.into());
        }
        if !self.context.settings.allow_writes {
            warnings.push("its cloud has no `allow_writes`, so it is shown as fixed in size".into());
        } else if !offer.terms.is_writable {
            warnings.push("it is frozen, so it is shown as fixed in size".into());
        }
        if offer.terms.bounds.max.is_none() {
            warnings.push("it has no maximum size, so it is never grown".into());
        }
        warnings.extend(offer.template.warnings.iter().cloned());
        warnings
    }
}
