//! The replicas, and which of them is active.

use chrono::{DateTime, Utc};

use crate::api::dashboard::view::{Cell, Row, Table, Tone};
use crate::status::Replicas;
use crate::store::Replica;

pub fn table(replicas: &Replicas, now: DateTime<Utc>) -> Table {
    let row = |replica: &Replica| {
        let is_active = replicas.roster.holder.as_ref() == Some(&replica.id);
        let differences = replicas.differences(replica);
        let cells = [
            Cell::text(replica.name()),
            if is_active { Cell::badge("active", Tone::Good) } else { Cell::text("standby") },
            Cell::text(&replica.version),
            Cell::time(Some(replica.started_at), now),
            match &differences[..] {
                _ if is_active => Cell::text("in force"),
                [] => Cell::text("the same"),
                _ => Cell::badge("differ", Tone::Warn).note(differences.join(", ")),
            },
        ];
        Row::new(replica.address.to_string(), cells)
    };
    let columns = &["Replica", "Role", "Version", "Started", "Settings"];
    Table::new(columns, replicas.live().map(row), "The database has not answered yet.")
}
