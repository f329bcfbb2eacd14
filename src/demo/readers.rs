//! Sample readers: agents that each ask about one instance, and discovery tools that list many.

use std::time::Duration;

use futures::future::join_all;

use super::client::{Client, rounds};

/// The instances that have an agent. A larger fleet would be asked about too thinly to show hits.
const AGENTS: usize = 600;
const ROUNDS_BETWEEN_RESTARTS: usize = 60;

const LISTINGS: [&str; 4] = [
    "filter=instance-state-name=running&filter=tag:team=web",
    "filter=tag:team=data&filter=tag:env=prod",
    "filter=instance-type=g4dn.*&filter=availability-zone=us-east-1a",
    "filter=instance-lifecycle=spot&filter=architecture=arm64",
];
/// EC2 has no such filter, and says so.
const MISSPELT_LISTING: &str = "filter=instance-state=running";
const ROUNDS_BETWEEN_MISTAKES: usize = 20;

/// About 100 lookups a second, rising and falling. Now and then many agents restart, and all of
/// them bypass the cache.
pub async fn look_up_instances(client: Client, mut ids: Vec<String>) {
    ids.truncate(AGENTS);
    let paths: Vec<_> = ids.iter().map(|id| format!("aws/instances/{id}")).collect();
    let mut rng = fastrand::Rng::new();
    let mut timer = rounds(Duration::from_millis(250));
    for round in 0.. {
        timer.tick().await;
        if round % ROUNDS_BETWEEN_RESTARTS == 0 {
            let restarted = rng.usize(40..150);
            join_all(rng.choose_multiple(&paths, restarted).into_iter().map(|path| client.get_uncached(path))).await;
        }
        let count = (30.0 + 12.0 * (round as f64 / 40.0).sin()) as usize + rng.usize(..6);
        // Squaring favours the first instances, as real traffic has favourites.
        let picks = (0..count).map(|_| &paths[(rng.f64().powi(2) * paths.len() as f64) as usize]);
        join_all(picks.map(|path| client.get(path))).await;
    }
}

/// One listing always bypasses the cache, and one is a mistake, so that there is something to find out.
pub async fn list_instances(client: Client) {
    let mut timer = rounds(Duration::from_secs(1));
    for (round, listing) in LISTINGS.iter().cycle().enumerate() {
        timer.tick().await;
        if round % ROUNDS_BETWEEN_MISTAKES == 0 {
            client.get(&format!("aws/instances?{MISSPELT_LISTING}")).await;
        }
        let path = format!("aws/instances?{listing}&limit=50");
        if *listing == LISTINGS[2] {
            client.get_uncached(&path).await
        } else {
            client.get(&path).await
        };
    }
}
