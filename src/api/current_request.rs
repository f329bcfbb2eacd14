//! The request that this task is answering: its id, and what its door has learned for the log and the figures.
//!
//! This is task-local because the id is needed where no request is at hand, as in `IntoResponse`,
//! and because the notes must outlive a handler that is dropped when its caller leaves.

use std::cell::RefCell;
use std::time::Duration;

use axum::http::HeaderValue;
use bytes::Bytes;

use super::http_status::status_of;
use crate::auth::Caller;
use crate::config::Role;
use crate::error::Error;
use crate::flow::cache::Source;
use crate::flow::fair_queue::Lane;
use crate::model::ec2::Ec2Request;
use crate::model::instance::FilterSet;
use crate::model::operation::Operation;
use crate::request_calls;
use crate::status::{InstanceRead, SEPARATOR};

tokio::task_local! {
    /// Boxed, since each poll moves it in and out.
    static CURRENT: Box<Current>;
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
        // `from_bytes` would allocate a second time when the id is first cloned.
        Self(HeaderValue::from_maybe_shared(Bytes::from_owner(id)).expect("hex digits are valid in a header"))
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
    /// `None` unless it counts as a request to a cloud.
    pub addressed: Option<Addressed>,
    /// The cloud that it is listed under if it goes wrong, where `addressed` names none or several.
    pub concerned_cloud: Option<String>,
    /// Whether it asked other clouds beside that one.
    pub asked_other_clouds: bool,
    /// The action of an EC2 request, as the caller wrote it.
    pub action: Option<String>,
    /// On the other doors, what it asked without any ids.
    pub route: Option<String>,
    /// Each is followed by [`SEPARATOR`].
    pub filter_names: String,
    pub instances: Option<InstanceRead>,
    /// The oldest answer that its reader takes.
    pub max_age: Option<Duration>,
    /// Where its answer came from.
    pub source: Option<Source>,
    /// Whether it waits for a change.
    pub waits: bool,
    /// Why it was refused or failed. The status does not always tell, since the dashboard may
    /// answer with a redirect.
    pub error_code: Option<String>,
    pub error_detail: Option<String>,
    /// Whether that error is the fault of the gateway or the cloud.
    pub has_failed: bool,
    pub operation_id: Option<String>,
    pub cloud_code: Option<String>,
    pub cloud_request_id: Option<String>,
}

/// The clouds that a request used.
pub enum Addressed {
    One(String),
    Several,
}

impl Addressed {
    pub fn only_cloud(&self) -> Option<&str> {
        match self {
            Self::One(cloud) => Some(cloud),
            Self::Several => None,
        }
    }
}

/// Runs `answer` as the request with this id.
pub fn scope<F: Future>(id: RequestId, answer: F) -> impl Future<Output = F::Output> {
    CURRENT.scope(Box::new(Current { id, notes: RefCell::default() }), request_calls::scope(answer))
}

pub fn id() -> RequestId {
    CURRENT.try_with(|current| current.id.clone()).unwrap_or_else(|_| RequestId::random())
}

/// `read` must note nothing.
pub fn read_notes(read: impl FnOnce(&Notes)) {
    let _ = CURRENT.try_with(|current| read(&current.notes.borrow()));
}

pub(super) fn note_caller(caller: &Caller, needed: Role) {
    note(|notes| {
        notes.caller = Some(caller.lane);
        notes.is_write = needed > Role::Read;
    });
}

pub(super) fn note_cloud(name: &str) {
    note(|notes| match &notes.addressed {
        None => notes.addressed = Some(Addressed::One(name.to_owned())),
        Some(earlier) if earlier.only_cloud() == Some(name) => {}
        Some(_) => notes.addressed = Some(Addressed::Several),
    });
}

/// The caller can read this name back, so pass only a cloud in its scope.
pub(super) fn note_concerned_cloud(name: &str) {
    note(|notes| notes.concerned_cloud = Some(name.to_owned()));
}

pub(super) fn note_failed_cloud(name: &str, asked: &[String]) {
    note_concerned_cloud(name);
    note(|notes| notes.asked_other_clouds = asked.len() > 1);
}

pub(super) fn note_action(request: &Ec2Request) {
    let is_name = |parameter: &str| parameter.starts_with("Filter.") && parameter.ends_with(".Name");
    let mut names = Vec::from_iter(request.parameters.iter().filter(|(key, _)| is_name(key)).map(|(_, name)| name));
    names.sort_unstable();
    note(|notes| {
        notes.action = Some(request.action.clone());
        notes.filter_names = joined(names);
    });
}

pub(super) fn note_route(route: String) {
    note(|notes| notes.route = Some(route));
}

pub(super) fn note_instance_read(by_id: bool, filters: &FilterSet) {
    note(|notes| {
        notes.filter_names = joined(filters.iter().map(|(name, _)| name));
        notes.instances = Some(InstanceRead { by_id, filters: filters.clone() });
    });
}

fn joined<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().fold(String::new(), |mut joined, name| {
        joined.push_str(name);
        joined.push(SEPARATOR);
        joined
    })
}

pub(super) fn note_max_age(max_age: Option<Duration>) {
    note(|notes| notes.max_age = max_age);
}

/// A read that waits keeps the source of its first read, since its later looks at the cache are always hits.
pub(super) fn note_source(source: Source) {
    note(|notes| {
        if !notes.waits {
            notes.source = Some(source);
        }
    });
}

pub(super) fn note_waiting() {
    note(|notes| notes.waits = true);
}

pub(super) fn note_error(error: &Error) {
    let code = serde_json::to_value(error.code).unwrap_or_default();
    note_error_text(code.as_str().unwrap_or_default(), &error.detail);
    note(|notes| notes.has_failed = status_of(error.code).is_server_error());
    if let Some(cloud) = &error.cloud {
        note_cloud_error(cloud.code.as_deref(), cloud.request_id.as_deref());
    }
}

pub(super) fn note_error_text(code: &str, detail: &str) {
    note_error_code(code);
    note(|notes| notes.error_detail = Some(detail.to_owned()));
}

pub fn note_error_code(code: &str) {
    note(|notes| notes.error_code = Some(code.to_owned()));
}

pub(super) fn note_cloud_error(code: Option<&str>, request_id: Option<&str>) {
    note(|notes| {
        notes.cloud_code = code.map(str::to_owned);
        if let Some(id) = request_id {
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
