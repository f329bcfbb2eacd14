//! Everyone who may call, and their tokens, as one reading of the settings has them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use secrecy::{ExposeSecret, SecretString};

use super::Caller;
use super::caller::ANONYMOUS;
use crate::clock::Clock;
use crate::config::{ClientSettings, Environment, Role, Settings, read_text};
use crate::fingerprint::Fingerprint;
use crate::flow::fair_queue::Lane;

const MIN_TOKEN_LENGTH: usize = 16;
/// The old one and the new one, during a rotation.
const MAX_TOKENS: usize = 2;

struct Token {
    secret: SecretString,
    caller: Arc<Caller>,
}

impl Token {
    fn bytes(&self) -> &[u8] {
        self.secret.expose_secret().as_bytes()
    }

    /// In constant time.
    fn is(&self, text: &[u8]) -> bool {
        verify_slices_are_equal(self.bytes(), text).is_ok()
    }
}

#[derive(Default)]
pub struct Callers {
    /// The clients, the autoscalers, and then the anonymous caller.
    all: Vec<Arc<Caller>>,
    tokens: Vec<Token>,
    by_digest: HashMap<Fingerprint, Arc<Caller>>,
    /// The first [`MIN_TOKEN_LENGTH`] bytes of each token.
    token_starts: HashSet<Box<[u8]>>,
    /// They have no token. The port or the certificate of a connection tells which one calls.
    autoscalers: HashMap<String, Arc<Caller>>,
    anonymous: Option<Arc<Caller>>,
    /// Every name since the gateway started. Each keeps its lane, which is its index plus one, since lane 0 is shared.
    names: Vec<String>,
}

impl Callers {
    /// A caller that is also among `earlier` goes on with its counts and limits.
    pub fn new(
        settings: &Settings,
        environment: &Environment,
        clock: &Clock,
        earlier: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let open_role = open_role(settings)?;
        let mut callers =
            Self { names: earlier.map(|earlier| earlier.names.clone()).unwrap_or_default(), ..Self::default() };
        for (name, client) in &settings.clients {
            let caller = callers.add(name, earlier, |lane| Caller::new(name, lane, client, settings, clock));
            for token in read_tokens(client, environment).with_context(|| format!("client `{name}`"))? {
                callers.add_token(token, &caller)?;
            }
        }
        for (name, autoscaler) in &settings.autoscalers {
            let caller = callers.add(name, earlier, |lane| Caller::autoscaler(lane, autoscaler, settings));
            callers.autoscalers.insert(name.clone(), caller);
        }
        callers.anonymous =
            open_role.map(|role| callers.add(ANONYMOUS, earlier, |lane| Caller::anonymous(lane, role, settings)));
        Ok(callers)
    }

    fn add(&mut self, name: &str, earlier: Option<&Self>, create: impl FnOnce(Lane) -> Caller) -> Arc<Caller> {
        let index = self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        });
        let earlier = earlier.and_then(|earlier| earlier.iter().find(|caller| caller.name == name));
        let caller = Arc::new(create(Lane(index as u32 + 1)).continuing(earlier.map(Arc::as_ref)));
        self.all.push(caller.clone());
        caller
    }

    fn add_token(&mut self, token: String, caller: &Arc<Caller>) -> anyhow::Result<()> {
        if let Some(twin) = self.by_digest.insert(Fingerprint::of(token.as_bytes()), caller.clone())
            && twin.lane != caller.lane
        {
            bail!("clients `{}` and `{}` have the same token; give each its own", twin.name, caller.name);
        }
        self.token_starts.insert(token.as_bytes()[..MIN_TOKEN_LENGTH].into());
        self.tokens.push(Token { secret: token.into(), caller: caller.clone() });
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Caller>> {
        self.all.iter()
    }

    /// One figure for each caller, at the index of its lane.
    pub fn by_lane<T: Clone + Default>(&self, figure: impl Fn(&Caller) -> T) -> Vec<T> {
        let mut figures = vec![T::default(); self.names.len() + 1];
        for caller in &self.all {
            figures[caller.lane.index()] = figure(caller);
        }
        figures
    }

    /// Also of a caller that a reload has removed.
    pub fn name_of(&self, lane: Lane) -> Option<&str> {
        self.names.get(lane.index().checked_sub(1)?).map(String::as_str)
    }

    pub fn autoscaler(&self, name: &str) -> Option<&Arc<Caller>> {
        self.autoscalers.get(name)
    }

    /// Who everyone is, when no clients are configured.
    pub fn anonymous(&self) -> Option<&Arc<Caller>> {
        self.anonymous.as_ref()
    }

    /// Compares with every token in constant time, so that timing shows neither a prefix nor which
    /// client matched.
    pub fn by_token(&self, token: &str) -> Option<&Arc<Caller>> {
        let mut found = None;
        for known in &self.tokens {
            if known.is(token.as_bytes()) {
                found = Some(&known.caller);
            }
        }
        found
    }

    /// Of all clients' tokens together, to tell whether two replicas have the same.
    pub fn digest_of_tokens(&self) -> Fingerprint {
        let all = self.tokens.iter().map(|token| [token.caller.name.as_bytes(), token.bytes()]);
        Fingerprint::of_parts(BTreeSet::from_iter(all).into_iter().flatten())
    }

    /// Where the first thing begins that starts like a token, among the first `limit` bytes of `text`.
    ///
    /// Never tell a caller the result: it would confirm a guess at part of a token.
    pub fn find_token_start(&self, text: &str, limit: usize) -> Option<usize> {
        text.as_bytes().windows(MIN_TOKEN_LENGTH).take(limit).position(|window| self.token_starts.contains(window))
    }

    /// Whether a whole token is anywhere in a short `text`.
    pub fn holds_token(&self, text: &str) -> bool {
        let holds = |token: &Token| text.as_bytes().windows(token.bytes().len()).any(|window| token.is(window));
        self.find_token_start(text, text.len()).is_some() && self.tokens.iter().any(holds)
    }

    /// For protocols in which the caller signs with a token instead of sending it. A lone token is
    /// given twice, so that checking a wrong signature takes as long for every client.
    pub fn signing_secrets(&self, name: &str) -> Option<(&Arc<Caller>, [&str; MAX_TOKENS])> {
        let mut own = self.tokens.iter().filter(|token| token.caller.name == name);
        let first = own.next()?;
        Some((&first.caller, [first, own.next().unwrap_or(first)].map(|token| token.secret.expose_secret())))
    }
}

/// The role that everyone gets, if any.
fn open_role(settings: &Settings) -> anyhow::Result<Option<Role>> {
    if !settings.clients.is_empty() {
        // Only the demo has both clients and an anonymous role. A settings file cannot.
        return Ok(settings.anonymous_role);
    }
    ensure!(
        settings.cors_origins.is_empty() || settings.anonymous_role.is_some(),
        "without [clients], the pages of `cors_origins` need no token; add clients, or name the role \
         that everyone gets in `anonymous_role`"
    );
    anonymous_role(settings.anonymous_role, settings.listen).map(Some)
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

/// One to a line.
fn read_tokens(client: &ClientSettings, environment: &Environment) -> anyhow::Result<Vec<String>> {
    let text = match (&client.token_env, &client.token_file) {
        (_, Some(file)) => read_text(&environment.expand_home(file))?,
        (variable, None) => {
            let variable = variable.as_deref().unwrap_or_default();
            environment.get(variable).context("the variable that `token_env` names is not set; set it to the token")?
        }
    };
    let tokens: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect();
    let is_valid = |token: &String| token.len() >= MIN_TOKEN_LENGTH && token.bytes().all(|it| it.is_ascii_graphic());
    ensure!(
        !tokens.is_empty() && tokens.iter().all(is_valid),
        "a token must be at least {MIN_TOKEN_LENGTH} ASCII characters without spaces; `fleetgate token` makes one"
    );
    ensure!(tokens.len() <= MAX_TOKENS, "it has {} tokens, one to a line, and may have {MAX_TOKENS}", tokens.len());
    Ok(tokens)
}
