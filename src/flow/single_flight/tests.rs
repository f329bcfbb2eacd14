//! The single flight by itself. The cache's tests cover it with a store behind it.

use std::future::pending;

use tokio::time::sleep;

use tokio::time::Instant;

use super::*;

const ABANDON_AFTER: Duration = Duration::from_secs(15);

type Flights = Arc<SingleFlight<u32, u32, &'static str>>;

impl LoadError for &'static str {
    fn no_answer() -> Self {
        "no answer"
    }

    fn allows_stale(&self) -> bool {
        *self != "invalid"
    }

    fn is_shared(&self) -> bool {
        *self != "queue full"
    }
}

fn flights() -> Flights {
    SingleFlight::new(ABANDON_AFTER, Clock::default())
}

/// A read whose own load, if it runs, ends with `result` after 100 ms.
fn read(
    flights: &Flights,
    result: Result<u32, &'static str>,
) -> impl Future<Output = Result<(u32, Source), &'static str>> + use<> {
    flights.run(&0, Freshness::ANY, move |_| sleep(Duration::from_millis(100)).map(move |()| result))
}

#[tokio::test(start_paused = true)]
async fn readers_share_a_running_load_and_no_value_is_kept() {
    let flights = flights();
    let first = read(&flights, Ok(1));
    assert_eq!(read(&flights, Ok(2)).await, Ok((1, Source::Joined)));
    assert_eq!(first.await, Ok((1, Source::Miss)));
    assert_eq!(read(&flights, Ok(3)).await, Ok((3, Source::Miss)));
}

#[tokio::test(start_paused = true)]
async fn a_fence_hides_a_running_load_and_a_recent_failure() {
    let flights = flights();
    let before = read(&flights, Ok(1));
    flights.fence(&0);
    assert_eq!(read(&flights, Ok(2)).await, Ok((2, Source::Miss)));
    assert_eq!(before.await, Ok((1, Source::Miss)));

    assert_eq!(read(&flights, Err("down")).await, Err("down"));
    assert_eq!(read(&flights, Ok(3)).await, Err("down"));
    flights.fence(&0);
    assert_eq!(read(&flights, Ok(4)).await, Ok((4, Source::Miss)));
}

#[tokio::test(start_paused = true)]
async fn a_reader_rejoins_only_a_few_times() {
    let flights = flights();
    let reads = (0..20).map(|_| read(&flights, Err("queue full")));
    let began = Instant::now();
    futures::future::join_all(reads).await;
    assert_eq!(began.elapsed(), Duration::from_millis(400));
}

#[tokio::test(start_paused = true)]
async fn a_reader_past_its_deadline_starts_no_load() {
    let flights = flights();
    drop(read(&flights, Err("queue full")));
    let mut late = flights.begin(&0, Freshness::ANY.into(), |_| async { Ok(1) });
    assert_eq!(late.result(Some(Instant::now())).await, Err("queue full"));
}

#[tokio::test(start_paused = true)]
async fn only_a_load_that_nobody_awaits_is_abandoned() {
    let flights = flights();
    let held = flights.run(&0, Freshness::ANY, |_| pending());
    sleep(ABANDON_AFTER * 3).await;
    assert_eq!(flights.key_counts(), (1, 0));
    drop(held);
    sleep(ABANDON_AFTER + Duration::from_millis(1)).await;
    assert_eq!(flights.key_counts().0, 0);
}

#[tokio::test]
async fn a_load_runs_in_the_span_of_its_starter() {
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let flights = SingleFlight::<(), _, &str>::new(ABANDON_AFTER, Clock::default());
    let span = tracing::info_span!("request");
    let read = span.in_scope(|| flights.run(&(), Freshness::ANY, |_| async { Ok(tracing::Span::current().id()) }));
    assert!(span.id().is_some());
    assert_eq!(read.await.unwrap().0, span.id());
}
