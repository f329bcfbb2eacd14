//! Reads DescribeInstances to its last page.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::clock::Clock;
use crate::cloud::aws::ec2::{DESCRIBE_INSTANCES, Ec2};
use crate::cloud::{CallOptions, CloudError, Kind, Ticket, Upstream};
use crate::flow::cache::Observed;
use crate::model::instance::{FilterSet, Instance, InstanceId, Records};

/// Stops a cloud that hands out new tokens for ever.
const MAX_PAGES: usize = 20_000;

#[derive(Clone)]
pub struct Source {
    pub ec2: Ec2,
    pub upstream: Arc<Upstream>,
    pub clock: Clock,
    pub records: Arc<Records>,
    pub max_instances: u64,
}

impl Source {
    /// All of the answer or none of it. `ticket`, if given, pays for the first page, which is then tried once.
    pub async fn read(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        options: CallOptions,
        mut ticket: Option<Ticket>,
    ) -> Result<Observed<Vec<Arc<Instance>>>, CloudError> {
        let (mut instances, mut positions) = (Vec::new(), HashMap::new());
        let (mut token, mut tokens, mut began) = (None::<String>, HashSet::new(), None);
        loop {
            let call = || async {
                let sent = self.clock.instant();
                Ok((sent, self.ec2.describe_instances(ids, filters, token.as_deref(), &self.records).await?))
            };
            let (sent, page) = match ticket.take() {
                Some(ticket) => self.upstream.send_read(ticket, self.upstream.deadline(), call()).await?,
                None => self.upstream.read(&DESCRIBE_INSTANCES, options, call).await?,
            };
            let at = *began.get_or_insert(sent);
            for instance in page.instances {
                // The fleet can shift between pages, so an instance may come twice.
                match *positions.entry(instance.id).or_insert(instances.len()) {
                    position if position < instances.len() => instances[position] = instance,
                    _ => instances.push(instance),
                }
            }
            if ids.is_empty() && instances.len() as u64 > self.max_instances {
                let message = format!(
                    "more than {} instances match; add filters or raise `cache.max_instances`",
                    self.max_instances
                );
                return Err(CloudError::new(Kind::Unsupported, message));
            }
            match page.next_token {
                None => return Ok(Observed { value: instances, at }),
                Some(next) if tokens.len() < MAX_PAGES && tokens.insert(next.clone()) => token = Some(next),
                Some(_) => return Err(CloudError::unreadable("its pages never end")),
            }
        }
    }
}
