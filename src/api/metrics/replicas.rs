//! The metrics of a gateway on PostgreSQL.

use super::Families;
use crate::status::Replicas;

impl Families {
    pub(super) fn replicas(&mut self, replicas: &Replicas) {
        let differing = replicas.live().filter(|other| !replicas.differences(other).is_empty());
        for (name, help, level) in [
            ("replica_active", "1 if this replica is the active one.", f64::from(replicas.is_active)),
            (
                "replica_connected",
                "1 if it is active, or has a link to the one that is.",
                f64::from(replicas.is_connected),
            ),
            ("replicas", "Live replicas, when this one last reached the database.", replicas.live().count() as f64),
            (
                "replicas_differing",
                "Replicas whose settings or version differ from this one's.",
                differing.count() as f64,
            ),
            ("database_up", "1 if this replica reaches the database.", f64::from(replicas.database_error.is_none())),
            ("lease_epoch", "Rises each time a replica takes the lease.", replicas.roster.epoch as f64),
        ] {
            self.gauge(name, help, &[], level);
        }
        self.counter(
            "forwarded_requests",
            "Requests that another replica answered for this one.",
            &[],
            replicas.forwarded.get(),
        );
    }
}
