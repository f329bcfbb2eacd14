//! Which clients cause the load.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::totals::{ClientTotals, Totals};
use super::window::Window;
use crate::auth::{Auth, Caller};
use crate::cloud::Outcome;
use crate::cloud::aws::ec2::DESCRIBE_INSTANCES;
use crate::flow::fair_queue::Lane;

/// What one client asked of the clouds in the reader's scope.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ClientStats)]
pub struct ClientLoad {
    #[schema(example = "autoscaler")]
    pub name: String,
    pub requests: u64,
    /// Instance ids that missed the cache and went into batches, whose calls all clients share.
    pub batched_ids: u64,
    /// Cloud calls made for this client's reads alone, such as the pages of a listing.
    pub own_calls: u64,
    /// Requests refused for being past its `rate`. Null if it can reach clouds that the reader cannot.
    #[schema(required)]
    pub rate_limited: Option<u64>,
}

/// The clients that can reach any of `clouds`, which are those of `window`. The busiest come first.
pub fn busiest(auth: &Auth, clouds: &[&str], window: &Window, reader: &Caller) -> Vec<ClientLoad> {
    let mut clients = Vec::new();
    for caller in auth.callers().iter() {
        if !clouds.iter().any(|cloud| caller.may_see(cloud)) {
            continue;
        }
        let index = caller.lane.index();
        let increase =
            |counter: fn(&ClientTotals) -> u64| window.increase(|totals| totals.clients.get(index).map_or(0, counter));
        clients.push(ClientLoad {
            name: caller.name.clone(),
            requests: increase(|client| client.requests),
            batched_ids: increase(|client| client.batched_ids),
            own_calls: increase(|client| client.own_calls),
            rate_limited: reader.covers(caller).then(|| window.rate_limited(caller.lane)),
        });
    }
    clients.sort_by_key(|client| Reverse(client.requests + client.rate_limited.unwrap_or(0)));
    clients
}

/// The client, if any, for which more than half of the calls of the actions that were throttled in `window` were made.
pub fn behind_throttling(auth: &Auth, window: &Window) -> Option<String> {
    let kinds = window.latest().flat_map(|totals| totals.calls.keys()).filter(|(_, end)| *end == Outcome::Throttled);
    let is_recent = |kind: &&_| window.increase(|totals| totals.calls.get(*kind).copied().unwrap_or(0)) > 0;
    let throttled = BTreeSet::from_iter(kinds.filter(is_recent).map(|(action, _)| action));
    let all_calls = window.increase(|totals| {
        totals.calls.iter().filter(|((action, _), _)| throttled.contains(action)).map(|(_, calls)| calls).sum()
    });
    let calls = |lane: Lane, action: &_| {
        window.increase(|totals| totals.calls_by_lane.get(&(lane, Clone::clone(action))).copied().unwrap_or(0))
    };
    // Those for batches of instance ids are in the shared lane, and are divided as the batches were.
    let batch_calls = throttled.get(&DESCRIBE_INSTANCES.name).map_or(0, |action| calls(Lane::SHARED, action));
    let all_batches = window.increase(|totals| batches_for(totals, None)).max(1);
    let is_behind_most = |caller: &Caller| {
        let own: u64 = throttled.iter().map(|action| calls(caller.lane, action)).sum();
        let batches = window.increase(|totals| batches_for(totals, Some(caller.lane)));
        2.0 * (own as f64 + batch_calls as f64 * batches as f64 / all_batches as f64) > all_calls as f64
    };
    auth.callers().iter().find(|caller| is_behind_most(caller)).map(|caller| caller.name.clone())
}

fn batches_for(totals: &Totals, of: Option<Lane>) -> u64 {
    let sent_for = totals.batches.iter().flat_map(|batches| &batches.sent_for);
    sent_for.filter(|(lane, _)| of.is_none_or(|of| of == **lane)).map(|(_, batches)| batches).sum()
}

/// A window, with what each client asked in it.
pub struct Activity {
    pub window: Window,
    pub clients: Vec<ClientLoad>,
}
