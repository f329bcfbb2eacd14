use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::stale::STALE_FALLBACK_TIMEOUT;
use super::*;

type Loaded = Result<Option<u32>, &'static str>;
type ReadResult = Result<(Option<u32>, Source), &'static str>;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A cache whose loads end when the test says so.
struct Rig {
    cache: Arc<Cache<u32, Option<u32>, &'static str>>,
    loads: Arc<Mutex<Vec<Option<oneshot::Sender<Loaded>>>>>,
}

impl Rig {
    fn new() -> Self {
        let policy =
            Policy { ttl: secs(30), absent_ttl: secs(2), stale_if_error: secs(600), timeout: secs(15), capacity: 100 };
        Self { cache: Cache::new("test", policy, Clock::default()), loads: Arc::default() }
    }

    fn get(&self, freshness: Freshness) -> impl Future<Output = ReadResult> + use<> {
        let loads = self.loads.clone();
        let load = move |at| {
            let (finish, loaded) = oneshot::channel();
            loads.lock().push(Some(finish));
            async move { loaded.await.expect("the load dies").map(|value| Observed { value, at }) }
        };
        self.cache.get(&0, freshness, load).map(|served| served.map(|served| (served.value, served.provenance.source)))
    }

    async fn finish(&self, load: usize, result: Loaded) {
        self.loads.lock()[load].take().unwrap().send(result).unwrap();
        sleep(Duration::from_millis(1)).await;
    }

    async fn holding(value: Option<u32>, age: u64) -> Self {
        let rig = Self::new();
        rig.cache.offer(0, Observed { value, at: Clock::default().moment() });
        sleep(secs(age)).await;
        rig
    }

    fn loads(&self) -> usize {
        self.loads.lock().len()
    }
}

fn max_age(seconds: u64) -> Freshness {
    Freshness::ANY.at_most(Some(secs(seconds)))
}

#[tokio::test(start_paused = true)]
async fn readers_share_one_load_even_if_its_starter_leaves() {
    let rig = Rig::new();
    drop(rig.get(Freshness::ANY));
    let joined = rig.get(Freshness::ANY);
    rig.finish(0, Ok(Some(1))).await;
    assert_eq!(joined.await, Ok((Some(1), Source::Joined)));
    assert_eq!(rig.get(Freshness::ANY).await, Ok((Some(1), Source::Hit)));
    assert_eq!(rig.loads(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_late_load_never_replaces_a_newer_one() {
    let rig = Rig::new();
    let older = rig.get(Freshness::ANY);
    sleep(secs(1)).await;
    let newer = rig.get(Freshness::NO_CACHE);
    rig.finish(1, Ok(Some(2))).await;
    rig.finish(0, Ok(Some(1))).await;
    assert_eq!((older.await, newer.await), (Ok((Some(2), Source::Miss)), Ok((Some(2), Source::Miss))));
    assert_eq!(rig.get(Freshness::ANY).await, Ok((Some(2), Source::Hit)));
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_no_cache_reads_shares_one_waiting_load() {
    let rig = Rig::new();
    let mut reads: Vec<_> = (0..100).map(|_| rig.get(Freshness::NO_CACHE)).collect();
    rig.finish(0, Ok(Some(1))).await;
    rig.finish(1, Ok(Some(2))).await;
    rig.finish(2, Ok(Some(3))).await;
    assert!(join_all(reads.drain(2..)).await.iter().all(|read| read.unwrap().0 == Some(3)));
    assert_eq!(rig.loads(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_invalidation_fences_running_loads_and_older_offers() {
    let rig = Rig::new();
    let before = Clock::default().moment();
    drop(rig.get(Freshness::ANY));
    sleep(secs(1)).await;
    rig.cache.invalidate(&0);
    let after = rig.get(Freshness::ANY);
    rig.finish(0, Ok(Some(1))).await;
    rig.cache.offer(0, Observed { value: Some(1), at: before });
    assert!(rig.cache.peek(&0).is_none());
    rig.finish(1, Ok(Some(2))).await;
    assert_eq!(after.await, Ok((Some(2), Source::Miss)));
}

#[tokio::test(start_paused = true)]
async fn a_hung_load_gives_way_to_a_stale_value_within_a_second() {
    let rig = Rig::holding(Some(1), 31).await;
    let start = Instant::now();
    assert_eq!(rig.get(Freshness::ANY).await, Ok((Some(1), Source::Stale)));
    assert_eq!(rig.get(Freshness::ANY).await, Ok((Some(1), Source::Stale)));
    assert_eq!((start.elapsed(), rig.loads()), (STALE_FALLBACK_TIMEOUT, 1));
}

#[tokio::test(start_paused = true)]
async fn what_may_not_be_stale_is_an_error() {
    let never_stale = Freshness { allow_stale: false, ..Freshness::ANY };
    for (held, age, freshness, error) in [
        (None, 3, Freshness::ANY, "down"),
        (Some(1), 631, Freshness::ANY, "down"),
        (Some(1), 40, max_age(39), "down"),
        (Some(1), 0, max_age(0), "down"),
        (Some(1), 40, never_stale, "down"),
        (Some(1), 40, Freshness::ANY, "invalid"),
    ] {
        let rig = Rig::holding(held, age).await;
        let read = rig.get(freshness);
        rig.finish(0, Err(error)).await;
        assert_eq!(read.await, Err(error), "{held:?} at {age} s with {freshness:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_shared_for_a_second_unless_it_was_the_readers_own() {
    let rig = Rig::new();
    drop(rig.get(Freshness::ANY));
    rig.finish(0, Err("queue full")).await;
    drop(rig.get(Freshness::ANY));
    rig.finish(1, Err("denied")).await;
    assert_eq!((rig.get(Freshness::ANY).await, rig.loads()), (Err("denied"), 2));
    sleep(secs(1)).await;
    assert_eq!((rig.get(Freshness::ANY).await, rig.loads()), (Err("no answer"), 3));
}

#[tokio::test(start_paused = true)]
async fn spent_failures_do_not_pile_up() {
    let rig = Rig::new();
    for key in 0..50 {
        assert_eq!(rig.cache.refresh(&key, |_| async { Err("down") }).await, Err("down"));
        sleep(secs(1)).await;
    }
    assert_eq!(rig.cache.flights.key_counts().1, 1);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_panics_does_not_strand_its_key() {
    let rig = Rig::new();
    let read = rig.get(Freshness::ANY);
    rig.loads.lock().clear();
    assert_eq!(read.await, Err("no answer"));
    assert_eq!(rig.cache.flights.key_counts().0, 0);
}

#[tokio::test(start_paused = true)]
async fn the_cache_keeps_to_its_capacity() {
    let rig = Rig::new();
    (0..1000).for_each(|key| rig.cache.offer(key, Observed { value: Some(key), at: Clock::default().moment() }));
    assert_eq!(rig.cache.stats().entries, 100);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_joined_a_load_does_not_get_its_starters_full_queue() {
    let rig = Rig::new();
    let refused = rig.get(Freshness::ANY);
    let joined = [Freshness::ANY; 3].map(|freshness| tokio::spawn(rig.get(freshness)));
    rig.finish(0, Err("queue full")).await;
    assert_eq!((refused.await, rig.loads()), (Err("queue full"), 2));
    rig.finish(1, Ok(Some(1))).await;
    for read in joined {
        assert_eq!(read.await.unwrap().unwrap().0, Some(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_load_stops_when_nobody_has_awaited_it_for_a_timeout() {
    let rig = Rig::new();
    let is_running = || !rig.loads.lock()[0].as_ref().unwrap().is_closed();
    assert_eq!(rig.get(Freshness::ANY).await, Err("no answer"));
    sleep(secs(14)).await;
    assert_eq!((rig.get(Freshness::ANY).await, rig.loads()), (Err("no answer"), 1));
    sleep(secs(14)).await;
    assert!(is_running());
    sleep(secs(2)).await;
    assert!(!is_running());
    assert_eq!(rig.cache.flights.key_counts().0, 0);
}

#[tokio::test(start_paused = true)]
async fn an_entry_is_freed_once_it_can_no_longer_be_served() {
    for (held, age, entries) in [(None, 1, 1), (None, 40, 0), (Some(1), 629, 1), (Some(1), 670, 0)] {
        assert_eq!(Rig::holding(held, age).await.cache.stats().entries, entries, "{held:?} at {age} s");
    }
}

#[tokio::test(start_paused = true)]
async fn large_keys_count_against_the_capacity() {
    let cache = Cache::<String, Option<u32>, &str>::new("test", *Rig::new().cache.store().policy(), Clock::default());
    for key in 0..100 {
        cache.offer(format!("{key:5000}"), Observed { value: None, at: Clock::default().moment() });
    }
    assert!((1..=10).contains(&cache.stats().entries));
}
