//! The snapshots behind cursors, bounded in number, size and time. No client's snapshots can crowd
//! out another's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, Moment};
use crate::error::{Code, Error};
use crate::fingerprint::Fingerprint;
use crate::flow::fair_queue::Lane;

const CURSOR_LIFETIME: Duration = Duration::from_secs(300);
const MAX_SNAPSHOTS_PER_CLIENT: usize = 1024;
/// Of all clients together. Past it, the client that holds the most loses its oldest snapshots, but
/// never its last.
const MAX_SNAPSHOT_BYTES: usize = 256 << 20;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub trait Weighed: Clone + Send + 'static {
    /// The bytes that only it keeps alive. They grow as the caches replace the records that it
    /// shared with them.
    fn weight(&self) -> usize;
}

/// Who may use a cursor, and for which request.
pub struct CursorScope {
    client: Lane,
    request: Fingerprint,
}

impl CursorScope {
    pub fn new(client: Lane, request: &str) -> Self {
        Self { client, request: Fingerprint::of(request.as_bytes()) }
    }
}

#[derive(Clone)]
pub struct Pinned<T> {
    pub snapshot: T,
    /// When a cursor into it was last given out.
    pub at: Moment,
}

/// The snapshots that cursors point into.
pub struct Cursors<T>(Arc<Mutex<Snapshots<T>>>);

struct Snapshots<T> {
    by_client: HashMap<Lane, HashMap<Fingerprint, Entry<T>>>,
    has_sweeper: bool,
}

struct Entry<T> {
    pinned: Pinned<T>,
    request: Fingerprint,
    weight: usize,
}

impl<T> Default for Cursors<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Snapshots { by_client: HashMap::new(), has_sweeper: false })))
    }
}

impl<T: Weighed> Cursors<T> {
    /// Returns a cursor for `offset` that works only within `scope`. Equal snapshots share one entry.
    pub fn pin(&self, scope: &CursorScope, content: Fingerprint, snapshot: &T, offset: usize, clock: &Clock) -> String {
        let id = Fingerprint::of_parts([scope.request, content]);
        let pinned = Pinned { snapshot: snapshot.clone(), at: clock.moment() };
        // Weighing takes long, so it is done once for each snapshot, and outside the lock.
        let known_weight = self.0.lock().entry(scope.client, id).map(|entry| entry.weight);
        let weight = known_weight.unwrap_or_else(|| snapshot.weight());

        let mut snapshots = self.0.lock();
        let own = snapshots.by_client.entry(scope.client).or_default();
        let is_new = own.insert(id, Entry { pinned, request: scope.request, weight }).is_none();
        if is_new {
            if own.len() > MAX_SNAPSHOTS_PER_CLIENT {
                evict_least_recently_used(own);
            }
            snapshots.keep_within_bytes();
        }
        if !snapshots.has_sweeper {
            snapshots.has_sweeper = true;
            tokio::spawn(Self(self.0.clone()).sweep_until_empty(clock.clone()));
        }
        format!("v1.{}.{offset}", hex::encode(id))
    }

    pub fn resume(&self, scope: &CursorScope, cursor: &str, now: Moment) -> Result<(Pinned<T>, usize), Error> {
        let (id, offset) = parse_cursor(cursor).ok_or_else(not_a_cursor)?;
        if let Some(entry) = self.0.lock().entry(scope.client, id)
            && entry.request == scope.request
            && entry.is_alive(now)
        {
            return Ok((entry.pinned.clone(), offset));
        }
        let detail = "this cursor has expired, or the filters are not its first page's; start again without it";
        Err(Error::new(Code::CursorExpired, detail))
    }

    async fn sweep_until_empty(self, clock: Clock) {
        loop {
            clock.sleep(SWEEP_INTERVAL).await;
            let cursors = Self(self.0.clone());
            let now = clock.moment();
            let _ = tokio::task::spawn_blocking(move || cursors.sweep(now)).await;
            let mut snapshots = self.0.lock();
            snapshots.by_client.retain(|_, own| !own.is_empty());
            if snapshots.by_client.is_empty() {
                snapshots.has_sweeper = false;
                return;
            }
        }
    }

    /// Frees the expired snapshots and weighs the others again. Both take long, so neither happens
    /// under the lock.
    fn sweep(&self, now: Moment) {
        let mut expired = Vec::new();
        let mut alive = Vec::new();
        for (client, own) in &mut self.0.lock().by_client {
            expired.extend(own.extract_if(|_, entry| !entry.is_alive(now)));
            alive.extend(own.iter().map(|(id, entry)| (*client, *id, entry.pinned.snapshot.clone())));
        }
        for (client, id, snapshot) in &alive {
            let weight = snapshot.weight();
            if let Some(entry) = self.0.lock().entry(*client, *id) {
                entry.weight = weight;
            }
        }
        self.0.lock().keep_within_bytes();
    }
}

/// The snapshot's id and the offset.
fn parse_cursor(cursor: &str) -> Option<(Fingerprint, usize)> {
    let (id, offset) = cursor.trim().strip_prefix("v1.")?.split_once('.')?;
    let id = hex::FromHex::from_hex(id).ok()?;
    Some((Fingerprint(id), offset.parse().ok()?))
}

pub fn not_a_cursor() -> Error {
    Error::invalid("this is not a cursor; pass one back as it was given")
}

impl<T> Snapshots<T> {
    fn entry(&mut self, client: Lane, id: Fingerprint) -> Option<&mut Entry<T>> {
        self.by_client.get_mut(&client)?.get_mut(&id)
    }

    fn keep_within_bytes(&mut self) {
        let bytes = |own: &HashMap<Fingerprint, Entry<T>>| own.values().map(|entry| entry.weight).sum::<usize>();
        let share = MAX_SNAPSHOT_BYTES / self.by_client.len().max(1);
        while self.by_client.values().map(bytes).sum::<usize>() > MAX_SNAPSHOT_BYTES {
            let over_their_share = self.by_client.values_mut().filter(|own| own.len() > 1 && bytes(own) > share);
            let Some(largest) = over_their_share.max_by_key(|own| bytes(own)) else { return };
            evict_least_recently_used(largest);
        }
    }
}

impl<T> Entry<T> {
    fn is_alive(&self, now: Moment) -> bool {
        now - self.pinned.at < CURSOR_LIFETIME
    }
}

fn evict_least_recently_used<T>(entries: &mut HashMap<Fingerprint, Entry<T>>) {
    let oldest = entries.iter().min_by_key(|(_, entry)| entry.pinned.at);
    if let Some((&id, _)) = oldest {
        entries.remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use proptest::prelude::*;
    use tokio::time::sleep;

    use super::*;

    const HALF: usize = MAX_SNAPSHOT_BYTES / 2;

    impl Weighed for Arc<AtomicUsize> {
        fn weight(&self) -> usize {
            self.load(Ordering::Relaxed)
        }
    }

    #[derive(Default)]
    struct Rig(Cursors<Arc<AtomicUsize>>);

    struct Cursor {
        scope: CursorScope,
        text: String,
        weight: Arc<AtomicUsize>,
    }

    impl Rig {
        async fn pin(&self, client: u32, content: u8, weight: usize) -> Cursor {
            sleep(Duration::from_millis(1)).await;
            let scope = CursorScope::new(Lane(client), "");
            let weight = Arc::new(AtomicUsize::new(weight));
            let text = self.0.pin(&scope, Fingerprint::of(&[content]), &weight, 1, &Clock::default());
            Cursor { scope, text, weight }
        }

        fn works(&self, cursor: &Cursor) -> bool {
            self.0.resume(&cursor.scope, &cursor.text, Clock::default().moment()).is_ok()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_snapshot_longest_unused_makes_room() {
        let rig = Rig::default();
        let pin = |content| rig.pin(1, content, HALF);
        let pinned = [pin(1).await, pin(2).await, pin(1).await, pin(3).await];
        assert_eq!(pinned.map(|cursor| rig.works(&cursor)), [true, false, true, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_client_that_holds_the_most_makes_room() {
        let rig = Rig::default();
        let small = [rig.pin(1, 1, 100).await, rig.pin(1, 2, 100).await];
        let large = [rig.pin(2, 1, HALF).await, rig.pin(2, 2, 3 * HALF).await];
        assert_eq!(small.map(|cursor| rig.works(&cursor)), [true, true]);
        assert_eq!(large.map(|cursor| rig.works(&cursor)), [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn snapshots_that_grow_heavy_or_expire_are_freed_without_traffic() {
        let rig = Rig::default();
        let pinned = [rig.pin(1, 1, 1).await, rig.pin(1, 2, 1).await, rig.pin(1, 3, 1).await];
        let held = || pinned.each_ref().map(|cursor| Arc::strong_count(&cursor.weight) > 1);
        pinned.iter().for_each(|cursor| cursor.weight.store(HALF, Ordering::Relaxed));
        sleep(SWEEP_INTERVAL * 2).await;
        assert_eq!(held(), [false, true, true]);
        sleep(CURSOR_LIFETIME).await;
        assert_eq!(held(), [false; 3]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cursor_works_only_whole_and_in_its_scope(request in ".{0,9}", offset: usize, at in 0..35usize, noise in "[g-uw-z é]") {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let _entered = runtime.enter();
            let Rig(cursors) = Rig::default();
            let now = Clock::default().moment();
            let scope = CursorScope::new(Lane(1), &request);
            let mut cursor = cursors.pin(&scope, Fingerprint::of(b""), &Arc::default(), offset, &Clock::default());
            prop_assert_eq!(cursors.resume(&scope, &cursor, now).unwrap().1, offset);
            prop_assert!(cursors.resume(&CursorScope::new(Lane(2), &request), &cursor, now).is_err());
            prop_assert!(cursors.resume(&CursorScope::new(Lane(1), &(request.clone() + "x")), &cursor, now).is_err());
            cursor.replace_range(at..=at, &noise);
            prop_assert!(cursors.resume(&scope, &cursor, now).is_err());
        }
    }
}
