//! Runs the filtering that is too slow for a connection's thread. Each client gets one thread for
//! it, and the work stops when its reader leaves or times out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::cloud::{CloudError, Kind, run_blocking};
use crate::flow::fair_queue::Lane;

pub struct Matching {
    timeout: Duration,
    /// Never more than the configured clients.
    turns: Mutex<HashMap<Lane, Arc<tokio::sync::Mutex<()>>>>,
}

impl Matching {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, turns: Mutex::default() }
    }

    /// `work` must look at the token between instances, and give up with `None` once it is
    /// cancelled.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&CancellationToken) -> Option<T> + Send + 'static,
    ) -> Result<T, CloudError> {
        let turn = self.turns.lock().entry(lane).or_default().clone();
        let stop = CancellationToken::new();
        let _stop_on_leaving = stop.clone().drop_guard();
        let run = async {
            let turn = turn.lock_owned().await;
            run_blocking(move || {
                let _turn = turn;
                work(&stop)
            })
            .await
        };
        let late = || CloudError::new(Kind::Timeout, "matching outlasted the timeout; use fewer values with wildcards");
        let finished = tokio::time::timeout(self.timeout, run).await.map_err(|_| late())??;
        finished.ok_or_else(late)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_stops_when_its_reader_leaves_and_never_delays_another_client() {
        let matching = Matching::new(Duration::from_secs(60));
        let (started, has_started) = tokio::sync::oneshot::channel();
        let endless = matching.run(Lane(1), |stop| {
            started.send(()).unwrap();
            futures::executor::block_on(stop.cancelled());
            None::<()>
        });
        let other_client = async {
            has_started.await.unwrap();
            matching.run(Lane(2), |_| Some(2)).await
        };
        tokio::select! {
            ended = endless => panic!("{ended:?}"),
            other = other_client => assert_eq!(other, Ok(2)),
        }
        assert_eq!(matching.run(Lane(1), |_| Some(1)).await, Ok(1));
    }
}
