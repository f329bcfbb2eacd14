//! The snapshots behind cursors, bounded in number, size and time.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cache::{Provenance, Source};
use crate::fingerprint::Fingerprint;
use crate::service::{Code, Error};

const CURSOR_LIFETIME: Duration = Duration::from_secs(300);
const MAX_SNAPSHOTS: usize = 1024;
const MAX_SNAPSHOT_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Pinned<T> {
    pub snapshot: T,
    pub at: Instant,
}

/// The snapshots that cursors point into. When there are too many, the one longest unused goes first.
pub struct Cursors<T>(Mutex<HashMap<Fingerprint, Entry<T>>>);

struct Entry<T> {
    pinned: Pinned<T>,
    scope: Fingerprint,
    weight: usize,
}

impl<T> Default for Cursors<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cursors<T> {
    /// Returns a cursor for `offset` that works only within `scope`. Equal snapshots share one entry.
    pub fn pin(
        &self,
        scope: &str,
        content: Fingerprint,
        snapshot: &T,
        weight: usize,
        offset: usize,
        now: Instant,
    ) -> String {
        let id = Fingerprint::of_parts([scope.as_bytes(), content.as_ref()]);
        let mut entries = self.0.lock();
        entries.retain(|other, entry| *other != id && now - entry.pinned.at < CURSOR_LIFETIME);
        while entries.len() >= MAX_SNAPSHOTS
            || entries.values().map(|entry| entry.weight).sum::<usize>() + weight > MAX_SNAPSHOT_BYTES
        {
            let Some(oldest) = entries.iter().min_by_key(|(_, entry)| entry.pinned.at).map(|(id, _)| *id) else {
                break;
            };
            entries.remove(&oldest);
        }
        entries.insert(
            id,
            Entry {
                pinned: Pinned { snapshot: snapshot.clone(), at: now },
                scope: Fingerprint::of(scope.as_bytes()),
                weight,
            },
        );
        format!("v1.{}.{offset}", hex::encode(id))
    }

    pub fn resume(&self, scope: &str, cursor: &str, now: Instant) -> Result<(Pinned<T>, usize), Error> {
        let parsed = cursor
            .trim()
            .strip_prefix("v1.")
            .and_then(|rest| rest.split_once('.'))
            .and_then(|(id, offset)| Some((Fingerprint(hex::FromHex::from_hex(id).ok()?), offset.parse().ok()?)));
        let (id, offset) =
            parsed.ok_or_else(|| Error::invalid("this is not a cursor; pass one back as it was given"))?;
        let entries = self.0.lock();
        let entry = entries.get(&id).filter(|entry| {
            entry.scope == Fingerprint::of(scope.as_bytes()) && now - entry.pinned.at < CURSOR_LIFETIME
        });
        let expired = || {
            Error::new(
                Code::CursorExpired,
                "this cursor has expired, or the filters are not its first page's; start again without it",
            )
        };
        Ok((entry.ok_or_else(expired)?.pinned.clone(), offset))
    }
}

/// The provenance of a later page of a snapshot.
pub fn aged(provenance: Provenance, by: Duration) -> Provenance {
    let age = provenance.age + by;
    let stale = provenance.source == Source::Stale || age > provenance.lifetime;
    Provenance { source: if stale { Source::Stale } else { Source::Hit }, age, ..provenance }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_snapshot_longest_unused_makes_room() {
        let (cursors, start) = (Cursors::default(), Instant::now());
        let at = |second: u8| start + Duration::from_secs(second.into());
        let pin =
            |name: u8, second| cursors.pin("", Fingerprint::of(&[name]), &name, MAX_SNAPSHOT_BYTES / 2, 1, at(second));
        let pinned = [pin(1, 0), pin(2, 1), pin(1, 2), pin(3, 3)];
        let held = pinned.map(|cursor| cursors.resume("", &cursor, at(4)).ok().map(|(pinned, _)| pinned.snapshot));
        assert_eq!(held, [Some(1), None, Some(1), Some(3)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cursor_works_only_whole_and_in_its_scope(scope in ".{0,9}", offset: usize, at in 0..35usize, noise in "[g-uw-z é]") {
            let (cursors, now) = (Cursors::default(), Instant::now());
            let mut cursor = cursors.pin(&scope, Fingerprint::of(b""), &(), 1, offset, now);
            prop_assert_eq!(cursors.resume(&scope, &cursor, now).unwrap().1, offset);
            prop_assert!(cursors.resume(&(scope.clone() + "x"), &cursor, now).is_err());
            cursor.replace_range(at..=at, &noise);
            prop_assert!(cursors.resume(&scope, &cursor, now).is_err());
        }
    }
}
