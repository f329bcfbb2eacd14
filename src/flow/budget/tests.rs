use futures::FutureExt;
use futures::future::join_all;
use tokio::time::sleep;

use super::*;

const READ: Priority = Priority::Read(Lane(1));

fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn budget(burst: u32) -> Arc<Budget> {
    Budget::new(10.0, burst, secs(10.0))
}

async fn take(budget: &Arc<Budget>, priority: Priority) -> Permit {
    budget.acquire(priority, Instant::now() + secs(600.0)).await.unwrap()
}

/// The order in which waiters that all queue at once are served.
async fn served(budget: &Arc<Budget>, waiters: &[Priority]) -> Vec<Priority> {
    let order = Mutex::new(Vec::new());
    join_all(waiters.iter().map(|priority| take(budget, *priority).map(|_| order.lock().push(*priority)))).await;
    order.into_inner()
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_free_and_the_rest_follows_the_rate() {
    let budget = budget(20);
    let start = Instant::now();
    served(&budget, &[READ; 20]).await;
    assert_eq!(start.elapsed(), Duration::ZERO);
    served(&budget, &[READ; 30]).await;
    assert!((secs(3.0)..secs(3.05)).contains(&start.elapsed()), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn background_work_takes_at_most_half() {
    let budget = budget(20);
    let start = Instant::now();
    served(&budget, &[Priority::Background; 60]).await;
    assert!((secs(10.0)..secs(10.1)).contains(&start.elapsed()), "{:?}", start.elapsed());
    let start = Instant::now();
    served(&budget, &[READ; 10]).await;
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn writes_go_first_clients_take_turns_and_background_work_is_not_starved() {
    let budget = budget(1);
    let other = Priority::Read(Lane(2));
    take(&budget, READ).await;
    let order = served(&budget, &[Priority::Background, READ, READ, READ, READ, READ, other, Priority::Write]).await;
    assert_eq!(order, [Priority::Write, READ, other, READ, READ, Priority::Background, READ, READ]);
}

#[tokio::test(start_paused = true)]
async fn after_a_throttle_one_call_probes_while_the_rest_wait() {
    let budget = budget(20);
    let first = take(&budget, READ).await;
    let sent_before = take(&budget, READ).await;
    let start = Instant::now();
    first.throttled();
    sent_before.answered();

    let probe = take(&budget, READ).await;
    assert!(start.elapsed() >= secs(0.2));
    assert_eq!(budget.acquire(Priority::Write, Instant::now() + secs(5.0)).await.err(), Some(BudgetError::Throttled));
    probe.answered();
    let start = Instant::now();
    take(&budget, READ).await;
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_lost_lets_another_go() {
    let budget = budget(20);
    take(&budget, READ).await.throttled();
    drop(take(&budget, READ).await);
    take(&budget, READ).await.answered();
    assert!(!budget.stats().backing_off);
}

#[tokio::test(start_paused = true)]
async fn the_rate_falls_with_throttles_and_recovers_by_itself() {
    let budget = budget(20);
    for expected in [5.0, 2.5, 1.25, 1.0, 1.0] {
        take(&budget, READ).await.throttled();
        assert_eq!(budget.stats().rate, expected);
    }
    take(&budget, READ).await.answered();
    sleep(secs(10.0)).await;
    assert_eq!(budget.stats().rate, 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_its_own_client_at_once_and_no_other() {
    let budget = budget(1);
    let deadline = Instant::now() + secs(60.0);
    let mut waiting: Vec<_> = (0..101).map(|_| Box::pin(budget.acquire(READ, deadline))).collect();
    waiting.retain_mut(|waiter| waiter.now_or_never().is_none());
    assert_eq!(budget.stats().queued, 100);
    assert_eq!(budget.acquire(READ, deadline).now_or_never().unwrap().err(), Some(BudgetError::QueueFull));
    assert!(budget.acquire(Priority::Read(Lane(2)), deadline).await.is_ok());
    drop(waiting);
    assert!(budget.acquire(READ, deadline).await.is_ok());
}
