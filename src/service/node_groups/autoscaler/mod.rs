//! One cloud's groups as one Cluster Autoscaler is shown them.
//!
//! Every read is answered from memory. An error about one group or node would end the autoscaler's
//! whole loop, so a group that cannot be described exactly is left out, and a node that is not
//! known is simply not managed.

mod arrivals;
mod deletion;
mod instances;
mod offer;
mod provider_ids;
mod refusals;
mod removals;
mod report;
mod writes;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, sleep};

use self::arrivals::Arrivals;
pub use self::instances::{Instance, InstanceState};
pub use self::offer::Offer;
use self::offer::{LeftOut, Terms};
pub use self::provider_ids::ClusterNode;
use self::provider_ids::{Named, ProviderIds};
use self::refusals::Refusals;
use self::removals::RemovalQueues;
pub use self::report::{AutoscalerReport, GroupReport};
use super::catalog::{Catalog, Entry, STALE_LIMIT};
use super::context::CloudContext;
use super::resize::Resizer;
use super::templates::{NoTemplate, Template, Templates};
use crate::config::AutoscalerSettings;
use crate::error::{Code, Error};
use crate::model::node_group::GroupSelector;
use crate::text::quoted;

/// How long after the start a read may wait for the first refresh. An autoscaler waits 5 seconds.
const STARTUP_WAIT: Duration = Duration::from_secs(3);
const STARTUP_POLL: Duration = Duration::from_millis(20);

pub type Selectors = Arc<RwLock<Vec<Arc<GroupSelector>>>>;

pub struct Autoscaler {
    settings: AutoscalerSettings,
    groups: Arc<GroupSelector>,
    context: Arc<CloudContext>,
    catalog: Arc<Catalog>,
    templates: Arc<Templates>,
    resizer: Arc<Resizer>,
    provider_ids: ProviderIds,
    arrivals: Arrivals,
    refusals: Refusals,
    removals: RemovalQueues,
    /// Of every autoscaler of this cloud, itself included.
    all_selectors: Selectors,
    /// By id, what it was last told of each group. It holds a listing for a whole loop, so these go
    /// on answering for a group that is left out meanwhile.
    offers: Mutex<HashMap<String, Arc<Offer>>>,
    last_call: Mutex<Option<DateTime<Utc>>>,
    /// On Tokio's clock.
    started: Instant,
}

impl Autoscaler {
    pub(super) fn new(
        settings: AutoscalerSettings,
        context: &Arc<CloudContext>,
        catalog: &Arc<Catalog>,
        templates: &Arc<Templates>,
        resizer: &Arc<Resizer>,
        all_selectors: &Selectors,
    ) -> Arc<Self> {
        let groups = Arc::new(settings.groups());
        Arc::new(Self {
            provider_ids: ProviderIds::new(context, settings.provider_id_prefix.clone()),
            arrivals: Arrivals::new(context, catalog),
            refusals: Refusals::new(context.clock.clone()),
            removals: RemovalQueues::default(),
            all_selectors: all_selectors.clone(),
            settings,
            groups,
            context: context.clone(),
            catalog: catalog.clone(),
            templates: templates.clone(),
            resizer: resizer.clone(),
            offers: Mutex::default(),
            last_call: Mutex::default(),
            started: Instant::now(),
        })
    }

    /// A reload can fall in the middle of a loop, between the node that shows a mismatch and a deletion.
    pub(super) fn take_over_from(&self, earlier: &Self) {
        self.provider_ids.take_over_from(&earlier.provider_ids);
        *self.last_call.lock() = *earlier.last_call.lock();
    }

    pub fn settings(&self) -> &AutoscalerSettings {
        &self.settings
    }

    /// Notes the call. Just after the start, it also waits for what has never been read.
    pub async fn begin_call(&self) {
        *self.last_call.lock() = Some(self.context.clock.now());
        while self.started.elapsed() < STARTUP_WAIT && self.is_starting() {
            sleep(STARTUP_POLL).await;
        }
    }

    /// In the order of their ids. Fails only if it would say "none" without knowing that.
    pub fn list(&self) -> Result<Vec<Arc<Offer>>, Error> {
        let entries = self.own_entries();
        let offers: Vec<_> = entries.iter().filter_map(|entry| self.describe(entry).ok()).collect();
        *self.offers.lock() = offers.iter().map(|offer| (offer.id().to_owned(), offer.clone())).collect();
        if offers.is_empty() && self.may_have_unread_groups() {
            let detail = "the cloud's node groups have not been read yet; the dashboard shows why";
            return Err(Error::new(Code::CloudUnavailable, detail));
        }
        Ok(offers)
    }

    pub fn group(&self, id: &str) -> Result<Arc<Offer>, Error> {
        let current = self.current_offer(id).map(|(_, offer)| offer);
        current.or_else(|error| self.last_offer(id).ok_or(error))
    }

    /// A stopped instance is in no group, so that it is neither counted nor deleted.
    pub fn group_of(&self, node: &ClusterNode) -> Option<Arc<Offer>> {
        let (instance, is_foreign) = match self.provider_ids.parse(&node.provider_id)? {
            // Also one that is no longer awaited: the autoscaler may hold an older listing.
            Named::Placeholder { group, .. } => return self.group(group).ok(),
            Named::Instance(instance) => (instance, false),
            Named::Foreign(lookalike) => (lookalike, true),
        };
        let offer = self.group(self.catalog.registry.holder_of(instance)?.id()).ok()?;
        let member = offer.member(instance).filter(|member| !offer.group().is_stopped(member))?;
        self.provider_ids.compare(node, member);
        (!is_foreign).then_some(offer)
    }

    pub fn instances(&self, id: &str) -> Result<Vec<Instance>, Error> {
        let offer = self.group(id)?;
        let reports_failures = offer.terms.is_writable && self.refusals.standing(id).is_none();
        Ok(instances::list(&offer, &self.provider_ids, reports_failures, self.context.clock.now()))
    }

    pub fn template(&self, id: &str) -> Result<Arc<Template>, Error> {
        let offer = self.group(id)?;
        // Its launch template may have been looked up again since the group was read.
        Ok(self.templates.last_known(offer.group()).map_or_else(|_| offer.template.clone(), Arc::new))
    }

    /// The label that marks a node with GPUs. Empty where the cloud has none.
    pub fn gpu_label(&self) -> &'static str {
        self.context.provider.gpu_label()
    }

    /// The values of that label on new nodes of its groups.
    pub fn gpu_types(&self) -> Vec<String> {
        let entries = self.own_entries();
        let offers = entries.iter().filter_map(|entry| self.describe(entry).ok());
        offers.filter_map(|offer| offer.template.labels.get(self.gpu_label()).cloned()).collect()
    }

    /// Why an instance that this autoscaler finds no node for may have one all the same.
    fn doubt_about_unregistered(&self, offer: &Offer) -> Option<String> {
        let selectors = self.all_selectors.read();
        let autoscalers = selectors.iter().filter(|groups| groups.matches(offer.id(), Some(offer.group()))).count();
        let shared = || "its group belongs to another autoscaler too, whose cluster may have the node".to_owned();
        self.provider_ids.mismatch().or_else(|| (autoscalers > 1).then(shared))
    }

    fn is_own(&self, entry: &Entry) -> bool {
        self.groups.matches(entry.id(), entry.group().as_deref())
    }

    fn own_entries(&self) -> Vec<Arc<Entry>> {
        let mut entries = self.catalog.registry.members();
        entries.retain(|entry| self.is_own(entry));
        entries
    }

    fn last_offer(&self, id: &str) -> Option<Arc<Offer>> {
        self.offers.lock().get(id).cloned()
    }

    /// Another autoscaler's group looks like one that does not exist.
    fn current_offer(&self, id: &str) -> Result<(Arc<Entry>, Arc<Offer>), Error> {
        let Some(entry) = self.catalog.registry.member(id).filter(|entry| self.is_own(entry)) else {
            let detail = format!("the autoscaler `{}` has no node group {}", self.settings.name, quoted(id));
            return Err(Error::new(Code::NotFound, detail));
        };
        let offer = self.describe(&entry).map_err(|reason| {
            Error::new(Code::Unsupported, format!("node group {} is left out: {reason}", quoted(id)))
        })?;
        self.offers.lock().insert(id.to_owned(), offer.clone());
        Ok((entry, offer))
    }

    fn describe(&self, entry: &Entry) -> Result<Arc<Offer>, LeftOut> {
        let snapshot = entry.snapshot();
        let is_usable = |read_at| self.context.clock.since(read_at) < STALE_LIMIT;
        let Some(known) = snapshot.known.filter(|known| is_usable(known.read.at)) else {
            return Err(snapshot.failure.map_or(LeftOut::NotRead, |failure| LeftOut::Unreadable(failure.value)));
        };
        let terms =
            Terms { bounds: snapshot.membership.bounds(Some(&known.group)), is_writable: self.is_writable(entry) };
        match self.last_offer(entry.id()) {
            Some(last) if last.is_made_from(&known, terms) => Ok(last),
            last => Offer::new(known, terms, &self.templates, &self.provider_ids, last.as_deref()).map(Arc::new),
        }
    }

    fn is_writable(&self, entry: &Entry) -> bool {
        let cloud = &self.context.settings;
        cloud.allow_writes && self.context.freezes.require_unfrozen(&cloud.name, entry.id()).is_ok()
    }

    /// Whether a group that is or may be its own has never been read.
    fn may_have_unread_groups(&self) -> bool {
        let members = self.catalog.registry.members();
        let may_be_own = |entry: &Entry| matches!(*self.groups, GroupSelector::Tags(_)) || self.is_own(entry);
        let is_unread = |entry: &Arc<Entry>| entry.known().is_none() && !entry.is_gone() && may_be_own(entry);
        self.catalog.discovery.is_pending() || members.iter().any(is_unread)
    }

    fn is_starting(&self) -> bool {
        let members = self.catalog.registry.members();
        let is_pending = |entry: &Arc<Entry>| match entry.group() {
            Some(group) => self.is_own(entry) && matches!(self.templates.last_known(&group), Err(NoTemplate::Pending)),
            None => entry.failure().is_none(),
        };
        (members.is_empty() && self.catalog.discovery.is_pending()) || members.iter().any(is_pending)
    }
}
