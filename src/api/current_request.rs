//! The request that this task is answering: its id, and what its door has learned for its line in the log.
//!
//! This is task-local because the id is needed where no request is at hand, as in `IntoResponse`,
//! and because the notes must outlive a handler that is dropped when its caller leaves.

use std::cell::RefCell;

use axum::http::HeaderValue;

use crate::auth::Caller;
use crate::config::Role;
use crate::error::Error;
use crate::flow::fair_queue::Lane;
use crate::model::operation::Operation;

tokio::task_local! {
    static CURRENT: Current;
}

struct Current {
    id: RequestId,
    notes: RefCell<Notes>,
}

const MAX_ID_BYTES: usize = 64;

/// Short, and safe to put in a header, in XML and in a log line without escaping.
#[derive(Clone)]
pub struct RequestId(HeaderValue);

impl RequestId {
    /// Its prefix marks it as the gateway's, so that nobody takes it to a cloud's support.
    pub fn random() -> Self {
        let mut id = *b"fleetgate-0000000000000000";
        let random = fastrand::u64(..).to_le_bytes();
        hex::encode_to_slice(random, &mut id[10..]).expect("8 bytes are 16 digits");
        Self(HeaderValue::from_bytes(&id).expect("hex digits are valid in a header"))
    }

    /// A caller's own id, if it is short and plain.
    pub fn parse(header: &HeaderValue) -> Option<Self> {
        let is_short = (1..=MAX_ID_BYTES).contains(&header.len());
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte);
        (is_short && header.as_bytes().iter().all(is_plain)).then(|| Self(header.clone()))
    }

    pub fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }

    pub fn to_header(&self) -> HeaderValue {
        self.0.clone()
    }
}

/// What only the door knows about a request.
#[derive(Default)]
pub struct Notes {
    /// Each caller has a lane of its own, which is cheaper to keep than its name.
    pub caller: Option<Lane>,
    /// Whether the route needs more than the read role. The method does not tell: searches are POSTs too.
    pub is_write: bool,
    /// The action of an EC2 request, as the caller wrote it.
    pub action: Option<String>,
    /// Why it was refused or failed. The status does not always tell, since the dashboard may
    /// answer with a redirect.
    pub error_code: Option<String>,
    pub operation_id: Option<String>,
    pub cloud_request_id: Option<String>,
}

/// Runs `answer` as the request with this id.
pub fn scope<F: Future>(id: RequestId, answer: F) -> impl Future<Output = F::Output> {
    CURRENT.scope(Current { id, notes: RefCell::default() }, answer)
}

pub fn id() -> RequestId {
    CURRENT.try_with(|current| current.id.clone()).unwrap_or_else(|_| RequestId::random())
}

pub fn take_notes() -> Notes {
    CURRENT.try_with(|current| current.notes.take()).unwrap_or_default()
}

pub(super) fn note_caller(caller: &Caller, needed: Role) {
    note(|notes| {
        notes.caller = Some(caller.lane);
        notes.is_write = needed > Role::Read;
    });
}

pub(super) fn note_action(action: &str) {
    note(|notes| notes.action = Some(action.to_owned()));
}

pub(super) fn note_error(error: &Error) {
    let code = serde_json::to_value(error.code).unwrap_or_default();
    let cloud_request_id = error.cloud.as_ref().and_then(|cloud| cloud.request_id.as_deref());
    note_error_code(code.as_str().unwrap_or_default(), cloud_request_id);
}

pub fn note_error_code(code: &str, cloud_request_id: Option<&str>) {
    note(|notes| {
        notes.error_code = Some(code.to_owned());
        if let Some(id) = cloud_request_id {
            notes.cloud_request_id = Some(id.to_owned());
        }
    });
}

/// An operation can take several calls. The log names the last, and the operation lists them all.
pub(super) fn note_operation(operation: &Operation) {
    note(|notes| {
        notes.operation_id = Some(operation.id.clone());
        notes.cloud_request_id = operation.cloud_request_ids.last().cloned();
    });
}

fn note(change: impl FnOnce(&mut Notes)) {
    let _ = CURRENT.try_with(|current| change(&mut current.notes.borrow_mut()));
}
