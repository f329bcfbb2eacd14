//! Reads manifests off the threads that serve connections, one at a time for each client.

use std::sync::Arc;

use super::NodeClasses;
use crate::error::{Code, Error};
use crate::model::image::{ManifestError, Parsed, WantedClass};

pub(super) const MAX_QUEUED_MANIFESTS_PER_CLIENT: usize = 64;

impl NodeClasses {
    /// The inner error is about the text, so that each door can add its own advice.
    pub async fn read_manifest(
        self: &Arc<Self>,
        client: &str,
        text: String,
        wanted: WantedClass,
        kubernetes_version: Option<String>,
    ) -> Result<Result<Parsed, ManifestError>, Error> {
        let full = "too many manifests of this client are waiting; slow down and try again";
        let queued = self.queued_manifests.try_acquire(client).ok_or_else(|| Error::new(Code::Overloaded, full))?;
        let this = self.clone();
        let client = client.to_owned();
        // A parse cannot be stopped, so it keeps its permits even if the caller leaves.
        let read = tokio::spawn(async move {
            let _queued = queued;
            let parse = move || Parsed::read(&text, &wanted, kubernetes_version);
            this.reading_manifests.run(&client, async { tokio::task::spawn_blocking(parse).await }).await
        });
        read.await.flatten().map_err(Error::internal)
    }
}

impl From<ManifestError> for Error {
    fn from(error: ManifestError) -> Self {
        let is_past_limit = matches!(error, ManifestError::TooDeep { .. } | ManifestError::TooLarge { .. });
        Self::new(if is_past_limit { Code::TooLarge } else { Code::InvalidRequest }, error.to_string())
    }
}
