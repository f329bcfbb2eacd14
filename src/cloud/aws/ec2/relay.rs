//! Carries a tool's own request to EC2: once, unchanged, and under the tool's signature.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{Request, Response};

use super::action_names::ActionNames;
use crate::cloud::aws_sdk::{Verbatim, kind_of, parse_response};
use crate::cloud::{CloudError, Kind, Upstream, WriteConditions, run_blocking};
use crate::flow::budget::Priority;
use crate::flow::fair_queue::Lane;
use crate::model::ec2::Ec2Request;

/// Even their first call has a budget to itself, so that nothing delays a launch.
const KNOWN_ACTIONS: [&str; 5] =
    ["CreateFleet", "CreateLaunchTemplate", "CreateTags", "RunInstances", "TerminateInstances"];
/// A larger reply is no error of EC2's.
const MAX_ERROR_BYTES: usize = 1 << 20;

pub struct Relay {
    verbatim: Verbatim,
    upstream: Arc<Upstream>,
    names: ActionNames,
}

/// What EC2 answered, be it an error.
pub struct Relayed {
    pub response: Response<Bytes>,
    pub error: Option<CloudError>,
    /// Whatever in the reply to a write may be an id.
    pub ids: Vec<String>,
}

impl Relay {
    pub fn new(verbatim: Verbatim, upstream: Arc<Upstream>) -> Self {
        Self { verbatim, upstream, names: ActionNames::new("proxy:", KNOWN_ACTIONS) }
    }

    /// An error means that no whole answer came. See [`CloudError::may_have_applied`].
    pub async fn send(
        &self,
        meaning: &Ec2Request,
        signed: Request<Bytes>,
        lane: Lane,
        conditions: WriteConditions<'_>,
    ) -> Result<Relayed, CloudError> {
        let is_write = meaning.is_write();
        let mut answered = None;
        // EC2's refusal is an error to the budget and the counters, and an answer to the tool.
        let call = async {
            let response = self.verbatim.send(signed).await?;
            let relayed = answered.insert(run_blocking(move || read(response, is_write)).await??);
            relayed.error.clone().map_or(Ok(()), Err)
        };
        // Anyone who may read can send dry runs, and they must not delay the real thing.
        let name = if meaning.is_dry_run() { format!("{}DryRun", meaning.action) } else { meaning.action.clone() };
        let action = self.names.action(&name, is_write);
        let result = self.upstream.call_once(&action, Priority::Read(lane), conditions, call).await;
        self.names.learn(&name, result.as_ref().err());
        answered.ok_or_else(|| result.err().unwrap_or_else(|| CloudError::unreadable("there is none")))
    }
}

fn read(response: Response<Bytes>, is_write: bool) -> Result<Relayed, CloudError> {
    let mut ids = Vec::new();
    let mut error = None;
    if !response.status().is_success() {
        error = Some(refusal(&response)?);
    } else if is_write {
        let document = parse_response(response.body(), "Response").map_err(CloudError::unreadable)?;
        let may_be_id = |node: &roxmltree::Node| node.has_tag_name("item") || node.tag_name().name().ends_with("Id");
        let texts = document.descendants().filter(may_be_id).filter_map(|node| node.text());
        ids = texts.map(str::trim).filter(|text| text.contains('-')).map(str::to_owned).collect();
    }
    Ok(Relayed { response, error, ids })
}

/// Fails for what is not an error of EC2's, such as a load balancer's page. That says nothing of
/// whether a write was applied.
fn refusal(response: &Response<Bytes>) -> Result<CloudError, CloudError> {
    let status = response.status().as_u16();
    let foreign = || CloudError::unreadable(format_args!("status {status} came without EC2's error"));
    let body = Some(response.body()).filter(|body| body.len() <= MAX_ERROR_BYTES).ok_or_else(foreign)?;
    let document = parse_response(body, "Response").map_err(|_| foreign())?;
    let text = |name| document.descendants().find(|node| node.has_tag_name(name))?.text().map(str::to_owned);
    let code = text("Code").ok_or_else(foreign)?;
    // EC2 says that it is out of capacity with a server error, and has then done nothing.
    let kind = if code.starts_with("Insufficient") { Kind::Rejected } else { kind_of(&code, status) };
    let error = CloudError::new(kind, text("Message").unwrap_or_default());
    Ok(CloudError { code: Some(code), status: Some(status), request_id: text("RequestID"), ..error })
}
