use super::*;
use crate::clock::Clock;
use crate::fingerprint::Fingerprint;
use crate::model::event::InstanceState::{Running, Stopped};

const BATCH: usize = 500;
const NEVER: u64 = 1_000_000;

/// Times are in milliseconds from the start.
#[derive(Default)]
struct Outcome {
    /// When each round was, and how many ids it had.
    rounds: Vec<(u64, usize)>,
    /// When each change was first read.
    shown_at: HashMap<usize, u64>,
}

impl Outcome {
    fn calls(&self) -> usize {
        self.rounds.iter().map(|(_, ids)| ids.div_ceil(BATCH)).sum()
    }
}

/// Instance `n` is announced as stopped at `events[n]`, and EC2 shows that `lag(n)` later.
fn play(events: &[u64], lag: impl Fn(usize) -> u64, ec2_answers: bool) -> Outcome {
    let start = Clock::default().moment();
    let ids: Vec<InstanceId> = (0..events.len()).map(|n| format!("i-{n:08x}").parse().unwrap()).collect();
    let mut announced = Announced::new(Duration::from_secs(10), BATCH);
    let mut held = HashMap::new();
    let mut outcome = Outcome::default();
    let mut arriving = events.iter().zip(&ids).peekable();
    for millis in 0..events[events.len() - 1] + 20_000 {
        let now = start + Duration::from_millis(millis);
        while let Some((_, id)) = arriving.next_if(|(at, _)| **at <= millis) {
            assert!(announced.add(vec![(*id, None)], Expected::state(Stopped), now));
        }
        if announced.due_at().is_none_or(|due| due > now) {
            continue;
        }
        let round = announced.next_round(now, |id| held.get(&id).copied());
        outcome.rounds.extend((!round.is_empty()).then_some((millis, round.len())));
        for id in round.into_iter().filter(|_| ec2_answers) {
            let n = ids.binary_search(&id).unwrap();
            let state = if millis >= events[n] + lag(n) { Stopped } else { Running };
            held.insert(id, Seen { at: now, fingerprint: Some(Fingerprint([0; 16])), state: Some(state) });
            if state == Stopped {
                outcome.shown_at.entry(n).or_insert(millis);
            }
        }
    }
    assert_eq!(announced.due_at(), None);
    outcome
}

fn spread(count: u64, over: u64) -> Vec<u64> {
    (0..count).map(|n| n * over / count).collect()
}

#[test]
fn a_change_that_shows_at_once_is_read_twice() {
    assert_eq!(play(&[0], |_| 0, true).rounds, [(100, 1), (10_300, 1)]);
}

#[test]
fn a_lagging_change_is_read_within_one_round_of_showing() {
    for lag in (0..10_000).step_by(370) {
        let outcome = play(&[0], |_| lag, true);
        assert!(outcome.shown_at[&0] - lag <= 600, "{lag}");
        assert!(outcome.rounds.iter().filter(|(at, _)| *at >= lag).count() <= 2, "{lag}");
    }
}

#[test]
fn a_read_that_fails_is_repeated_only_every_three_seconds() {
    assert_eq!(play(&[0], |_| NEVER, false).rounds, [100, 3100, 6100, 9100, 10_300].map(|at| (at, 1)));
}

#[test]
fn a_thousand_events_cost_at_most_ten_calls_however_they_arrive_and_lag() {
    let lags: [fn(usize) -> u64; 5] =
        [|_| 0, |_| 2000, |_| 9900, |n| n as u64 * 9, |n| if n % 300 == 0 { NEVER } else { 0 }];
    for over in [0, 300, 700, 1500, 3000] {
        for lag in lags {
            let outcome = play(&spread(1000, over), lag, true);
            assert!(outcome.calls() <= 10, "over {over} ms: {:?}", outcome.rounds);
            assert_eq!(outcome.shown_at.len(), (0..1000).filter(|n| lag(*n) < NEVER).count());
        }
    }
}

#[test]
fn a_lone_event_after_a_burst_is_followed_as_closely_as_any() {
    let events = [spread(1000, 0), vec![2500]].concat();
    assert!(play(&events, |_| 2000, true).shown_at[&1000] <= 4500 + 600);
}

#[test]
fn a_steady_stream_costs_one_call_a_round_and_lag_is_followed_in_the_same_calls() {
    let events = spread(1500, 30_000);
    let outcome = play(&events, |_| 2000, true);
    assert!(outcome.rounds.windows(2).all(|pair| pair[1].0 - pair[0].0 >= 600));
    assert_eq!(outcome.calls(), outcome.rounds.len());
    assert!((0..1300).all(|n| outcome.shown_at[&n] <= events[n] + 2000 + 600));
}

#[test]
fn ids_past_the_limit_are_dropped() {
    let now = Clock::default().moment();
    let mut announced = Announced::new(Duration::from_secs(10), BATCH);
    let add = |n: &usize| announced.add(vec![(format!("i-{n:08x}").parse().unwrap(), None)], Expected::default(), now);
    assert_eq!((0..MAX_IDS + 5).filter(add).count(), MAX_IDS);
}
