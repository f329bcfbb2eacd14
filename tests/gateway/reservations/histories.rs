//! Random histories of syncs, reports, claims and restarts, against a model that recounts from the start each time.
//!
//! Each step takes one tick. Every deadline and stated time lies midway between two ticks, so the real time that the
//! test takes decides nothing. EC2 refuses every call but the history's own syncs.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use fleetgate::sim::Fault;

use super::*;

const TICK: u32 = 200;
const GRACE: u32 = 2 * TICK + TICK / 2;
const TOTAL: u32 = 6;
const STEPS: usize = 90;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Said {
    Launched { instance: u32, stated: Option<u32>, claimed: bool },
    Terminated(u32),
    Unavailable,
    Set(u32),
}

#[derive(Debug, Default)]
struct Model {
    now: u32,
    sync_began: u32,
    cloud_free: u32,
    said: Vec<(u32, Said)>,
    /// Id, slots left, expiry.
    claims: Vec<(Value, u32, u32)>,
}

impl Model {
    fn available(&self) -> u32 {
        let since_sync = || self.said.iter().filter(|(when, _)| *when > self.sync_began);
        let mut last_set =
            since_sync().filter_map(|(when, said)| if let Said::Set(n) = said { Some((*when, *n)) } else { None });
        let (base, mut free) = last_set.next_back().unwrap_or((self.sync_began, self.cloud_free));
        let mut held = 0;
        for &(when, said) in &self.said {
            match said {
                Said::Launched { stated, .. } if stated.unwrap_or(when) > base => free = free.saturating_sub(1),
                Said::Launched { claimed: true, .. } if self.now < when + GRACE => held += 1,
                Said::Terminated(_) if when > base => free = TOTAL.min(free + 1),
                Said::Unavailable if when > base => return 0,
                _ => {}
            }
        }
        let claimed: u32 = self.claims.iter().filter(|claim| self.now < claim.2).map(|claim| claim.1).sum();
        free.saturating_sub(held + claimed)
    }

    fn about(&self, wanted: u32) -> Vec<Said> {
        let concerns = |said: &Said| matches!(said, Said::Launched { instance, .. } | Said::Terminated(instance) if *instance == wanted);
        self.said.iter().rev().map(|(_, said)| *said).filter(concerns).collect()
    }
}

struct History {
    app: TestApp,
    model: Model,
    random: fastrand::Rng,
    start: DateTime<Utc>,
}

impl History {
    fn tick(&mut self) {
        self.app.advance(TICK.into());
        self.model.now += TICK;
    }

    /// Sometimes with reports between the call and its reply.
    async fn sync(&mut self) {
        // Waits out any read that an earlier step left running.
        self.app.get(PATH).no_cache().await.problem(502, "cloud-denied");
        let began = self.model.now;
        let free = self.random.u32(0..=TOTAL);
        cloud_says(&self.app, free);
        self.app.sim.heal();
        let gate = self.app.sim.hold_next(DESCRIBE);
        let syncing = self.app.get(PATH).no_cache().spawn();
        gate.arrived().await;
        self.app.sim.fail(DESCRIBE, Fault::Denied);
        for _ in 0..self.random.u32(0..3) {
            self.tick();
            self.report().await;
        }
        gate.release();
        syncing.await.unwrap().ok();
        (self.model.sync_began, self.model.cloud_free) = (began, free);
    }

    async fn report(&mut self) {
        let instance = self.random.u32(0..8);
        let said = match self.random.u32(0..12) {
            0 => {
                self.app.post("reservations/unavailable", json!({ "ids": [ID] })).await.ok();
                Some(Said::Unavailable)
            }
            1 => {
                let count = self.random.u32(0..=TOTAL);
                self.app.put(format!("{PATH}/availability"), json!({ "available": count })).await.ok();
                Some(Said::Set(count))
            }
            2..6 => {
                terminate(&self.app, &format!("i-{instance}")).await;
                Some(Said::Terminated(instance)).filter(|said| self.model.about(instance).first() != Some(said))
            }
            _ => self.launch(instance).await,
        };
        self.model.said.extend(said.map(|said| (self.model.now, said)));
    }

    async fn launch(&mut self, instance: u32) -> Option<Said> {
        let now = self.model.now;
        let stated = self.random.bool().then(|| (now + TICK).saturating_sub(TICK * self.random.u32(0..5)) + TICK / 2);
        let earlier = self.model.about(instance);
        let claim = self.model.claims.last_mut().filter(|_| self.random.u32(0..4) > 0);
        let launched_at = stated.map(|stated| self.start + TimeDelta::seconds(stated.into()));
        let claim_id = claim.as_ref().map(|claim| &claim.0);
        launch(
            &self.app,
            json!({ "instance_id": format!("i-{instance}"), "launched_at": launched_at, "claim_id": claim_id }),
        )
        .await;

        let stated = stated.filter(|stated| *stated < now);
        match earlier[..] {
            [Said::Launched { .. }, ..] => return None,
            [_, Said::Launched { stated: before @ Some(_), .. }, ..] if before == stated => return None,
            _ => {}
        }
        let claim = claim.filter(|claim| claim.1 > 0 && now < claim.2);
        Some(Said::Launched { instance, stated, claimed: claim.map(|claim| claim.1 -= 1).is_some() })
    }

    async fn claim(&mut self) {
        let count = self.random.u32(1..3);
        let ttl = TICK * self.random.u32(1..10) + TICK / 2;
        let reply = claim(&self.app, count, ttl).await;
        if count <= self.model.available() {
            self.model.claims.push((reply.expect(201)["id"].clone(), count, self.model.now + ttl));
        } else {
            reply.problem(409, "insufficient-capacity");
        }
    }

    async fn release(&mut self) {
        let Some((id, _, expiry)) = self.model.claims.last_mut() else { return };
        let reply = self.app.delete(format!("{PATH}/claims/{}", id.as_str().unwrap())).await;
        reply.expect(if self.model.now < std::mem::take(expiry) { 204 } else { 404 });
    }
}

#[tokio::test]
async fn random_histories_agree_with_a_small_model() {
    let mut counts_seen = BTreeSet::new();
    for seed in 0..6 {
        let settings = format!("{QUIET}\ntimeout = \"120s\"\nlag_window = \"{GRACE}s\"");
        let app = setup(TOTAL, TOTAL, &settings).await.start().await;
        assert_eq!(available(&app).await, TOTAL);
        app.sim.fail(DESCRIBE, Fault::Denied);
        let model = Model { cloud_free: TOTAL, ..Model::default() };
        let start = app.setup.clock.now();
        let mut history = History { app, model, random: fastrand::Rng::with_seed(seed), start };
        for step in 0..STEPS {
            history.tick();
            match history.random.u32(0..16) {
                0 => history.app = history.app.restart().await,
                1 => history.release().await,
                2..6 => history.sync().await,
                6..9 => history.claim().await,
                _ => history.report().await,
            }
            let expected = history.model.available();
            assert_eq!(available(&history.app).await, expected, "seed {seed}, step {step}: {:?}", history.model);
            counts_seen.insert(expected);
        }
    }
    assert_eq!(counts_seen, (0..=TOTAL).collect());
}
