//! Finds the instance that something is attached to, for a write that names only that thing.

use std::sync::Arc;

use super::source::InstanceSource;
use crate::clock::Clock;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::flow::cache::{Cache, Freshness, Observed, Policy};
use crate::model::ec2::Attachment;
use crate::model::instance::{FilterSet, InstanceId};

const MAX_ASKED: u64 = 10_000;

pub struct Holders {
    source: Arc<InstanceSource>,
    /// What EC2 said of things that no record shows. The value is absent for one that is not attached.
    asked: Arc<Cache<String, Option<Vec<InstanceId>>, CloudError>>,
}

impl Holders {
    pub(super) fn new(source: Arc<InstanceSource>, policy: Policy, clock: &Clock) -> Self {
        let policy = Policy { capacity: MAX_ASKED, ..policy };
        Self { source, asked: Cache::new("holders", policy, clock.clone()) }
    }

    /// From the records that have been read, and from earlier writes.
    pub fn last_seen(&self, attachment: Attachment) -> Option<InstanceId> {
        self.source.records().attachments.as_ref()?.holder_of(attachment.id)
    }

    pub fn remember(&self, attachment: Attachment, instance: InstanceId) {
        if let Some(attachments) = self.source.records().attachments.as_ref().filter(|_| !attachment.is_address()) {
            attachments.add(attachment.id, instance);
        }
    }

    /// Drops what EC2 last said of it.
    pub fn forget_answer(&self, attachment: Attachment) {
        self.asked.invalidate(&attachment.id.to_owned());
    }

    /// One listing, by a filter. A volume may have several holders.
    pub async fn ask_ec2(
        &self,
        attachment: Attachment<'_>,
        options: CallOptions,
    ) -> Result<Vec<InstanceId>, CloudError> {
        let filters = FilterSet::new(vec![(attachment.filter.to_owned(), vec![attachment.id.to_owned()])]);
        let filters = filters.map_err(|error| CloudError::new(Kind::Rejected, error.to_string()))?;
        let source = self.source.clone();
        let list = move |_| async move {
            let Observed { value, at } = source.read(&[], &filters.including_managed(true), options, None).await?;
            let holders = Vec::from_iter(value.iter().map(|instance| instance.id));
            Ok(Observed { value: Some(holders).filter(|holders| !holders.is_empty()), at })
        };
        let freshness = if attachment.is_address() { Freshness::NO_CACHE } else { Freshness::ANY.never_stale() };
        Ok(self.asked.get(&attachment.id.to_owned(), freshness, list).await?.value.unwrap_or_default())
    }
}
