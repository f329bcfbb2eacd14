//! Turns credentials into a [`Caller`], for every front door.

mod caller;
mod quota;
mod sessions;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

pub use self::caller::{Caller, MAX_LARGE_BODIES};
use self::sessions::Sessions;
use crate::clock::Clock;
use crate::config::{ClientSettings, Environment, Role, Settings, read_text};
use crate::error::{Code, Error};
use crate::flow::fair_queue::Lane;

const MIN_TOKEN_LENGTH: usize = 16;

struct Client {
    caller: Arc<Caller>,
    token: SecretString,
}

impl Client {
    fn token_bytes(&self) -> &[u8] {
        self.token.expose_secret().as_bytes()
    }
}

pub struct Auth {
    clients: Vec<Client>,
    /// They have no token. The port or the certificate of a connection tells which one calls.
    autoscalers: Vec<Arc<Caller>>,
    /// The first [`MIN_TOKEN_LENGTH`] bytes of each token.
    token_starts: HashSet<Box<[u8]>>,
    /// Who everyone is when no clients are configured.
    anonymous: Option<Arc<Caller>>,
    pub sessions: Sessions,
}

impl Auth {
    pub fn new(settings: &Settings, environment: &Environment, clock: &Clock) -> anyhow::Result<Self> {
        // Only the demo has both clients and an anonymous role. A settings file cannot.
        let open_role = if settings.clients.is_empty() {
            ensure!(
                settings.cors_origins.is_empty() || settings.anonymous_role.is_some(),
                "without [clients], the pages of `cors_origins` need no token; add clients, or name the role \
                 that everyone gets in `anonymous_role`"
            );
            Some(anonymous_role(settings.anonymous_role, settings.listen)?)
        } else {
            settings.anonymous_role
        };
        let mut clients: Vec<Client> = Vec::new();
        // Lane 0 is shared, and lane 1 is the anonymous caller's.
        let mut lanes = (2..).map(Lane);
        for ((name, client), lane) in settings.clients.iter().zip(&mut lanes) {
            let token = read_token(client, environment).with_context(|| format!("client `{name}`"))?;
            if let Some(twin) = clients.iter().find(|other| other.token.expose_secret() == token) {
                bail!("clients `{}` and `{name}` have the same token; give each its own", twin.caller.name);
            }
            let caller = Arc::new(Caller::new(name, lane, client, settings, clock));
            clients.push(Client { caller, token: token.into() });
        }
        let autoscalers = settings.autoscalers.values().zip(lanes);
        let autoscalers =
            autoscalers.map(|(entry, lane)| Arc::new(Caller::autoscaler(lane, entry, settings))).collect();
        let anonymous = open_role.map(|role| Arc::new(Caller::anonymous(role, settings)));
        let token_starts = clients.iter().map(|client| client.token_bytes()[..MIN_TOKEN_LENGTH].into()).collect();
        Ok(Self { clients, autoscalers, token_starts, anonymous, sessions: Sessions::new(clock.clone()) })
    }

    /// Everyone who can call, always in the same order.
    pub fn callers(&self) -> impl Iterator<Item = &Arc<Caller>> {
        self.clients.iter().map(|client| &client.caller).chain(&self.autoscalers).chain(&self.anonymous)
    }

    pub fn autoscaler(&self, name: &str) -> Option<&Arc<Caller>> {
        self.autoscalers.iter().find(|caller| caller.name == name)
    }

    /// Who everyone is, when no clients are configured.
    pub fn anonymous(&self) -> Option<&Arc<Caller>> {
        self.anonymous.as_ref()
    }

    /// By the bearer token if there is one, else by the session cookie. Only the cookie takes a lock.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Error> {
        let token = bearer(headers);
        let known = match token {
            Some(token) => self.by_token(token),
            None => self.sessions.caller(headers),
        };
        if let Some(caller) = known.or_else(|| self.anonymous.clone()) {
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
        let named = |(name, token): (String, String)| self.by_token(&token).filter(|caller| caller.name == name);
        proxy_credentials(headers).and_then(named).or_else(|| self.anonymous.clone()).ok_or_else(|| {
            let detail = "fleetgate needs a client's name and token; write the proxy as https://NAME:TOKEN@HOST:PORT";
            Error::new(Code::Unauthenticated, detail)
        })
    }

    /// Compares with every token in constant time, so that timing shows neither a prefix nor which
    /// client matched.
    pub fn by_token(&self, token: &str) -> Option<Arc<Caller>> {
        let mut found = None;
        for client in &self.clients {
            if client.token_bytes().ct_eq(token.as_bytes()).into() {
                found = Some(&client.caller);
            }
        }
        found.cloned()
    }

    /// Where the first thing begins that starts like a token, among the first `limit` bytes of `text`.
    ///
    /// Never tell a caller the result: it would confirm a guess at part of a token.
    pub fn find_token_start(&self, text: &str, limit: usize) -> Option<usize> {
        text.as_bytes().windows(MIN_TOKEN_LENGTH).take(limit).position(|window| self.token_starts.contains(window))
    }

    /// Whether a whole token is anywhere in a short `text`.
    pub fn holds_token(&self, text: &str) -> bool {
        let holds = |client: &Client| {
            let token = client.token_bytes();
            text.as_bytes().windows(token.len()).any(|window| window.ct_eq(token).into())
        };
        self.find_token_start(text, text.len()).is_some() && self.clients.iter().any(holds)
    }

    /// For protocols in which the caller signs with its token instead of sending it.
    pub fn signing_secret(&self, name: &str) -> Option<(&Arc<Caller>, &SecretString)> {
        let client = self.clients.iter().find(|client| client.caller.name == name)?;
        Some((&client.caller, &client.token))
    }
}

/// 256 random bits.
pub fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("the system has no source of randomness")?;
    Ok(format!("fg_{}", hex::encode(bytes)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn proxy_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (name, token) = decoded.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((name.to_owned(), token.trim().to_owned()))
}

fn anonymous_role(chosen: Option<Role>, listen: SocketAddr) -> anyhow::Result<Role> {
    match chosen {
        Some(role) => Ok(role),
        None if listen.ip().is_loopback() => Ok(Role::Admin),
        None => bail!(
            "{listen} can be reached from other machines and no [clients] are configured; add clients with tokens, \
             or name the role that everyone gets with --anonymous-role"
        ),
    }
}

fn read_token(client: &ClientSettings, environment: &Environment) -> anyhow::Result<String> {
    let token = match (&client.token_env, &client.token_file) {
        (_, Some(file)) => read_text(&environment.expand_home(file))?.trim().to_owned(),
        (variable, None) => {
            let variable = variable.as_deref().unwrap_or_default();
            environment.get(variable).context("the variable that `token_env` names is not set; set it to the token")?
        }
    };
    if token.len() < MIN_TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let rule = format!("at least {MIN_TOKEN_LENGTH} ASCII characters without spaces");
        bail!("a token must be {rule}; `fleetgate token` makes one");
    }
    Ok(token)
}
