//! Which replicas there are, and which one is active. All times here are the database's own.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio::net::{UdpSocket, lookup_host};
use tokio::time::Instant;

use super::Postgres;
use super::fence::Fence;
use crate::config::{ReplicaSettings, Role};
use crate::flow::Term;
use crate::store::postgres_pool::within;
use crate::store::sql::{Connection, query};
use crate::store::{StoreError, to_json};

/// More are left out, the longest silent first.
const MAX_REPLICAS: u32 = 256;
/// `$1` is the length of the lease.
const EXPIRY: &str = "now() + $1 * interval '1 millisecond'";

/// What a replica tells the others about itself. Replicas of other releases read it too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// Its public key in hex, which is new at each start.
    pub id: String,
    pub host: Option<String>,
    pub address: SocketAddr,
    pub version: String,
    pub started_at: DateTime<Utc>,
    /// The role that it gives to everyone, if any.
    pub open_role: Option<Role>,
    /// A digest of each part of its settings.
    pub settings: BTreeMap<String, String>,
}

impl Replica {
    pub fn name(&self) -> String {
        self.host.as_ref().map_or_else(|| self.address.to_string(), |host| format!("{host} ({})", self.address))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub epoch: i64,
    /// The id of whoever took the lease last, unless it has released it.
    pub holder: Option<String>,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub replica: Replica,
    /// Whether it has reached the database within its lease.
    pub is_live: bool,
}

pub struct Lease {
    postgres: Arc<Postgres>,
    pub settings: ReplicaSettings,
}

impl Lease {
    pub(in crate::store) fn new(postgres: Arc<Postgres>, settings: ReplicaSettings) -> Self {
        Self { postgres, settings }
    }

    /// The term that this replica has taken, until it ends.
    pub fn term(&self) -> Option<Arc<Term>> {
        self.postgres.term().filter(|term| !term.has_ended())
    }

    /// Says that `own` is alive, and renews its term or finds it lost. Without a term, and if
    /// `may_take`, it takes a lease that is free.
    pub async fn heartbeat(&self, own: &Replica, may_take: bool) -> Result<Roster, StoreError> {
        let beat = async {
            let mut connection = self.connection().await?;
            match self.term() {
                Some(term) => self.renew(&mut connection, own, &term).await?,
                None if may_take => self.take(&mut connection, own).await?,
                None => {}
            }
            self.announce(&mut connection, own).await?;
            roster(&mut connection).await
        };
        let roster = self.in_time(beat).await;
        self.postgres.is_reachable.store(roster.is_ok(), Ordering::Relaxed);
        roster
    }

    /// Finds out what became of a commit in doubt, if there is one. It may end the term.
    pub async fn settle_commit(&self) {
        if self.postgres.fence().is_some_and(|fence| fence.is_in_doubt()) {
            let _ = self.postgres.begin().await;
        }
    }

    /// Ends the term, and lets another replica take the lease at once.
    pub async fn release(&self, own: &Replica) -> Result<(), StoreError> {
        self.term().inspect(|term| term.end());
        let release =
            query("UPDATE leases SET holder = NULL, expires_at = '-infinity' WHERE holder = $1").bind(&own.id);
        self.in_time(async { release.execute(&mut self.connection().await?).await.map(drop) }).await
    }

    /// Takes `own` off the roster.
    pub async fn leave(&self, own: &Replica) -> Result<(), StoreError> {
        let leave = query("DELETE FROM replicas WHERE id = $1").bind(&own.id);
        self.in_time(async { leave.execute(&mut self.connection().await?).await.map(drop) }).await
    }

    /// The address from which this machine reaches the database. None over a Unix socket.
    pub async fn own_address(&self) -> Option<IpAddr> {
        let options = self.postgres.server.options().ok().filter(|options| options.get_socket().is_none())?;
        let host = options.get_host().trim_matches(['[', ']']);
        for server in lookup_host((host, options.get_port())).await.ok()? {
            let any = if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
            // Connecting a UDP socket chooses the route, and sends nothing.
            if let Ok(socket) = UdpSocket::bind(any).await
                && socket.connect(server).await.is_ok()
            {
                return socket.local_addr().ok().map(|local| local.ip());
            }
        }
        None
    }

    async fn renew(&self, connection: &mut Connection, own: &Replica, term: &Term) -> Result<(), StoreError> {
        let valid_until = Instant::now() + self.settings.validity();
        let renew = query(format!("UPDATE leases SET expires_at = {EXPIRY} WHERE holder = $2 AND epoch = $3"));
        match renew.bind(self.milliseconds()).bind(&own.id).bind(term.epoch).execute(connection).await? {
            0 => term.end(),
            _ => term.extend(valid_until),
        }
        Ok(())
    }

    /// It waits for the last transaction of the term before. A replica may follow itself without a
    /// wait, as when the reply to an earlier try was lost.
    async fn take(&self, connection: &mut Connection, own: &Replica) -> Result<(), StoreError> {
        let valid_until = Instant::now() + self.settings.validity();
        let take = query(format!(
            "WITH taken AS (UPDATE leases SET epoch = epoch + 1, holder = $2, expires_at = {EXPIRY} \
             WHERE scope = 'gateway' AND (expires_at <= now() OR holder = $2) RETURNING *) \
             UPDATE fences SET epoch = taken.epoch FROM taken WHERE fences.scope = taken.scope \
             RETURNING fences.epoch, commits"
        ));
        if let Some((epoch, commits)) = take.bind(self.milliseconds()).bind(&own.id).row(connection).await? {
            self.postgres.fence.store(Some(Fence::new(Term::new(epoch, valid_until), commits)));
        }
        Ok(())
    }

    /// Also drops those that have long been silent. Until then they are still trusted, so that one
    /// that has lost only the database can go on passing requests.
    async fn announce(&self, connection: &mut Connection, own: &Replica) -> Result<(), StoreError> {
        let announce = query(format!(
            "WITH dropped AS (DELETE FROM replicas WHERE id IN (SELECT id FROM replicas WHERE id <> $2 \
             AND expires_at < now() - interval '1 hour' AND id NOT IN (SELECT coalesce(holder, '') FROM leases) \
             FOR UPDATE SKIP LOCKED)) \
             INSERT INTO replicas (id, replica, expires_at) VALUES ($2, $3, {EXPIRY}) \
             ON CONFLICT (id) DO UPDATE SET replica = excluded.replica, expires_at = excluded.expires_at"
        ));
        announce.bind(self.milliseconds()).bind(&own.id).bind(to_json(own)?).execute(connection).await.map(drop)
    }

    async fn connection(&self) -> Result<Connection, StoreError> {
        Ok(Connection::Postgres(self.postgres.heartbeats.acquire().await?))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        within(self.settings.heartbeat_timeout(), async { Ok(work.await) }).await?
    }

    fn milliseconds(&self) -> i64 {
        self.settings.lease.as_millis() as i64
    }
}

/// A row that cannot be read is left out, like a replica that has gone.
async fn roster(connection: &mut Connection) -> Result<Roster, StoreError> {
    let all = "SELECT epoch, holder, replica, replicas.expires_at > now() FROM leases, replicas \
         WHERE scope = 'gateway' ORDER BY replicas.expires_at DESC LIMIT $1";
    let rows: Vec<(i64, Option<String>, String, bool)> = query(all).bind(MAX_REPLICAS).rows(connection).await?;
    let mut roster = Roster::default();
    for (epoch, holder, json, is_live) in rows {
        roster.epoch = epoch;
        roster.holder = holder;
        roster.members.extend(serde_json::from_str(&json).ok().map(|replica| Member { replica, is_live }));
    }
    roster.members.sort_by_key(|member| member.replica.started_at);
    Ok(roster)
}
