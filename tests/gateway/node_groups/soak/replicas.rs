//! The soak on three replicas, whose active one is replaced in every way in turn.
//!
//! `FLEETGATE_SOAK_TAKEOVERS=200` makes it long.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use super::{Soak, number_from};
use crate::harness::{Api, Replica, SHORT_LEASE, eventually};

/// After a takeover, a call that was never sent keeps its group in doubt for twice this.
const SETTINGS: &str = "timeout = \"3s\"";

#[derive(Clone, Copy, Debug)]
enum Disruption {
    Kill,
    Pause,
    Terminate,
    Cut,
}

const DISRUPTIONS: [Disruption; 4] = [Disruption::Kill, Disruption::Pause, Disruption::Terminate, Disruption::Cut];

/// The place of the active one.
async fn until_one_is_active(replicas: &[Replica]) -> usize {
    let look = async || join_all(replicas.iter().map(|replica| replica.metric("replica_active"))).await;
    let active = eventually(look, |active| active.iter().sum::<f64>() == 1.0).await;
    active.iter().position(|is_active| *is_active == 1.0).unwrap()
}

fn addresses(replicas: &[Replica]) -> Vec<Api> {
    replicas.iter().map(|replica| Api::clone(replica)).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_is_lost_or_doubled_through_takeovers_and_restarts_of_the_database() {
    let takeovers = number_from("FLEETGATE_SOAK_TAKEOVERS", 4) as usize;
    let (setup, mut soak) = Soak::prepare(SETTINGS).await;
    let mut setup = setup.setting(SHORT_LEASE).on_postgres().await;
    let mut replicas = vec![setup.replica().await, setup.replica().await, setup.replica().await];
    let work = soak.begin(addresses(&replicas), &["storage-unavailable"]);

    let mut restarts = 0;
    for (number, disruption) in DISRUPTIONS.into_iter().cycle().take(takeovers).enumerate() {
        soak.let_it_run().await;
        // Not every fourth, so that it comes before each kind in turn.
        if number % 5 == 2 {
            let database = setup.postgres.as_mut().unwrap();
            database.crash();
            sleep(Duration::from_millis(soak.random.u64(0..4000))).await;
            database.resume().await;
            restarts += 1;
            soak.let_it_run().await;
        }
        let active = replicas.remove(until_one_is_active(&replicas).await);
        match disruption {
            Disruption::Kill => active.signal("KILL").await,
            Disruption::Pause => active.signal("STOP").await,
            Disruption::Terminate => active.terminate().await,
            Disruption::Cut => active.wire.cut(),
        }
        until_one_is_active(&replicas).await;
        if let Disruption::Kill | Disruption::Terminate = disruption {
            assert!(!active.log().contains("panicked"), "{}", active.log());
            assert_eq!(active.process.exit().await.success(), matches!(disruption, Disruption::Terminate));
            replicas.push(setup.replica().await);
        } else {
            // It returns while its successor writes.
            soak.let_it_run().await;
            active.wire.mend();
            active.signal("CONT").await;
            replicas.push(active);
        }
        work.move_to(addresses(&replicas));
    }
    let done = soak.finish(work, &replicas[0]).await;
    let epoch = replicas[0].metric("lease_epoch").await;
    assert!(epoch > takeovers as f64);
    println!("{takeovers} takeovers, {restarts} restarts of the database, epoch {epoch}, {done}");
}
