//! Other EC2 reads, sent on with the gateway's signature. Equal requests share one call and its
//! cached reply.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::instances::Instances;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{DESCRIBE_INSTANCES, Ec2, MAX_REPLY_BYTES};
use crate::cloud::{Action, CloudError, Connection, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::cache::{Cache, CacheStats, Cacheable, Observed, Served, WaitLimits, or_stale};
use crate::text::quoted;

/// Requests and replies together.
const CAPACITY_BYTES: u64 = 2 * MAX_REPLY_BYTES as u64;
const ENTRY_BYTES: usize = 1024;
/// No change to an instance shows in these. The reply to any other action is outdated by one.
const UNRELATED_TO_INSTANCES: [&str; 6] = [
    "DescribeAvailabilityZones",
    "DescribeImages",
    "DescribeInstanceTypes",
    "DescribeRegions",
    "DescribeSecurityGroups",
    "DescribeVpcs",
];

/// EC2's reply, or its refusal of the request itself, which is an answer too and is kept briefly.
#[derive(Clone)]
struct CachedReply {
    result: Result<Bytes, CloudError>,
    request_bytes: usize,
}

impl Cacheable for CachedReply {
    fn is_absent(&self) -> bool {
        self.result.is_err()
    }

    fn weight(&self) -> u64 {
        let reply_bytes = self.result.as_ref().map_or_else(|error| error.message.len(), Bytes::len);
        (ENTRY_BYTES + self.request_bytes + reply_bytes) as u64
    }
}

pub struct Forwarder {
    connection: Connection,
    ec2: Ec2,
    instances: Arc<Instances>,
    replies: Arc<Cache<Bytes, CachedReply, CloudError>>,
}

impl Forwarder {
    pub fn new(connection: &Connection, sdk: &Sdk, instances: Arc<Instances>) -> Self {
        let replies = Cache::new("ec2-actions", connection.cache_policy(CAPACITY_BYTES), connection.clock.clone());
        Self { connection: connection.clone(), ec2: Ec2::new(sdk), instances, replies }
    }

    /// `parameters` must not hold the action, so that the one that was checked is the one that is
    /// sent.
    pub async fn forward(
        &self,
        name: &str,
        parameters: &BTreeMap<String, String>,
        reader: Reader,
    ) -> Result<Served<Bytes>, Error> {
        let action = self.allowed(name)?;
        let form = encode_form(name, parameters);
        let ec2 = self.ec2.clone();
        let upstream = self.connection.upstream.clone();
        let sent = form.clone();
        let load = move |at| async move {
            match upstream.read(&action, reader.priority, || ec2.forward(&action.name, sent.clone())).await {
                Err(error) if !matches!(error.kind, Kind::NotFound | Kind::Rejected) => Err(error),
                result => Ok(Observed { value: CachedReply { result, request_bytes: sent.len() }, at }),
            }
        };
        let last_change = self.instances.last_change().filter(|_| !UNRELATED_TO_INSTANCES.contains(&name));
        let read = self.replies.get(&form, reader.freshness.not_before(last_change), load);
        // The cache refuses a reply from before the change, but it is better than none.
        let before_change = last_change.and_then(|_| self.replies.stale(&form, reader.freshness.into()));
        let stale = || before_change.clone().map(Served::into_stale);
        let Served { value, provenance } = or_stale(read, WaitLimits::from_now(), stale).await?;
        Ok(Served { value: value.result?, provenance })
    }

    pub fn invalidate(&self) {
        self.replies.invalidate_all();
    }

    pub fn cache_stats(&self) -> CacheStats {
        self.replies.stats()
    }

    fn allowed(&self, name: &str) -> Result<Action, Error> {
        let is_listed = self.connection.settings.ec2_actions.iter().any(|allowed| allowed == name);
        if name != DESCRIBE_INSTANCES.name && !is_listed {
            let advice =
                "it serves DescribeInstances and the reads in its `ec2_actions` setting; send the rest to EC2 itself";
            return Err(Error::new(Code::Forbidden, format!("fleetgate does not forward {}: {advice}", quoted(name))));
        }
        Ok(Action { name: name.to_owned().into(), bucket: name.to_owned().into(), is_optional: true })
    }
}

fn encode_form(action: &str, parameters: &BTreeMap<String, String>) -> Bytes {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("Action", action).extend_pairs(parameters).finish().into()
}
