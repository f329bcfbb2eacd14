//! Which clients cause the load.

use std::cmp::Reverse;

use serde::Serialize;
use utoipa::ToSchema;

use super::totals::ClientTotals;
use super::window::Window;
use crate::auth::{Auth, Caller};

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

/// A window, with what each client asked in it.
pub struct Activity {
    pub window: Window,
    pub clients: Vec<ClientLoad>,
}
