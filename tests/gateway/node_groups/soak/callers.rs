//! The soak's clients.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use fleetgate::sim::{Provider, Sim};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::harness::{Api, Reply, Request};
use crate::node_groups::fixture::Group;

/// What every caller shares. Each repeats a request under one key until it has a definite answer.
#[derive(Clone)]
pub struct Callers {
    /// Each attempt goes to any of them.
    pub gateways: watch::Receiver<Vec<Api>>,
    /// Further codes after which a caller asks again.
    pub passing: &'static [&'static str],
    pub ending: Arc<AtomicBool>,
    pub sim: Sim,
}

/// What is done to a group, which decides what may happen to its nodes.
#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// Increases and removals.
    Named,
    /// Also sizes that are set, with force.
    Forced,
    /// Also sizes that are set, and decreases. No capacity arrives, since a node that arrives
    /// during a decrease is a race that remains.
    Stalled,
}

#[derive(Default)]
pub struct Acknowledged {
    /// Operations that were answered as applied, or as applied in part.
    pub operations: Vec<Value>,
    pub named: HashSet<String>,
}

impl Callers {
    async fn insist(&self, key: &str, request: impl Fn(&Api) -> Request) -> Reply {
        let deadline = Instant::now() + Duration::from_secs(900);
        loop {
            let gateway = fastrand::choice(self.gateways.borrow().iter()).unwrap().clone();
            let request = request(&gateway).header("Idempotency-Key", key);
            if let Ok(reply) = request.try_send().await {
                let code = reply.json["code"].as_str().unwrap_or_default();
                // The other caller's writes can make a request pointless or unsafe.
                let definite = ["partly-applied", "would-remove-nodes", "not-a-member"];
                if reply.status < 300 || definite.contains(&code) {
                    return reply;
                }
                assert!(!reply.text.contains("never be known"), "{key}: {}", reply.text);
                let passing =
                    ["in-progress", "cloud-busy", "cloud-throttled", "cloud-unavailable", "timeout", "outcome-unknown"];
                let may_pass = passing.contains(&code) || self.passing.contains(&code);
                assert!(may_pass && Instant::now() < deadline, "{key}: {}", reply.text);
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Two of these work on each group, and may well name the same node.
    pub async fn scale(self, provider: Provider, id: String, workload: Workload, mut random: Rng) -> Acknowledged {
        let mut acknowledged = Acknowledged::default();
        let name = random.u64(..);
        for turn in (0..).take_while(|turn| *turn == 0 || !self.ending.load(Ordering::Relaxed)) {
            let group = |api: &Api| Group::new(api, &self.sim, provider, &id);
            let key = format!("{name}-{turn}");
            let members = self.sim.groups().members(&id);
            let size = self.sim.groups().desired(&id);
            let delta = random.u32(1..=3);
            let grows = size < 8 || (size < 40 && random.bool());
            let target = if grows { size + delta } else { size - delta };
            let reply = match (workload, random.u8(..3)) {
                (Workload::Forced, 0) => self.insist(&key, |api| group(api).force(target)).await,
                (Workload::Stalled, 0) => self.insist(&key, |api| group(api).set(target)).await,
                _ if grows => self.insist(&key, |api| group(api).increase(delta)).await,
                (Workload::Stalled, choice) if choice == 1 || members.len() < 8 => {
                    self.insist(&key, |api| group(api).decrease(delta)).await
                }
                _ => {
                    // The oldest, which even a lagging read lists.
                    let count = random.usize(1..=2);
                    let nodes = random.choose_multiple(members.into_iter().take(4), count);
                    acknowledged.named.extend(nodes.clone());
                    self.insist(&key, |api| group(api).remove(&nodes)).await
                }
            };
            let operation = if reply.status == 200 { reply.json } else { reply.json["operation"].clone() };
            if operation["state"] != "rejected" {
                acknowledged.operations.push(operation);
            }
            sleep(Duration::from_millis(random.u64(0..200))).await;
        }
        acknowledged
    }

    pub async fn claim(self, reservation: String, mut random: Rng) -> u32 {
        let mut held = 0;
        for turn in (0..).take_while(|turn| *turn == 0 || !self.ending.load(Ordering::Relaxed)) {
            let path = format!("reservations/{reservation}/claims");
            let count = random.u32(1..=3);
            let claim = |api: &Api| api.post(&path, json!({"count": count, "ttl_seconds": 3600}));
            self.insist(&format!("claim-{turn}"), claim).await.expect(201);
            held += count;
            sleep(Duration::from_millis(random.u64(0..300))).await;
        }
        held
    }
}
