//! EC2 calls whose replies are kept as EC2 sent them.
//!
//! Each method is one attempt, which its caller makes through `Upstream`.

mod action_names;
mod buffers;
mod instance_page;
mod raw_body;
mod relay;

use std::collections::HashSet;

use aws_sdk_ec2::types::Filter;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;

pub use self::action_names::ActionNames;
pub use self::buffers::Buffers;
pub use self::instance_page::InstancePage;
use self::raw_body::RawBody;
pub use self::relay::{Relay, Relayed};
pub use crate::cloud::aws_sdk::MAX_REPLY_BYTES;
use crate::cloud::aws_sdk::{Sdk, classify, parse_response};
use crate::cloud::{Action, CloudError, run_blocking};
use crate::model::instance::{FilterSet, InstanceId};

pub const DESCRIBE_INSTANCES: Action = Action::new("DescribeInstances");
const PAGE_SIZE: i32 = 1000;

#[derive(Clone)]
pub struct Ec2 {
    client: aws_sdk_ec2::Client,
}

impl Ec2 {
    pub fn new(sdk: &Sdk) -> Self {
        Self { client: sdk.ec2.clone() }
    }

    /// One page. Without ids it lists everything that the filters select.
    pub async fn describe_instances(
        &self,
        ids: &[InstanceId],
        filters: &FilterSet,
        token: Option<&str>,
        buffers: &Buffers,
    ) -> Result<InstancePage, CloudError> {
        let mut request = self.client.describe_instances().set_next_token(token.map(str::to_owned));
        // EC2 refuses a page size beside ids.
        request = match ids {
            [] => request.max_results(PAGE_SIZE),
            ids => request.set_instance_ids(Some(ids.iter().map(ToString::to_string).collect())),
        };
        if filters.includes_managed() {
            request = request.include_managed_resources(true);
        }
        for (name, values) in filters.iter() {
            let values = values.iter().cloned().collect();
            request = request.filters(Filter::builder().name(name).set_values(Some(values)).build());
        }
        let body = RawBody::new(buffers);
        request.customize().interceptor(body.clone()).send().await.map_err(classify)?;
        InstancePage::new(body.bytes()).map_err(CloudError::unreadable)
    }

    /// Sends any form-encoded request with the gateway's own signature.
    pub async fn forward(&self, action: &str, form: Bytes) -> Result<Bytes, CloudError> {
        let body = RawBody::default();
        // EC2's actions share an endpoint and an error format, so any of them can carry the form.
        let carrier = self.client.describe_instances().customize().interceptor(body.clone());
        let request = carrier.mutate_request(move |request| {
            request.headers_mut().insert("content-length", form.len().to_string());
            *request.body_mut() = SdkBody::from(form.clone());
        });
        request.send().await.map_err(classify)?;
        let xml = body.bytes();
        let root = format!("{action}Response");
        run_blocking(move || {
            parse_response(&xml, &root).map_err(CloudError::unreadable)?;
            Ok(Bytes::copy_from_slice(&xml))
        })
        .await?
    }
}

/// What is wrong with the ids for which EC2 failed a whole call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdFault {
    Unknown,
    Malformed,
}

/// The fault, and the ids that the error names. It may name all the bad ids, some of them or none.
pub fn blamed_ids(error: &CloudError) -> Option<(IdFault, HashSet<InstanceId>)> {
    let fault = match error.code.as_deref()? {
        "InvalidInstanceID.NotFound" => IdFault::Unknown,
        "InvalidInstanceID.Malformed" => IdFault::Malformed,
        _ => return None,
    };
    let words = error.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    Some((fault, words.filter_map(|word| word.parse().ok()).collect()))
}

/// Whether EC2 refused a call because of the filters in it.
pub fn blames_filters(error: &CloudError) -> bool {
    ["InvalidParameterValue", "InvalidFilter", "FilterLimitExceeded"].iter().any(|code| error.has_code(code))
}
