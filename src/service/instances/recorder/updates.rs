//! Turns records that differ into what the settings keep of them.

use chrono::TimeDelta;

use super::inbox::Sighting;
use super::known::Update;
use crate::clock::Clock;
use crate::config::CloudSettings;
use crate::model::instance::change::{Change, ChangeKind, ChangedFields};
use crate::store::InventoryWrite;

pub fn write_of(updates: impl IntoIterator<Item = Update>, settings: &CloudSettings, clock: &Clock) -> InventoryWrite {
    let mut write = InventoryWrite::default();
    for Update { old, new } in updates {
        let old = old.filter(|_| settings.records_history());
        write.changes.extend(old.and_then(|old| change_between(&old, &new, &settings.name, clock)));
        if settings.stores_inventory() {
            write.records.insert(new.id, new.record);
        }
    }
    write
}

fn change_between(old: &Sighting, new: &Sighting, cloud: &str, clock: &Clock) -> Option<Change> {
    let [old_details, new_details] = [old, new].map(|seen| seen.record.as_ref().map(|record| record.details()));
    Some(Change {
        cloud: cloud.to_owned(),
        instance: new.id.to_string(),
        kind: ChangeKind::of(old.record.is_some(), new.record.is_some()),
        after: clock.time_of(old.read.began),
        // Times are rounded down when they are stored.
        before: clock.time_of(new.read.ended) + TimeDelta::milliseconds(1),
        fields: ChangedFields::between(old_details.as_ref(), new_details.as_ref())?,
    })
}
