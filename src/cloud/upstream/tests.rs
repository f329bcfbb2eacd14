use std::time::Duration;

use futures::FutureExt;

use super::*;
use crate::config::Settings;
use crate::flow::fair_queue::Lane;

#[tokio::test(start_paused = true)]
async fn a_call_counts_once_whether_it_ends_or_is_abandoned() {
    let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
    let upstream = Upstream::new(Arc::new(settings), Clock::default());
    let action = Action::new("Read");
    upstream.read(&action, Priority::Background, || async { Ok(()) }).await.unwrap();
    let hung = upstream.read(&action, Priority::Background, std::future::pending::<Result<(), CloudError>>);
    assert!(hung.now_or_never().is_none());
    let counts = Vec::from_iter(upstream.stats().log.calls.into_iter().map(|((_, outcome), count)| (outcome, count)));
    assert_eq!(counts, [(Outcome::Ok, 1), (Outcome::Failed, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_its_own_lane_made_late_is_not_blamed_on_the_cloud() {
    let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
    let upstream = Upstream::new(Arc::new(settings), Clock::default());
    let action = Action::new("Read");
    let slow_call = || async {
        tokio::time::sleep(Duration::from_secs(7)).await;
        Ok(())
    };
    let reads = (0..120).map(|n| upstream.read(&action, Priority::Read(Lane(1 + n % 2)), slow_call));
    let mut kinds = Vec::from_iter(
        futures::future::join_all(reads).await.into_iter().filter_map(Result::err).map(|error| error.kind),
    );
    kinds.dedup();
    assert_eq!(kinds, [Kind::Timeout]);
}
