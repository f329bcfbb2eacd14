//! Turns credentials into a [`Caller`], for every front door.

mod caller;
mod callers;
mod quota;
mod sessions;

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};

pub use self::caller::{Caller, MAX_LARGE_BODIES};
pub use self::callers::Callers;
use self::sessions::Sessions;
pub use self::sessions::cookie_values;
use crate::clock::Clock;
use crate::error::{Code, Error};
use crate::store::{Store, StoreError};

pub struct Auth {
    callers: ArcSwap<Callers>,
    pub sessions: Sessions,
}

impl Auth {
    pub fn new(callers: Callers, clock: &Clock, store: &Store) -> Self {
        Self { callers: ArcSwap::from_pointee(callers), sessions: Sessions::new(clock.clone(), store.clone()) }
    }

    pub fn callers(&self) -> Arc<Callers> {
        self.callers.load_full()
    }

    /// A request that has been admitted runs on as the caller that it was.
    pub fn replace(&self, callers: Callers) {
        self.callers.store(Arc::new(callers));
        self.sessions.end_revoked(&self.callers.load());
    }

    pub async fn load_sessions(&self) -> Result<(), StoreError> {
        self.sessions.load().await?;
        self.sessions.end_revoked(&self.callers.load());
        Ok(())
    }

    pub fn session_caller(&self, headers: &HeaderMap) -> Option<Arc<Caller>> {
        self.sessions.caller(headers, &self.callers.load())
    }

    /// By the bearer token if there is one, else by the session cookie. Only the cookie takes a lock.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Error> {
        let callers = self.callers.load();
        let token = bearer(headers);
        let known = match token {
            Some(token) => callers.by_token(token).cloned(),
            None => self.sessions.caller(headers, &callers),
        };
        if let Some(caller) = known.or_else(|| callers.anonymous().cloned()) {
            return Ok(caller);
        }
        let detail = match token {
            Some(_) => "this token belongs to no configured client",
            None => "send the header `Authorization: Bearer TOKEN`",
        };
        Err(Error::new(Code::Unauthenticated, detail))
    }

    /// By `Proxy-Authorization`, which HTTP clients make from the name and token in a proxy's URL.
    pub fn authenticate_to_proxy(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Error> {
        let callers = self.callers.load();
        let named = |(name, token): (String, String)| callers.by_token(&token).filter(|caller| caller.name == name);
        proxy_credentials(headers).and_then(named).or(callers.anonymous()).cloned().ok_or_else(|| {
            let detail = "fleetgate needs a client's name and token; write the proxy as https://NAME:TOKEN@HOST:PORT";
            Error::new(Code::Unauthenticated, detail)
        })
    }
}

/// 256 random bits.
pub fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("the system has no source of randomness")?;
    Ok(format!("fg_{}", hex::encode(bytes)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    const SCHEME: &str = "Bearer ";
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| token.trim_ascii())
}

fn proxy_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (name, token) = decoded.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((name.to_owned(), token.trim().to_owned()))
}
