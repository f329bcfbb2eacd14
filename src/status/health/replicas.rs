//! What needs a look among the replicas.

use super::Concern;
use crate::status::Replicas;

pub fn database(replicas: &Replicas) -> Option<Concern> {
    let cause = replicas.database_error.as_ref()?;
    let text = format!("the database cannot be reached, so writes are refused ({cause})");
    Some(Concern::of_gateway(text))
}

pub fn differences(replicas: &Replicas) -> impl Iterator<Item = Concern> {
    replicas.live().filter_map(|other| {
        let parts = replicas.differences(other);
        let text = || format!("the replica {} differs from the active one in `{}`", other.name(), parts.join("`, `"));
        (!parts.is_empty()).then(|| Concern::of_gateway(text()))
    })
}
