//! All four kinds of write, and claims, on every provider at once, while the clouds misbehave and
//! lag and the real binary is killed. The gateway is the only writer, so no outcome may stay
//! unknown.
//!
//! `FLEETGATE_SOAK_KILLS=1000` makes it long, and `FLEETGATE_SOAK_SEED` picks other choices.

mod callers;
mod replicas;
mod verify;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fastrand::Rng;
use fleetgate::sim::{Fault, GroupSpec, Launches, Provider, RepeatedRemoval, ReservationSpec, Rule, Sim};
use futures::future::join_all;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use self::callers::{Acknowledged, Callers, Workload};
use self::verify::verify;
use super::fixture::{Group, database, with_cloud};
use crate::harness::{Api, Setup};

const SLOTS: u32 = 1_000_000;
const READ_LAG: Duration = Duration::from_millis(300);
/// The window also covers a call that a busy simulator gets round to late.
const SETTINGS: &str = "lag_window = \"1500ms\"\nrefresh = \"2s\"\nmax_attempts = 4";

struct Soak {
    sim: Sim,
    seed: u64,
    random: Rng,
    groups: Vec<(Provider, String, Workload)>,
    reservation: String,
}

/// The callers, running.
struct Work {
    callers: Callers,
    gateways: watch::Sender<Vec<Api>>,
    scaling: Vec<[JoinHandle<Acknowledged>; 2]>,
    claiming: JoinHandle<u32>,
}

impl Soak {
    /// `lines` are added to each cloud's settings.
    async fn prepare(lines: &str) -> (Setup, Self) {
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
            setup = with_cloud(setup, provider, &ids, &format!("{SETTINGS}\n{lines}"));
        }
        let reservation = setup.sim.ec2().add_reservation(ReservationSpec::sized(SLOTS, SLOTS));
        misbehave(&setup.sim, &mut random);

        // Until then reads show the groups as they were before they were set up.
        setup.clock.advance(READ_LAG);
        let sim = setup.sim.clone();
        (setup, Self { sim, seed, random, groups, reservation })
    }

    fn begin(&mut self, gateways: Vec<Api>, passing: &'static [&'static str]) -> Work {
        let gateways = watch::Sender::new(gateways);
        let callers =
            Callers { gateways: gateways.subscribe(), passing, ending: Arc::default(), sim: self.sim.clone() };
        let mut scaling = Vec::new();
        for (provider, id, workload) in &self.groups {
            let mut scale =
                || tokio::spawn(callers.clone().scale(*provider, id.clone(), *workload, self.random.fork()));
            scaling.push([scale(), scale()]);
        }
        let claiming = tokio::spawn(callers.clone().claim(self.reservation.clone(), self.random.fork()));
        Work { callers, gateways, scaling, claiming }
    }

    async fn let_it_run(&mut self) {
        sleep(Duration::from_millis(self.random.u64(200..3000))).await;
    }

    /// Checks everything, and says how much there was.
    async fn finish(self, work: Work, gateway: &Api) -> String {
        work.callers.ending.store(true, Ordering::Relaxed);
        self.sim.heal();
        let mut writes = BTreeMap::<String, usize>::new();
        for ((provider, id, _), callers) in self.groups.iter().zip(work.scaling) {
            let acknowledged: Vec<_> = join_all(callers).await.into_iter().map(Result::unwrap).collect();
            verify(&Group::new(gateway, &self.sim, *provider, id), &self.sim, &acknowledged).await;
            for operation in acknowledged.iter().flat_map(|caller| &caller.operations) {
                *writes.entry(operation["kind"].as_str().unwrap().to_owned()).or_default() += 1;
            }
        }
        assert_eq!(Vec::from_iter(writes.keys()), ["decrease-target", "increase", "remove-nodes", "set-target-size"]);
        assert_eq!(gateway.get("/v1/operations?state=unknown").await.ok()["items"], json!([]));
        let held = work.claiming.await.unwrap();
        assert_eq!(gateway.get(format!("reservations/{}", self.reservation)).await.ok()["available"], SLOTS - held);
        format!("seed {}, {held} slots claimed, acknowledged writes to groups: {writes:?}", self.seed)
    }
}

impl Work {
    fn move_to(&self, gateways: Vec<Api>) {
        self.gateways.send_replace(gateways);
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
    let (setup, mut soak) = Soak::prepare("").await;
    let mut gateway = setup.spawn().await;
    let work = soak.begin(vec![Api::clone(&gateway)], &[]);
    for _ in 0..kills {
        soak.let_it_run().await;
        gateway.kill().await;
        gateway = setup.spawn().await;
        work.move_to(vec![Api::clone(&gateway)]);
    }
    let done = soak.finish(work, &gateway).await;
    gateway.kill().await;
    let integrity: String =
        sqlx::query_scalar("PRAGMA integrity_check").fetch_one(&mut database(&setup).await).await.unwrap();
    assert_eq!(integrity, "ok");
    println!("{kills} kills, {done}");
}
