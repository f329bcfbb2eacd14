//! Reads instances from EC2: all of an answer, or none of it.

use std::sync::Arc;

use super::recorder::Inbox;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{Buffers, DESCRIBE_INSTANCES, Ec2};
use crate::cloud::paging::Pager;
use crate::cloud::{Action, CallOptions, CloudError, Connection, Kind, Ticket, Upstream};
use crate::flow::cache::Observed;
use crate::model::instance::{Attachments, FilterSet, Instance, InstanceId, Positions, ReadBy, Records};

/// EC2 filters each page after cutting it, so a large fleet can have very many short ones.
const MAX_PAGES: usize = 20_000;
static ACTION: Action = DESCRIBE_INSTANCES;

pub struct InstanceSource {
    pub ec2: Ec2,
    pub max_instances: usize,
    upstream: Arc<Upstream>,
    records: Arc<Records>,
    /// Present with an inventory, whose history any read can add to.
    inbox: Option<Arc<Inbox>>,
}

impl InstanceSource {
    pub fn new(connection: &Connection, sdk: &Sdk, inbox: Option<Arc<Inbox>>) -> Self {
        let max_instances = connection.settings.cache.max_instances as usize;
        let attachments = connection.settings.proxy.as_ref().map(|_| Attachments::new(max_instances));
        Self {
            ec2: Ec2::new(sdk),
            upstream: connection.upstream.clone(),
            records: Arc::new(Records::new(max_instances).with_attachments(attachments)),
            max_instances,
            inbox,
        }
    }

    pub fn upstream(&self) -> &Upstream {
        &self.upstream
    }

    pub fn records(&self) -> &Arc<Records> {
        &self.records
    }

    pub fn pager(&self, options: CallOptions) -> Pager<'_> {
        Pager::new(&self.upstream, &ACTION, options).with_max_pages(MAX_PAGES)
    }

    /// `ticket`, if given, pays for the first page, which is then tried once.
    pub async fn read(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        options: CallOptions,
        ticket: Option<Ticket>,
    ) -> Result<Observed<Vec<Arc<Instance>>>, CloudError> {
        let buffers = &Buffers::default();
        let fetch = |token: Option<String>| async move {
            let page = self.ec2.describe_instances(ids, filters, token.as_deref(), buffers).await?;
            let next_token = page.next_token.clone();
            Ok((page.read(self.records.clone(), ReadBy::OtherRead).await?, next_token))
        };
        let mut positions = Positions::default();
        let limit = if ids.is_empty() { self.max_instances } else { usize::MAX };
        let pager = self.pager(options).first_page_paid_by(ticket);
        let listing = pager.read_merging(limit, fetch, |all, page| positions.merge(all, page)).await?;
        let instances = listing.items.ok_or_else(|| too_many(limit))?;
        let (at, _) = listing.began;
        if let Some(inbox) = &self.inbox {
            inbox.add_sightings(instances.iter().map(|instance| (instance.id, Some(instance.clone()))), at);
        }
        Ok(Observed { value: instances, at })
    }
}

pub fn too_many(limit: usize) -> CloudError {
    let message = format!("more than {limit} instances match; add filters or raise `cache.max_instances`");
    CloudError::new(Kind::Unsupported, message)
}
