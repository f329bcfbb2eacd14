//! One group as an autoscaler is told of it, or the reason why it is not.

use std::collections::HashSet;
use std::sync::Arc;

use super::provider_ids::ProviderIds;
use crate::cloud::CloudError;
use crate::model::node_group::{Bounds, Group, Headcount, Node, ScalingOptions, Uncountable};
use crate::service::node_groups::catalog::CorrectedGroup;
use crate::service::node_groups::templates::{NoTemplate, Template, Templates};
use crate::text::quoted;

/// More would not fit in the 4 MiB that an autoscaler accepts as a reply.
const MAX_NODES: usize = 20_000;
const MAX_FORMER_MEMBERS: usize = 1000;

pub struct Offer {
    /// In nodes.
    pub min_size: u32,
    pub max_size: u32,
    pub count: Headcount,
    pub options: ScalingOptions,
    pub(super) template: Arc<Template>,
    pub(super) known: CorrectedGroup,
    pub(super) terms: Terms,
    /// Instances that earlier offers had, the latest first. The autoscaler may still name them.
    pub(super) former_members: Vec<String>,
}

/// What the gateway allows, whatever the cloud shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Terms {
    pub bounds: Bounds,
    pub is_writable: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum LeftOut {
    #[error("it has not been read yet")]
    NotRead,
    #[error("it cannot be read: {0}")]
    Unreadable(CloudError),
    #[error(transparent)]
    Uncountable(#[from] Uncountable),
    #[error("it has more than {MAX_NODES} nodes")]
    TooLarge,
    #[error("the provider id of its node {} is not known, and a wrong one would get the node deleted", quoted(.0))]
    UnknownProviderId(String),
    #[error("its node template has not been looked up yet")]
    TemplatePending,
    #[error("its node template cannot be looked up: {0}")]
    NoTemplate(CloudError),
}

impl Offer {
    /// `last` is what the autoscaler was told of the group before.
    pub(super) fn new(
        known: CorrectedGroup,
        terms: Terms,
        templates: &Templates,
        provider_ids: &ProviderIds,
        last: Option<&Self>,
    ) -> Result<Self, LeftOut> {
        let group = &known.group;
        let count = known.headcount?;
        if group.nodes.len() > MAX_NODES {
            return Err(LeftOut::TooLarge);
        }
        let mut live = group.nodes.iter().filter(|node| node.is_live());
        if let Some(node) = live.find(|node| provider_ids.of_instance(node).is_none()) {
            return Err(LeftOut::UnknownProviderId(node.id.clone().unwrap_or_default()));
        }
        // An autoscaler drains a node before it asks for its removal. Bounds that allow no change
        // keep it from evicting pods in vain, and send waiting pods to another group at once.
        let within = |bound: u32| if terms.is_writable { bound } else { count.target };
        Ok(Self {
            min_size: within(count.min(terms.bounds)),
            max_size: within(count.max(terms.bounds)),
            count,
            options: ScalingOptions::from_tags(&group.tags).0,
            template: template(group, templates, last)?,
            former_members: last.map(|last| last.members_missing_from(group)).unwrap_or_default(),
            known,
            terms,
        })
    }

    pub fn id(&self) -> &str {
        &self.group().id
    }

    pub(super) fn group(&self) -> &Group {
        &self.known.group
    }

    /// The catalog keeps a group's nodes in the order of their ids.
    pub(super) fn member(&self, instance: &str) -> Option<&Node> {
        let nodes = &self.group().nodes;
        nodes.get(nodes.binary_search_by(|node| node.id.as_deref().cmp(&Some(instance))).ok()?)
    }

    pub(super) fn is_made_from(&self, known: &CorrectedGroup, terms: Terms) -> bool {
        Arc::ptr_eq(&self.known.census, &known.census) && self.terms == terms
    }

    fn members_missing_from(&self, later: &Group) -> Vec<String> {
        let members: HashSet<&str> = later.instance_ids().collect();
        let ever = self.group().instance_ids().chain(self.former_members.iter().map(String::as_str));
        ever.filter(|id| !members.contains(id)).take(MAX_FORMER_MEMBERS).map(str::to_owned).collect()
    }
}

/// The last template stands in while a lookup runs, and for as long as the group launches the same.
fn template(group: &Group, templates: &Templates, last: Option<&Offer>) -> Result<Arc<Template>, LeftOut> {
    match templates.last_known(group) {
        Ok(template) => Ok(Arc::new(template)),
        Err(NoTemplate::Pending) => last.map(|last| last.template.clone()).ok_or(LeftOut::TemplatePending),
        Err(NoTemplate::Failed(error)) => {
            let unchanged = last.filter(|last| last.group().first_choice() == group.first_choice());
            unchanged.map(|last| last.template.clone()).ok_or(LeftOut::NoTemplate(error))
        }
    }
}
