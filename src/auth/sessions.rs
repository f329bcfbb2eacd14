//! Browsers that have signed in. A cookie holds a random id, never the token, and stops working
//! when its session ends.
//!
//! Memory decides, so that people can sign in while the database is down. The database follows as
//! soon as it can, so that sessions outlive the process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;

use super::{Caller, Callers, new_token};
use crate::clock::Clock;
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::store::{SessionRecord, Store, StoreError};

const COOKIE: &str = "fleetgate_session";
/// An open dashboard keeps its session in use, so a wall screen lasts until `LIFETIME`.
const IDLE_LIMIT: TimeDelta = TimeDelta::hours(12);
const LIFETIME: TimeDelta = TimeDelta::days(30);
/// Past it, that client's least recently used session ends; no client can end another's.
const MAX_PER_CLIENT: usize = 64;
/// How far the stored time of a session's last use may lag.
const USE_PRECISION: TimeDelta = TimeDelta::minutes(10);
/// Between tries to store what has changed.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Sessions {
    clock: Clock,
    store: Store,
    /// Keyed by the id's digest, so that the time a lookup takes says nothing about an id.
    open: Mutex<HashMap<Fingerprint, SessionRecord>>,
    /// The last use of each session that the database holds. Its lock keeps saves in order.
    saved: tokio::sync::Mutex<HashMap<Fingerprint, DateTime<Utc>>>,
}

impl Sessions {
    pub(super) fn new(clock: Clock, store: Store) -> Self {
        Self { clock, store, open: Mutex::default(), saved: Default::default() }
    }

    /// Returns the value of `Set-Cookie`.
    pub fn open(&self, caller: &Caller, token: &str, over_tls: bool) -> Result<String, Error> {
        let secret = new_token().map_err(Error::internal)?.replacen("fg_", "", 1);
        let now = self.clock.now();
        let mut open = self.open.lock();
        let own = open.values().filter(|session| session.client == caller.name);
        if own.clone().count() >= MAX_PER_CLIENT
            && let Some(oldest) = own.min_by_key(|session| session.used_at).map(|session| session.id)
        {
            open.remove(&oldest);
        }
        let id = Fingerprint::of(secret.as_bytes());
        let client = caller.name.clone();
        open.insert(id, SessionRecord { id, client, token: token_digest(id, token), opened_at: now, used_at: now });
        Ok(cookie(&secret, LIFETIME, over_tls))
    }

    /// Ends the request's session, if it has one. Returns the value of `Set-Cookie`.
    pub fn close(&self, headers: &HeaderMap, over_tls: bool) -> String {
        for key in session_keys(headers) {
            self.open.lock().remove(&key);
        }
        cookie("", TimeDelta::zero(), over_tls)
    }

    /// Stores what has changed. After a failure, a later save does.
    pub async fn save(&self) {
        let mut saved = self.saved.lock().await;
        let (changed, ended) = {
            let now = self.clock.now();
            let mut open = self.open.lock();
            open.retain(|_, session| is_live(session, now));
            let is_saved = |it: &SessionRecord| saved.get(&it.id).is_some_and(|at| it.used_at - *at < USE_PRECISION);
            let changed: Vec<_> = open.values().filter(|session| !is_saved(session)).cloned().collect();
            (changed, Vec::from_iter(saved.keys().copied().filter(|id| !open.contains_key(id))))
        };
        if changed.is_empty() && ended.is_empty() {
            return;
        }
        match self.store.save_sessions(&changed, &ended).await {
            Ok(()) => {
                for id in &ended {
                    saved.remove(id);
                }
                saved.extend(changed.iter().map(|session| (session.id, session.used_at)));
            }
            Err(error) => tracing::warn!(error = ?error.to_string(), "the sessions could not be saved"),
        }
    }

    pub async fn keep_saving(&self) {
        loop {
            self.clock.sleep(SAVE_INTERVAL).await;
            self.save().await;
        }
    }

    /// For a replica that is no longer active, and so would not hear of a session's end.
    pub async fn unload(&self) {
        self.save().await;
        let mut saved = self.saved.lock().await;
        saved.clear();
        self.open.lock().clear();
    }

    pub(super) async fn load(&self) -> Result<(), StoreError> {
        let mut saved = self.saved.lock().await;
        let stored = self.store.sessions().await?;
        *saved = stored.iter().map(|session| (session.id, session.used_at)).collect();
        *self.open.lock() = stored.into_iter().map(|session| (session.id, session)).collect();
        Ok(())
    }

    /// For good, so that a token that comes back revives none.
    pub(super) fn end_revoked(&self, callers: &Callers) {
        self.open.lock().retain(|_, session| caller_of(session, callers).is_some());
    }

    pub(super) fn caller(&self, headers: &HeaderMap, callers: &Callers) -> Option<Arc<Caller>> {
        session_keys(headers).find_map(|key| {
            let mut open = self.open.lock();
            let now = self.clock.now();
            let session = open.get_mut(&key).filter(|session| is_live(session, now))?;
            session.used_at = now;
            caller_of(session, callers).cloned()
        })
    }
}

fn is_live(session: &SessionRecord, now: DateTime<Utc>) -> bool {
    now - session.used_at < IDLE_LIMIT && now - session.opened_at < LIFETIME
}

/// None once its client no longer has the token that opened it.
fn caller_of<'a>(session: &SessionRecord, callers: &'a Callers) -> Option<&'a Arc<Caller>> {
    let (caller, tokens) = callers.signing_secrets(&session.client)?;
    tokens.iter().any(|token| token_digest(session.id, token) == session.token).then_some(caller)
}

fn token_digest(session: Fingerprint, token: &str) -> Fingerprint {
    Fingerprint::of_parts([session.as_ref(), token.as_bytes()])
}

fn cookie(secret: &str, lifetime: TimeDelta, over_tls: bool) -> String {
    let secure = if over_tls { "; Secure" } else { "" };
    format!("{COOKIE}={secret}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict{secure}", lifetime.num_seconds())
}

fn session_keys(headers: &HeaderMap) -> impl Iterator<Item = Fingerprint> {
    cookie_values(headers, COOKIE).map(Fingerprint::of)
}

/// Works on bytes, because other programs on the same host may set cookies that are not ASCII.
pub fn cookie_values<'a>(headers: &'a HeaderMap, name: &'static str) -> impl Iterator<Item = &'a [u8]> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    let cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies.filter_map(move |cookie| cookie.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}
