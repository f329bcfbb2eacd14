//! Reads instances from EC2: all of an answer, or none of it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{DESCRIBE_INSTANCES, Ec2};
use crate::cloud::paging::Pager;
use crate::cloud::{CallOptions, CloudError, Connection, Kind, Ticket, Upstream};
use crate::flow::cache::Observed;
use crate::model::instance::{Attachments, FilterSet, Instance, InstanceId, Records};

/// EC2 filters each page after cutting it, so a large fleet can have very many short ones.
const MAX_PAGES: usize = 20_000;

pub struct InstanceSource {
    ec2: Ec2,
    upstream: Arc<Upstream>,
    records: Arc<Records>,
    max_instances: usize,
}

impl InstanceSource {
    pub fn new(connection: &Connection, sdk: &Sdk) -> Self {
        let max_instances = connection.settings.cache.max_instances as usize;
        let attachments = connection.settings.proxy.as_ref().map(|_| Attachments::new(max_instances));
        Self {
            ec2: Ec2::new(sdk),
            upstream: connection.upstream.clone(),
            records: Arc::new(Records::new(max_instances).with_attachments(attachments)),
            max_instances,
        }
    }

    pub fn upstream(&self) -> &Upstream {
        &self.upstream
    }

    pub fn records(&self) -> &Arc<Records> {
        &self.records
    }

    /// `ticket`, if given, pays for the first page, which is then tried once.
    pub async fn read(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        options: CallOptions,
        ticket: Option<Ticket>,
    ) -> Result<Observed<Vec<Arc<Instance>>>, CloudError> {
        let fetch = |token: Option<String>| async move {
            let page = self.ec2.describe_instances(ids, filters, token.as_deref(), &self.records).await?;
            Ok((page.instances, page.next_token))
        };
        // The fleet can shift between pages, so an instance may come twice. The later record wins.
        let mut positions = HashMap::new();
        let merge = |all: &mut Vec<Arc<Instance>>, page: Vec<Arc<Instance>>| {
            for instance in page {
                let position = *positions.entry(instance.id).or_insert(all.len());
                match all.get_mut(position) {
                    Some(earlier) => *earlier = instance,
                    None => all.push(instance),
                }
            }
        };
        let limit = if ids.is_empty() { self.max_instances } else { usize::MAX };
        let action = DESCRIBE_INSTANCES;
        let pager = Pager::new(&self.upstream, &action, options).with_max_pages(MAX_PAGES).first_page_paid_by(ticket);
        let listing = pager.read_merging(limit, fetch, merge).await?;
        let Some(instances) = listing.items else {
            let message = format!("more than {limit} instances match; add filters or raise `cache.max_instances`");
            return Err(CloudError::new(Kind::Unsupported, message));
        };
        let (at, _) = listing.began;
        Ok(Observed { value: instances, at })
    }
}
