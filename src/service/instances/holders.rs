//! Finds the instance that something is attached to, for a write that names only that thing.

use std::sync::Arc;

use super::source::InstanceSource;
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::model::ec2::Attachment;
use crate::model::instance::{FilterSet, InstanceId};

pub struct Holders {
    source: Arc<InstanceSource>,
}

impl Holders {
    pub(super) fn new(source: Arc<InstanceSource>) -> Self {
        Self { source }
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

    /// One call. A volume may have several holders.
    pub async fn ask_ec2(
        &self,
        attachment: Attachment<'_>,
        options: CallOptions,
    ) -> Result<Vec<InstanceId>, CloudError> {
        let filters = FilterSet::new(vec![(attachment.filter.to_owned(), vec![attachment.id.to_owned()])]);
        let filters = filters.map_err(|error| CloudError::new(Kind::Rejected, error.to_string()))?;
        let found = self.source.read(&[], &filters.including_managed(true), options, None).await?;
        Ok(found.value.iter().map(|instance| instance.id).collect())
    }
}
