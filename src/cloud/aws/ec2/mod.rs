//! EC2 calls whose replies are kept as EC2 sent them. Each method is one attempt; the caller holds the budget.

mod instance_xml;
mod raw_reply;

use std::collections::HashSet;
use std::sync::Arc;

use aws_sdk_ec2::types::Filter;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;

pub use self::instance_xml::Page;
use self::raw_reply::RawReply;
pub use super::http::MAX_REPLY_BYTES;
use super::whole_reply::parse_response;
use super::{Sdk, classify};
use crate::cloud::{Action, CloudError, Connection, PermissionCheck, run_blocking};
use crate::flow::budget::Priority;
use crate::model::instance::{FilterSet, InstanceId, Records};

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
        records: &Arc<Records>,
    ) -> Result<Page, CloudError> {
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
            request = request
                .filters(Filter::builder().name(name).set_values(Some(values.iter().cloned().collect())).build());
        }
        let reply = RawReply::default();
        let records = records.clone();
        request.customize().interceptor(reply.clone()).send().await.map_err(classify)?;
        run_blocking(move || instance_xml::parse_page(&reply.bytes(), &records)).await?
    }

    /// Sends any form-encoded request with the gateway's own signature.
    pub async fn forward(&self, action: &str, form: Bytes) -> Result<Bytes, CloudError> {
        let reply = RawReply::default();
        // All of EC2's actions share one endpoint and one error format, so any operation can carry the form.
        let carrier = self.client.describe_instances().customize().interceptor(reply.clone());
        let request = carrier.mutate_request(move |request| {
            request.headers_mut().insert("content-length", form.len().to_string());
            *request.body_mut() = SdkBody::from(form.clone());
        });
        request.send().await.map_err(classify)?;
        let (xml, root) = (reply.bytes(), format!("{action}Response"));
        run_blocking(move || {
            parse_response(&xml, &root).map_err(CloudError::unreadable)?;
            Ok(Bytes::copy_from_slice(&xml))
        })
        .await?
    }
}

/// Why EC2 failed a whole call for the sake of some ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdFault {
    Unknown,
    Malformed,
}

/// The fault, and the ids that the error names: all of those at fault, some, or none.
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

pub async fn check_permission(connection: &Connection, sdk: &Sdk) -> PermissionCheck {
    let call = || async { sdk.ec2.describe_instances().max_results(5).send().await.map_err(classify) };
    let result = connection.upstream.read(&DESCRIBE_INSTANCES, Priority::Background, call).await;
    PermissionCheck::new("ec2:DescribeInstances", result)
}
