//! Counts every call on arrival, and keeps a bounded log of the latest.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::covers;
use super::params::Params;
use super::wire::{Request, Service};

const MAX_LOGGED_CALLS: usize = 10_000;
const MAX_LOGGED_PARAMS: usize = 200_000;
/// Callers choose the action's name, so past this many names the rest share one count.
const MAX_ACTIONS: usize = 1_000;

#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub service: Service,
    pub action: String,
    pub params: Params,
    /// AWS's access key id, Tencent's secret id or OCI's key id.
    pub access_key_id: Option<String>,
    pub region: Option<String>,
    /// The `Host` header.
    pub host: Option<String>,
    /// In lower case. Values are left out, as some are secret.
    pub header_names: Vec<String>,
    pub request_id: String,
    pub at: DateTime<Utc>,
    /// Absent until the call is evaluated, and when it gets no reply.
    pub status: Option<u16>,
    pub error_code: Option<String>,
}

#[derive(Default)]
pub struct Calls {
    counts: BTreeMap<String, usize>,
    log: VecDeque<Call>,
    logged_params: usize,
}

impl Calls {
    pub fn arrive(&mut self, request: &Request, at: DateTime<Utc>) {
        let has_room = self.counts.len() < MAX_ACTIONS || self.counts.contains_key(&request.action);
        *self.counts.entry(if has_room { request.action.clone() } else { "other".to_owned() }).or_default() += 1;

        let (access_key_id, region) = request.signer();
        self.logged_params += request.params.iter().len();
        self.log.push_back(Call {
            service: request.service,
            action: request.action.clone(),
            params: request.params.clone(),
            access_key_id: access_key_id.map(str::to_owned),
            region: region.map(str::to_owned),
            host: request.header("host").map(str::to_owned),
            header_names: request.head.headers.keys().map(ToString::to_string).collect(),
            request_id: request.id.clone(),
            at,
            status: None,
            error_code: None,
        });
        while (self.log.len() > MAX_LOGGED_CALLS || self.logged_params > MAX_LOGGED_PARAMS)
            && let Some(oldest) = self.log.pop_front()
        {
            self.logged_params -= oldest.params.iter().len();
        }
    }

    pub fn conclude(&mut self, request: &Request, status: u16, error_code: Option<String>) {
        if let Some(call) = self.log.iter_mut().rfind(|call| call.request_id == request.id) {
            call.status = Some(status);
            call.error_code = error_code;
        }
    }

    pub fn count(&self, action: &str) -> usize {
        self.counts.iter().filter(|(name, _)| is_counted_as(action, name)).map(|(_, count)| count).sum()
    }

    pub fn counts(&self) -> &BTreeMap<String, usize> {
        &self.counts
    }

    pub fn log(&self, action: &str) -> Vec<Call> {
        self.log.iter().filter(|call| is_counted_as(action, &call.action)).cloned().collect()
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

/// `*` leaves out the account lookup and the reading of a queue, which a gateway does at moments of its own.
fn is_counted_as(pattern: &str, action: &str) -> bool {
    let is_unprompted = matches!(action, "GetCallerIdentity" | "ReceiveMessage" | "DeleteMessageBatch");
    covers(pattern, action) && !(pattern == "*" && is_unprompted)
}
