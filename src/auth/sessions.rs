//! Browsers that have signed in. A cookie holds a random id, never the token, and stops working
//! when its session ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use parking_lot::Mutex;

use super::{Caller, Callers, new_token};
use crate::clock::{Clock, Moment};
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::flow::fair_queue::Lane;

const COOKIE: &str = "fleetgate_session";
/// An open dashboard keeps its session in use, so a wall screen lasts until `LIFETIME`.
const IDLE_LIMIT: Duration = Duration::from_secs(12 * 3600);
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// Past it, that client's least recently used session ends; no client can end another's.
const MAX_PER_CLIENT: usize = 64;

pub struct Sessions {
    clock: Clock,
    /// Keyed by the id's digest, so that the time a lookup takes says nothing about an id.
    open: Mutex<HashMap<Fingerprint, Session>>,
}

struct Session {
    client: Lane,
    /// The digest of the token that opened it.
    token: Fingerprint,
    opened_at: Moment,
    used_at: Moment,
}

impl Session {
    fn is_live(&self, now: Moment) -> bool {
        now - self.used_at < IDLE_LIMIT && now - self.opened_at < LIFETIME
    }

    /// None once its client no longer has that token.
    fn caller<'a>(&self, callers: &'a Callers) -> Option<&'a Arc<Caller>> {
        callers.by_token_digest(self.token).filter(|caller| caller.lane == self.client)
    }
}

impl Sessions {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, open: Mutex::default() }
    }

    /// Returns the value of `Set-Cookie`.
    pub fn open(&self, caller: &Caller, token: &str, over_tls: bool) -> Result<String, Error> {
        let id = new_token().map_err(Error::internal)?.replacen("fg_", "", 1);
        let now = self.clock.moment();
        let mut open = self.open.lock();
        open.retain(|_, session| session.is_live(now));
        let own = open.iter().filter(|(_, session)| session.client == caller.lane);
        if own.clone().count() >= MAX_PER_CLIENT
            && let Some((&oldest, _)) = own.min_by_key(|(_, session)| session.used_at)
        {
            open.remove(&oldest);
        }
        let token = Fingerprint::of(token.as_bytes());
        let session = Session { client: caller.lane, token, opened_at: now, used_at: now };
        open.insert(Fingerprint::of(id.as_bytes()), session);
        Ok(cookie(&id, LIFETIME, over_tls))
    }

    /// Ends the request's session, if it has one. Returns the value of `Set-Cookie`.
    pub fn close(&self, headers: &HeaderMap, over_tls: bool) -> String {
        for key in session_keys(headers) {
            self.open.lock().remove(&key);
        }
        cookie("", Duration::ZERO, over_tls)
    }

    /// For good, so that a token that comes back revives none.
    pub(super) fn end_revoked(&self, callers: &Callers) {
        self.open.lock().retain(|_, session| session.caller(callers).is_some());
    }

    pub(super) fn caller(&self, headers: &HeaderMap, callers: &Callers) -> Option<Arc<Caller>> {
        session_keys(headers).find_map(|key| {
            let mut open = self.open.lock();
            let now = self.clock.moment();
            let session = open.get_mut(&key).filter(|session| session.is_live(now))?;
            session.used_at = now;
            session.caller(callers).cloned()
        })
    }
}

fn cookie(id: &str, lifetime: Duration, over_tls: bool) -> String {
    let secure = if over_tls { "; Secure" } else { "" };
    format!("{COOKIE}={id}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict{secure}", lifetime.as_secs())
}

/// Works on bytes, because other programs on the same host may set cookies that are not ASCII.
fn session_keys(headers: &HeaderMap) -> impl Iterator<Item = Fingerprint> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    let cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let ids = cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(COOKIE.as_bytes())?.strip_prefix(b"="));
    ids.map(Fingerprint::of)
}
