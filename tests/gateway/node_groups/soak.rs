//! All four kinds of write, and claims, on every provider at once, while the clouds misbehave and
//! lag and the real binary is killed. The gateway is the only writer, so no outcome may stay
//! unknown.
//!
//! `FLEETGATE_SOAK_KILLS=200` makes it long, and `FLEETGATE_SOAK_SEED` picks other choices.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use fleetgate::sim::{Fault, GroupSpec, Launches, Provider, RemovalCause, RepeatedRemoval, ReservationSpec, Rule, Sim};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::fixture::{Group, database, outcomes, with_cloud};
use crate::harness::{Api, Reply, Request, Setup, eventually};

const SLOTS: u32 = 1_000_000;
const READ_LAG: Duration = Duration::from_millis(300);
/// The window also covers a call that a busy simulator gets round to late.
const SETTINGS: &str = "lag_window = \"1500ms\"\nrefresh = \"2s\"\nmax_attempts = 4";

/// What every caller shares. Each repeats a request under one key until it has a definite answer.
#[derive(Clone)]
struct Callers {
    gateway: watch::Receiver<Api>,
    ending: Arc<AtomicBool>,
    sim: Sim,
}

/// What is done to a group, which decides what may happen to its nodes.
#[derive(Clone, Copy, PartialEq)]
enum Workload {
    /// Increases and removals.
    Named,
    /// Also sizes that are set, with force.
    Forced,
    /// Also sizes that are set, and decreases. No capacity arrives, since a node that arrives
    /// during a decrease is a race that remains.
    Stalled,
}

#[derive(Default)]
struct Acknowledged {
    /// Operations that were answered as applied, or as applied in part.
    operations: Vec<Value>,
    named: HashSet<String>,
}

impl Callers {
    async fn insist(&self, key: &str, request: impl Fn(&Api) -> Request) -> Reply {
        let deadline = Instant::now() + Duration::from_secs(900);
        loop {
            let request = request(&self.gateway.borrow()).header("Idempotency-Key", key);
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
                assert!(passing.contains(&code) && Instant::now() < deadline, "{key}: {}", reply.text);
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Two of these work on each group, and may well name the same node.
    async fn scale(self, provider: Provider, id: String, workload: Workload, mut random: Rng) -> Acknowledged {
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

    async fn claim(self, reservation: String, mut random: Rng) -> u32 {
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

fn number_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.trim().parse().expect("a whole number"))
}

fn misbehave(sim: &Sim, random: &mut Rng) {
    sim.groups().configure(|cloud| cloud.repeated_removal = RepeatedRemoval::DecrementsAgain);
    sim.set_latency("*", Duration::from_millis(10));
    for action in Provider::ALL.into_iter().flat_map(|it| [it.resize_action(), it.remove_action()]) {
        // Long enough for kills to fall between a call and its reply.
        sim.set_latency(action, Duration::from_millis(100));
        for fault in [Fault::DropReply, Fault::DropRequest, Fault::ErrorAfterApply, Fault::Throttle] {
            sim.inject(Rule::new(action, fault).randomly(0.05, random.u64(..)));
        }
    }
    for fault in [Fault::Throttle, Fault::Unavailable, Fault::Truncated] {
        sim.inject(Rule::new("*", fault).randomly(0.01, random.u64(..)));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_is_lost_or_doubled_and_no_unnamed_node_removed() {
    let kills = number_from("FLEETGATE_SOAK_KILLS", 4);
    let seed = number_from("FLEETGATE_SOAK_SEED", 1);
    let mut setup = Setup::new().await;
    let mut random = Rng::with_seed(seed);
    let mut groups = Vec::new();
    for provider in Provider::ALL {
        let plans = [
            (Workload::Named, Duration::ZERO),
            (Workload::Named, READ_LAG),
            (Workload::Forced, READ_LAG),
            (Workload::Stalled, READ_LAG),
        ];
        let ids = plans.map(|(workload, read_lag)| {
            let launches = if workload == Workload::Stalled { Launches::Stall } else { Launches::Deliver };
            let spec =
                GroupSpec { read_lag, launches, terminate_delay: Duration::from_secs(1), ..GroupSpec::sized(12) };
            let id = setup.sim.groups().create(provider, spec);
            if workload == Workload::Stalled {
                setup.sim.groups().set_desired(&id, 24);
            }
            groups.push((provider, id.clone(), workload));
            id
        });
        setup = with_cloud(setup, provider, &ids, SETTINGS);
    }
    let reservation = setup.sim.ec2().add_reservation(ReservationSpec::sized(SLOTS, SLOTS));
    misbehave(&setup.sim, &mut random);

    // Until then reads show the groups as they were before they were set up.
    setup.clock.advance(READ_LAG);
    let mut gateway = setup.spawn().await;
    let (moved, address) = watch::channel(Api::clone(&gateway));
    let callers = Callers { gateway: address, ending: Arc::default(), sim: setup.sim.clone() };
    let mut scaling = Vec::new();
    for (provider, id, workload) in &groups {
        let mut scale = || tokio::spawn(callers.clone().scale(*provider, id.clone(), *workload, random.fork()));
        scaling.push([scale(), scale()]);
    }
    let claiming = tokio::spawn(callers.clone().claim(reservation.clone(), random.fork()));
    for _ in 0..kills {
        sleep(Duration::from_millis(random.u64(200..3000))).await;
        gateway.kill().await;
        gateway = setup.spawn().await;
        moved.send_replace(Api::clone(&gateway));
    }
    callers.ending.store(true, Ordering::Relaxed);
    setup.sim.heal();

    let mut writes = BTreeMap::<String, usize>::new();
    for ((provider, id, _), callers) in groups.iter().zip(scaling) {
        let acknowledged: Vec<_> = join_all(callers).await.into_iter().map(Result::unwrap).collect();
        verify(&Group::new(&gateway, &setup.sim, *provider, id), &setup.sim, &acknowledged).await;
        for operation in acknowledged.iter().flat_map(|caller| &caller.operations) {
            *writes.entry(operation["kind"].as_str().unwrap().to_owned()).or_default() += 1;
        }
    }
    assert_eq!(Vec::from_iter(writes.keys()), ["decrease-target", "increase", "remove-nodes", "set-target-size"]);
    assert_eq!(gateway.get("/v1/operations?state=unknown").await.ok()["items"], json!([]));
    let held = claiming.await.unwrap();
    assert_eq!(gateway.get(format!("reservations/{reservation}")).await.ok()["available"], SLOTS - held);
    gateway.kill().await;
    let integrity: String =
        sqlx::query_scalar("PRAGMA integrity_check").fetch_one(&mut database(&setup).await).await.unwrap();
    assert_eq!(integrity, "ok");
    println!("seed {seed}: {kills} kills, {held} slots claimed, acknowledged writes to groups: {writes:?}");
}

/// Matches what callers were told with what the cloud did, one for one.
async fn verify(group: &Group, sim: &Sim, acknowledged: &[Acknowledged]) {
    let operations: Vec<&Value> = acknowledged.iter().flat_map(|caller| &caller.operations).collect();
    let recorded = group.api.get(format!("/v1/operations?node_group={}&limit=10000", group.id)).await.ok();
    let recorded = recorded["items"].as_array().unwrap().iter().filter(|it| it["state"] != "rejected");
    let recorded: HashMap<_, _> = recorded.map(|operation| (&operation["id"], &operation["state"])).collect();
    assert_eq!(recorded, operations.iter().map(|it| (&it["id"], &it["state"])).collect(), "{}", group.id);

    let mut told_resizes = Vec::new();
    let mut told_nodes = Vec::new();
    let mut forced_out = 0;
    for operation in &operations {
        let [before, after] = ["previous_target_size", "target_size"].map(|it| operation[it].as_u64().unwrap() as u32);
        let summary = operation["summary"].as_str().unwrap();
        match operation["kind"].as_str().unwrap() {
            "increase" => assert_eq!(summary, format!("increase by {}", after - before)),
            "decrease-target" => assert_eq!(summary, format!("decrease the target by {}", before - after)),
            _ if summary.ends_with("forced") => forced_out += before.saturating_sub(after) as usize,
            _ => {}
        }
        if operation["kind"] != "remove-nodes" && before != after {
            told_resizes.push((before, after));
        }
        let nodes = operation["nodes"].as_array().unwrap().iter().zip(outcomes(operation));
        told_nodes
            .extend(nodes.filter(|(_, it)| *it == "removed").map(|(node, _)| node["id"].as_str().unwrap().to_owned()));
    }
    let applied = sim.groups().writes(&group.id);
    let resizes = applied.iter().filter(|write| write.node.is_none() && write.desired_before != write.desired_after);
    let mut resizes: Vec<_> = resizes.map(|write| (write.desired_before, write.desired_after)).collect();
    let mut nodes: Vec<String> = applied.iter().filter_map(|write| write.node.clone()).collect();
    for list in [&mut resizes, &mut told_resizes] {
        list.sort_unstable();
    }
    for list in [&mut nodes, &mut told_nodes] {
        list.sort_unstable();
    }
    assert_eq!((&resizes, &nodes), (&told_resizes, &told_nodes), "{}", group.id);
    assert!(nodes.windows(2).all(|pair| pair[0] != pair[1]), "a node lowered the size twice");
    assert_eq!(group.victims(), forced_out, "{}: only force lets the cloud choose nodes", group.id);
    for removal in sim.groups().removals(&group.id).iter().filter(|it| it.cause != RemovalCause::ScaleIn) {
        let was_named = acknowledged.iter().any(|caller| caller.named.contains(&removal.node));
        assert!(was_named && removal.cause == RemovalCause::Named, "{removal:?}");
    }
    eventually(async || group.size().await, |size| *size == group.desired()).await;
}
