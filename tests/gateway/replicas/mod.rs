//! Several gateways on one PostgreSQL.
//!
//! The proxy and the autoscalers' door test their own way through a standby, and the soak is with the node groups.

mod outages;
mod settings;
mod standing_by;
mod takeovers;

use fleetgate::sim::{GroupSpec, Provider, ReservationSpec};
use serde_json::json;

use crate::harness::{Api, Request, Setup, token_of};
use crate::node_groups::fixture::{self, Group};

/// One group of five nodes, and one reservation with ten free slots.
struct Estate {
    setup: Setup,
    group: String,
    reservation: String,
}

impl Estate {
    /// `line` goes above the tables of the settings.
    async fn new(line: &str) -> Self {
        let (setup, [group]) = fixture::prepare(Provider::Aws, [GroupSpec::sized(5)], "").await;
        let reservation = setup.sim.ec2().add_reservation(ReservationSpec::sized(10, 10));
        Self { setup: setup.setting(line).on_postgres().await, group, reservation }
    }

    fn group_at(&self, api: &Api) -> Group {
        Group::new(api, &self.setup.sim, Provider::Aws, &self.group)
    }

    fn claim_at(&self, api: &Api, key: &str) -> Request {
        let body = json!({"count": 1, "ttl_seconds": 3600});
        keyed(api.post(format!("reservations/{}/claims", self.reservation), body), key)
    }

    async fn free_slots_at(&self, api: &Api) -> u64 {
        api.get(format!("reservations/{}", self.reservation)).await.ok()["available"].as_u64().unwrap()
    }
}

fn keyed(request: Request, key: &str) -> Request {
    request.header("Idempotency-Key", key)
}

async fn sign_in(api: &Api, client: &str) -> String {
    let reply = api.request("POST", "/sign-in").body(format!("token={}", token_of(client))).await;
    reply.header("set-cookie").split(';').next().unwrap().to_owned()
}
