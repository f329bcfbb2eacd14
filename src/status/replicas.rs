//! The replicas that share this gateway's database, as this one last saw them.

use std::sync::Arc;

use crate::meter::Counter;
use crate::store::{Replica, Roster};

#[derive(Clone)]
pub struct Replicas {
    pub own: Replica,
    pub roster: Roster,
    /// Why the database cannot be reached.
    pub database_error: Option<String>,
    pub is_active: bool,
    /// Whether it is active, or has a link to the one that is.
    pub is_connected: bool,
    pub is_ready: bool,
    /// Requests that another replica answered for this one.
    pub forwarded: Arc<Counter>,
}

impl Replicas {
    /// The oldest first.
    pub fn live(&self) -> impl Iterator<Item = &Replica> {
        self.roster.members.iter().filter(|member| member.is_live).map(|member| &member.replica)
    }

    /// The parts of its settings in which `other` differs from this one.
    pub fn differences<'a>(&'a self, other: &Replica) -> Vec<&'a str> {
        if other.id == self.own.id {
            return Vec::new();
        }
        // The digests of different releases cannot be compared.
        if other.version != self.own.version {
            return vec!["version"];
        }
        let differing = self.own.settings.iter().filter(|(part, digest)| other.settings.get(*part) != Some(digest));
        differing.map(|(part, _)| part.as_str()).collect()
    }
}
