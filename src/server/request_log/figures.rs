//! Counts a request that has ended under its query, and keeps it if it went wrong or was slow.

use axum::http::HeaderValue;

use super::{CALLER_LEFT, RequestLog};
use crate::api::current_request::{self, Addressed, Notes};
use crate::auth::Callers;
use crate::request_calls;
use crate::status::callers_text::{MAX_BYTES, shown, shown_user_agent};
use crate::status::{Answered, Asked, NotableRequest, RequestOutcome, SLOW};

const MAX_DETAIL_BYTES: usize = 600;

impl RequestLog<'_> {
    pub(super) fn add_to_figures(&self, notes: &Notes) {
        let outcome = self.outcome(notes);
        if let (Some(lane), Some(addressed)) = (notes.caller, &notes.addressed) {
            let asked = Asked {
                cloud: addressed.only_cloud(),
                action: self.action(notes),
                filter_names: &notes.filter_names,
                user_agent: self.user_agent(),
                instances: notes.instances.as_ref(),
            };
            let has_failed = outcome == Some(RequestOutcome::Failed);
            let at = self.state.fleet.shared.clock.moment_at(self.started + self.took);
            let answered = Answered { at, source: notes.source, max_age: notes.max_age, has_failed };
            self.state.status.record_query(lane, asked, &answered);
        }
        if let Some(outcome) = outcome {
            self.state.status.notable_requests.add(notes.caller, self.as_notable(notes, outcome));
        }
    }

    /// `None` if all went well. A read that waits for a change is meant to be slow, and its caller may leave.
    fn outcome(&self, notes: &Notes) -> Option<RequestOutcome> {
        match self.status {
            CALLER_LEFT => (!notes.waits).then_some(RequestOutcome::Failed),
            status if status >= 500 || notes.has_failed => Some(RequestOutcome::Failed),
            status if status >= 400 || notes.error_code.is_some() => Some(RequestOutcome::Refused),
            _ => (!notes.waits && self.took >= SLOW).then_some(RequestOutcome::Slow),
        }
    }

    /// The paths of the other doors hold no ids.
    fn action<'a>(&'a self, notes: &'a Notes) -> &'a str {
        notes.action.as_deref().or(notes.route.as_deref()).unwrap_or(self.path())
    }

    fn user_agent(&self) -> &[u8] {
        self.user_agent.as_ref().map_or(&[], HeaderValue::as_bytes)
    }

    fn cloud(&self, notes: &Notes, callers: &Callers) -> Option<String> {
        match (&notes.concerned_cloud, &notes.addressed) {
            (Some(cloud), _) | (None, Some(Addressed::One(cloud))) => Some(cloud.clone()),
            (None, Some(Addressed::Several)) => None,
            // A cloud outside the caller's scope must look like one that does not exist.
            (None, None) => self.state.status.cloud_in(self.path()).filter(|cloud| {
                callers.iter().find(|caller| Some(caller.lane) == notes.caller).is_none_or(|it| it.may_see(cloud))
            }),
        }
    }

    fn as_notable(&self, notes: &Notes, outcome: RequestOutcome) -> NotableRequest {
        let callers = self.state.auth.callers();
        let text = |text: &str| shown(&callers, text, MAX_BYTES);
        let path = |path: &str| super::before_query(&text(path)).into_owned();
        let calls = request_calls::made();
        let (cloud_code, cloud_request_id) = match &notes.cloud_request_id {
            // The last call may have gone to another cloud than the one that failed.
            None if notes.cloud_code.is_none() && !notes.asked_other_clouds => {
                (&calls.reply.error_code, &calls.reply.request_id)
            }
            id => (&notes.cloud_code, id),
        };
        NotableRequest {
            id: current_request::id().as_str().to_owned(),
            ended_at: self.state.fleet.shared.clock.now(),
            seconds: self.took.as_millis() as f64 / 1000.0,
            outcome,
            client: notes.caller.and_then(|lane| callers.name_of(lane)).map(str::to_owned),
            cloud: self.cloud(notes, &callers),
            asked_other_clouds: notes.asked_other_clouds,
            method: text(self.method.as_str()),
            path: path(self.path()),
            action: path(self.action(notes)),
            user_agent: shown_user_agent(&callers, self.user_agent()),
            status: self.status,
            code: self.code(notes).map(text),
            // Before authentication, an error may quote a credential of any kind.
            detail: notes.caller.and(notes.error_detail.as_deref()).map(|it| shown(&callers, it, MAX_DETAIL_BYTES)),
            cloud_code: cloud_code.as_deref().map(text),
            cloud_request_id: cloud_request_id.as_deref().map(text),
            cloud_calls: calls.count(),
            operation: notes.operation_id.clone(),
            repeats: 0,
        }
    }
}
