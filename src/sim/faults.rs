//! Decides which calls fail, and how. The same rules and calls always give the same faults.

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::covers;
use super::wire::Request;

/// A way for a call to fail. Errors take the code and status that the called service uses.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Fault {
    /// Not applied; the service's throttling error.
    Throttle,
    /// Not applied; a server error.
    Unavailable,
    /// Applied; a server error.
    ErrorAfterApply,
    /// Applied; the connection closes without a reply.
    DropReply,
    /// Not applied; the connection closes without a reply.
    DropRequest,
    /// Not applied; the service's error for a missing permission.
    Denied,
    /// Not applied; no reply until healed, when the connection closes.
    Hang,
    /// Applied; a complete HTTP reply that holds only the first half of the document.
    Truncated,
    /// Applied; status 200 with a web page in place of the document.
    Garbled,
    /// Applied; the document with this many spaces after it. A chunked reply does not state its length.
    Padded { bytes: u32, chunked: bool },
    /// Not applied; this error. Tencent's own errors have status 200.
    Code { status: u16, code: String, message: String },
}

impl Fault {
    pub fn code(status: u16, code: &str, message: &str) -> Self {
        Self::Code { status, code: code.to_owned(), message: message.to_owned() }
    }
}

/// A fault and the calls that get it: by default every call of the action, until healed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    action: String,
    fault: Fault,
    #[serde(default)]
    containing: String,
    #[serde(default)]
    after: usize,
    times: Option<usize>,
    probability: Option<f64>,
    #[serde(default)]
    seed: u64,
}

impl Rule {
    pub fn new(action: &str, fault: Fault) -> Self {
        let action = action.to_owned();
        Self { action, fault, containing: String::new(), after: 0, times: None, probability: None, seed: 0 }
    }

    /// Only calls with `text` in a parameter's name or value.
    pub fn containing(self, text: &str) -> Self {
        Self { containing: text.to_owned(), ..self }
    }

    /// Lets this many matching calls through first.
    pub fn after(self, calls: usize) -> Self {
        Self { after: calls, ..self }
    }

    /// Ends after failing this many calls.
    pub fn times(self, calls: usize) -> Self {
        Self { times: Some(calls), ..self }
    }

    /// Fails each matching call with this probability. Give each rule a seed of its own.
    pub fn randomly(self, probability: f64, seed: u64) -> Self {
        Self { probability: Some(probability), seed, ..self }
    }

    fn strikes(&mut self, request: &Request, rng: &mut fastrand::Rng) -> bool {
        if !covers(&self.action, &request.action) || !request.params.contains(&self.containing) {
            return false;
        }
        if self.after > 0 {
            self.after -= 1;
            return false;
        }
        if self.probability.is_some_and(|probability| rng.f64() >= probability) {
            return false;
        }
        self.times = self.times.map(|times| times - 1);
        true
    }
}

#[derive(Default)]
pub struct Faults {
    rules: Vec<(Rule, fastrand::Rng)>,
    healed: CancellationToken,
}

impl Faults {
    pub fn add(&mut self, rule: Rule) {
        let rng = fastrand::Rng::with_seed(rule.seed);
        self.rules.push((rule, rng));
    }

    pub fn heal(&mut self) {
        std::mem::take(self).healed.cancel();
    }

    /// The fault for this call, and the signal that ends it.
    pub fn pick(&mut self, request: &Request) -> (Option<Fault>, CancellationToken) {
        self.rules.retain(|(rule, _)| rule.times != Some(0));
        let fault =
            self.rules.iter_mut().find_map(|(rule, rng)| rule.strikes(request, rng).then(|| rule.fault.clone()));
        (fault, self.healed.clone())
    }
}
