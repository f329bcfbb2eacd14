//! The latest requests that failed, were refused or were slow.
//!
//! Each client has room of its own for each of the three, so that no flood pushes out another's,
//! and a client's many refusals do not push out its failures.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::by_lane::ByLane;
use crate::auth::Caller;
use crate::config::Role;
use crate::flow::fair_queue::Lane;

pub const SLOW: Duration = Duration::from_secs(1);
pub const MAX_REQUESTS_PER_PAGE: usize = 1000;
const KEPT_IN_FULL: usize = 200;
/// Of those before, one stands for all that are like it in a minute.
const KEPT_THINNED: usize = 300;

/// `failed` is the fault of the gateway or the cloud, or its caller left. `slow` succeeded after a second or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RequestOutcome {
    Failed,
    Refused,
    Slow,
}

/// A request that failed, was refused or was slow.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct NotableRequest {
    /// Its `X-Request-Id`.
    #[schema(example = "fleetgate-5f0c2a9b7d1e4c3a")]
    pub id: String,
    pub ended_at: DateTime<Utc>,
    #[schema(example = 0.052)]
    pub seconds: f64,
    pub outcome: RequestOutcome,
    /// Null if it was not authenticated.
    #[schema(required, example = "discovery")]
    pub client: Option<String>,
    #[schema(required, example = "aws")]
    pub cloud: Option<String>,
    /// Its figures then cover those too, so a reader of `cloud` alone does not see it.
    #[serde(skip)]
    pub asked_other_clouds: bool,
    #[schema(example = "GET")]
    pub method: String,
    /// Without the query.
    #[schema(example = "/v1/clouds/aws/instances")]
    pub path: String,
    /// As that of a query.
    #[schema(example = "GET /v1/clouds/{cloud}/instances")]
    pub action: String,
    #[schema(required, example = "curl/8.5.0")]
    pub user_agent: Option<String>,
    /// 499 if its caller left. An autoscaler's call has the status that this API would give.
    #[schema(example = 503)]
    pub status: u16,
    /// The error's code, as the caller got it.
    #[schema(required, example = "cloud-throttled")]
    pub code: Option<String>,
    /// The error's text. It may quote the request, so only its own client and admins get it.
    #[schema(required)]
    pub detail: Option<String>,
    /// That of the error, or else of the last call for this request that failed.
    #[schema(required, example = "RequestLimitExceeded")]
    pub cloud_code: Option<String>,
    /// The id that the cloud's support will ask for: that of the same call, or else of the last.
    #[schema(required)]
    pub cloud_request_id: Option<String>,
    /// Those that had ended by then.
    pub cloud_calls: f64,
    /// The id of its operation.
    #[schema(required)]
    pub operation: Option<String>,
    /// How many more there were in the same minute, with the same client, cloud, action and code, that are no longer kept.
    pub repeats: u64,
}

/// Whatever is absent matches all.
#[derive(Default)]
pub struct RequestFilter<'a> {
    /// The gateway's, or the cloud's.
    pub id: Option<&'a str>,
    pub client: Option<&'a str>,
    pub cloud: Option<&'a str>,
    pub outcome: Option<RequestOutcome>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// The `next` of the page before.
    pub before: Option<u64>,
}

pub struct RequestPage {
    /// The newest first.
    pub requests: Vec<NotableRequest>,
    pub next: Option<u64>,
}

#[derive(Default)]
pub struct NotableRequests {
    /// By outcome. Those of no client are in the shared lane.
    clients: ByLane<[Kept; 3]>,
    last_number: AtomicU64,
}

/// Each request with its number, oldest first.
#[derive(Default)]
struct Kept {
    thinned: VecDeque<(u64, Arc<NotableRequest>)>,
    in_full: VecDeque<(u64, Arc<NotableRequest>)>,
}

impl NotableRequests {
    pub fn add(&self, lane: Option<Lane>, request: NotableRequest) {
        let kept = &mut self.clients.lock(lane.unwrap_or(Lane::SHARED))[request.outcome as usize];
        kept.in_full.push_back((self.last_number.fetch_add(1, Ordering::Relaxed), request.into()));
        if kept.in_full.len() > KEPT_IN_FULL {
            kept.thin_oldest();
        }
    }

    pub fn list(&self, reader: &Caller, filter: &RequestFilter, limit: usize) -> RequestPage {
        let mut found = Vec::new();
        for (lane, kept) in self.clients.iter() {
            let client = Some(lane).filter(|lane| *lane != Lane::SHARED);
            let is_wanted = |(number, request): &&(u64, Arc<NotableRequest>)| {
                filter.before.is_none_or(|before| *number < before)
                    && filter.matches(request)
                    && reader.may_see_requests(client, request.only_cloud())
            };
            for Kept { thinned, in_full } in &*kept.lock() {
                found.extend(thinned.iter().chain(in_full).rev().filter(is_wanted).take(limit + 1).cloned());
            }
        }
        found.sort_unstable_by_key(|(number, _)| Reverse(*number));
        let next = (found.len() > limit).then(|| found[limit - 1].0);
        let as_seen = |(_, request): (u64, Arc<NotableRequest>)| {
            let may_read_detail = reader.role == Role::Admin || request.client.as_ref() == Some(&reader.name);
            let request = Arc::unwrap_or_clone(request);
            NotableRequest { detail: request.detail.filter(|_| may_read_detail), ..request }
        };
        RequestPage { requests: found.into_iter().take(limit).map(as_seen).collect(), next }
    }
}

impl Kept {
    fn thin_oldest(&mut self) {
        let Some((number, oldest)) = self.in_full.pop_front() else { return };
        let minute_of = |request: &NotableRequest| request.ended_at.timestamp() / 60;
        let kept = self.thinned.iter_mut().rev().map(|(_, request)| request);
        let mut of_that_minute = kept.take_while(|request| minute_of(request) == minute_of(&oldest));
        match of_that_minute.find(|request| request.is_like(&oldest)) {
            Some(like) => Arc::make_mut(like).repeats += 1,
            None => self.thinned.push_back((number, oldest)),
        }
        if self.thinned.len() > KEPT_THINNED {
            self.thinned.pop_front();
        }
    }
}

impl NotableRequest {
    fn only_cloud(&self) -> Option<&str> {
        self.cloud.as_deref().filter(|_| !self.asked_other_clouds)
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.cloud, self.asked_other_clouds, &self.action, &self.code)
            == (&other.cloud, other.asked_other_clouds, &other.action, &other.code)
    }
}

impl RequestFilter<'_> {
    fn matches(&self, request: &NotableRequest) -> bool {
        let is = |wanted: Option<&str>, value: &Option<String>| wanted.is_none() || wanted == value.as_deref();
        (self.id == Some(request.id.as_str()) || is(self.id, &request.cloud_request_id))
            && is(self.client, &request.client)
            && is(self.cloud, &request.cloud)
            && self.outcome.is_none_or(|outcome| outcome == request.outcome)
            && self.since.is_none_or(|since| request.ended_at >= since)
            && self.until.is_none_or(|until| request.ended_at <= until)
    }
}
