use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use super::queue::MAX_QUEUED_PER_LANE;
use super::*;
use crate::flow::budget::{Budget, Permit, Priority};

const LATENCY: Duration = Duration::from_millis(50);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Doubles each key after 50 ms, within the default budget.
struct Doubler {
    budget: Arc<Budget>,
    throttled_until: Instant,
    calls: Mutex<Vec<(&'static str, Vec<u32>)>>,
}

impl Executor for Doubler {
    type Group = &'static str;
    type Key = u32;
    type Output = Option<u32>;
    type Ticket = Permit;

    async fn admit(&self, _: &&'static str, lane: Lane) -> Result<Permit, Option<u32>> {
        self.budget.acquire(Priority::Read(lane), Instant::now() + ms(15_000)).await.map_err(|_| None)
    }

    fn budget_is_low(&self) -> bool {
        self.budget.is_low()
    }

    async fn execute(&self, permit: Permit, group: &&'static str, jobs: Jobs<Self>) -> Jobs<Self> {
        self.calls.lock().push((group, jobs.iter().map(|job| job.key).collect()));
        let throttled = Instant::now() < self.throttled_until;
        sleep(LATENCY).await;
        if throttled {
            permit.throttled();
            return jobs;
        }
        permit.answered();
        for job in jobs {
            let doubled = Some(job.key * 2);
            job.answer(&doubled);
        }
        Vec::new()
    }
}

fn batcher(throttled_for: Duration) -> Arc<Batcher<Doubler>> {
    let budget = Budget::new(10.0, 20, ms(7500));
    let throttled_until = Instant::now() + throttled_for;
    let limits = Limits { idle: ms(100), max_wait: ms(400), max_items: 500 };
    Batcher::new(Doubler { budget, throttled_until, calls: Mutex::default() }, limits)
}

/// How long a key that arrives after `delay` takes.
async fn ask(batcher: &Arc<Batcher<Doubler>>, key: u32, delay: Duration) -> Duration {
    sleep(delay).await;
    let asked = Instant::now();
    assert_eq!(batcher.submit(&"", key, Lane(1)).unwrap().await.unwrap(), Some(key * 2));
    asked.elapsed()
}

fn sizes(batcher: &Batcher<Doubler>) -> Vec<usize> {
    batcher.executor.calls.lock().iter().map(|(_, keys)| keys.len()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_serial_caller_waits_only_for_the_budget() {
    let batcher = batcher(Duration::ZERO);
    for key in 0..30 {
        assert_eq!(ask(&batcher, key, Duration::ZERO).await, LATENCY);
    }
    for key in 30..100 {
        assert!(ask(&batcher, key, Duration::ZERO).await <= ms(102), "ten calls a second");
    }
    assert_eq!(sizes(&batcher), [1; 100]);
}

#[tokio::test(start_paused = true)]
async fn a_serial_caller_that_follows_a_burst_waits_once() {
    let batcher = batcher(Duration::ZERO);
    join_all((0..50).map(|key| ask(&batcher, key, Duration::ZERO))).await;
    assert_eq!(ask(&batcher, 50, Duration::ZERO).await, ms(100) + LATENCY);
    assert_eq!(ask(&batcher, 51, Duration::ZERO).await, LATENCY);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_keys_at_once_take_three_calls() {
    let batcher = batcher(Duration::ZERO);
    join_all((0..1000).map(|key| ask(&batcher, key, ms(u64::from(key + 9) / 10)))).await;
    assert_eq!(sizes(&batcher).len(), 3);
    assert_eq!(sizes(&batcher).iter().sum::<usize>(), 1000);
}

#[tokio::test(start_paused = true)]
async fn fifty_keys_a_second_take_at_most_thirty_calls_and_300_ms() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        // Seed 0 arrives evenly; the others as a Poisson process of 500 arrivals.
        let mut arrival = |key: u32| ms(if seed == 0 { u64::from(key) * 20 } else { random.u64(..10_000) });
        let batcher = batcher(Duration::ZERO);
        let mut times = join_all((0..500).map(|key| ask(&batcher, key, arrival(key)))).await;
        times.sort();
        assert!(sizes(&batcher).len() <= 30, "seed {seed}: {:?}", sizes(&batcher));
        assert!(times[250] <= ms(300), "seed {seed}: median {:?}", times[250]);
    }
}

#[tokio::test(start_paused = true)]
async fn throttled_batches_merge_and_back_off_as_one() {
    for _ in 0..20 {
        let batcher = batcher(ms(5000));
        join_all((0..500).map(|key| ask(&batcher, key, ms(u64::from(key))))).await;
        let sizes = sizes(&batcher);
        assert!(sizes.len() <= 8, "{sizes:?}");
        assert_eq!(sizes.last(), Some(&500));
    }
}

#[tokio::test(start_paused = true)]
async fn keys_that_pile_up_behind_an_empty_budget_never_exceed_max_items() {
    let batcher = batcher(ms(1000));
    join_all((0..2000).map(|key| ask(&batcher, key, Duration::ZERO))).await;
    assert!(sizes(&batcher).ends_with(&[500; 4]) && sizes(&batcher).iter().all(|size| *size <= 500));
}

#[tokio::test(start_paused = true)]
async fn a_key_is_sent_once_for_all_its_callers_and_groups_never_mix() {
    let batcher = batcher(Duration::ZERO);
    let answers = [("a", 7), ("a", 7), ("b", 7), ("a", 7), ("a", 8)]
        .map(|(group, key)| batcher.submit(&group, key, Lane(1)).unwrap());
    let answers: Vec<_> = join_all(answers).await.into_iter().flatten().flatten().collect();
    assert_eq!(answers, [14, 14, 14, 14, 16]);
    assert_eq!(*batcher.executor.calls.lock(), [("a", vec![7, 8]), ("b", vec![7])]);
}

#[tokio::test(start_paused = true)]
async fn a_low_budget_widens_the_window() {
    let batcher = batcher(Duration::ZERO);
    for _ in 0..20 {
        batcher.executor.admit(&"", Lane(1)).await.unwrap();
    }
    let times = join_all([(1, 100), (2, 110), (3, 120), (4, 450)].map(|(key, at)| ask(&batcher, key, ms(at)))).await;
    assert_eq!(sizes(&batcher), [1, 3]);
    assert_eq!(times[1], ms(400) + LATENCY);
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_refused_at_its_limit_and_another_client_is_in_the_next_batch() {
    let batcher = batcher(Duration::ZERO);
    let _flood: Vec<_> =
        (0..MAX_QUEUED_PER_LANE as u32).map(|key| batcher.submit(&"", key, Lane(2)).unwrap()).collect();
    assert_eq!(batcher.submit(&"", 50_000, Lane(2)).err(), Some(QueueFull));
    assert_eq!(batcher.submit(&"", 60_000, Lane(1)).unwrap().await.unwrap(), Some(120_000));
    assert!(batcher.executor.calls.lock()[0].1.contains(&60_000));
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_lane_is_full_fails_only_its_own_keys() {
    let batcher = batcher(Duration::ZERO);
    for _ in 0..200 {
        let budget = batcher.executor.budget.clone();
        tokio::spawn(async move { budget.acquire(Priority::Read(Lane(1)), Instant::now() + ms(15_000)).await });
    }
    sleep(ms(1)).await;
    let submit = |key, lane| batcher.submit(&"", key, Lane(lane)).unwrap();
    let answers = join_all([submit(1, 1), submit(2, 2), submit(3, 1), submit(3, 2)]).await;
    assert_eq!(Vec::from_iter(answers.into_iter().flatten()), [None, Some(4), Some(6), Some(6)]);
}
