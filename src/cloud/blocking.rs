//! Keeps slow work off the threads that serve connections.

use super::CloudError;

/// For work on a whole page or a whole fleet, which takes long enough to hold up cached reads.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, CloudError> {
    tokio::task::spawn_blocking(work).await.map_err(CloudError::unreadable)
}
