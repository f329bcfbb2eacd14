//! Other EC2 reads, sent on with the gateway's signature. Equal requests share one call and its
//! cached reply.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::instances::Instances;
use crate::clock::Moment;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{ActionNames, DESCRIBE_INSTANCES, Ec2, MAX_REPLY_BYTES};
use crate::cloud::{Action, CloudError, Connection, Kind};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::cache::{Cache, CacheStats, Cacheable, Observed, Policy, Served, WaitLimits, or_stale};
use crate::model::ec2::is_polled;
use crate::text::quoted;

/// Requests and replies together.
const CAPACITY_BYTES: u64 = 2 * MAX_REPLY_BYTES as u64;
const ENTRY_BYTES: usize = 1024;
/// A waiter that polls would otherwise wait out the whole `ttl`, or fail on a state that has passed.
const POLLED_TTL: Duration = Duration::from_secs(1);
/// No write of a tool changes these.
const CATALOGS: [&str; 5] = [
    "DescribeAvailabilityZones",
    "DescribeInstanceTypeOfferings",
    "DescribeInstanceTypes",
    "DescribeRegions",
    "DescribeSpotPriceHistory",
];
/// No change to an instance shows in these. The reply to any other action is outdated by one.
const UNRELATED_TO_INSTANCES: [&str; 19] = [
    "DescribeAccountAttributes",
    "DescribeDhcpOptions",
    "DescribeImages",
    "DescribeInternetGateways",
    "DescribeKeyPairs",
    "DescribeLaunchTemplates",
    "DescribeManagedPrefixLists",
    "DescribeNatGateways",
    "DescribeNetworkAcls",
    "DescribePlacementGroups",
    "DescribeReservedInstances",
    "DescribeSecurityGroupRules",
    "DescribeSecurityGroups",
    "DescribeSnapshots",
    "DescribeTransitGateways",
    "DescribeVpcAttribute",
    "DescribeVpcEndpoints",
    "DescribeVpcPeeringConnections",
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
    names: Arc<ActionNames>,
    replies: Replies,
    /// The same, kept only briefly.
    polled_replies: Replies,
    proxied_writes: Mutex<LastWrites>,
}

/// When tools last wrote through the proxy.
#[derive(Clone, Copy, Default)]
struct LastWrites {
    any: Option<Moment>,
    beyond_instances: Option<Moment>,
}

type Replies = Arc<Cache<Bytes, CachedReply, CloudError>>;

impl Forwarder {
    pub fn new(connection: &Connection, sdk: &Sdk, instances: Arc<Instances>) -> Self {
        let policy = connection.cache_policy(CAPACITY_BYTES);
        let brief = Policy { ttl: policy.ttl.min(POLLED_TTL), absent_ttl: policy.absent_ttl.min(POLLED_TTL), ..policy };
        let named = connection.settings.ec2_actions.names().chain(["DescribeInstances"]);
        Self {
            connection: connection.clone(),
            ec2: Ec2::new(sdk),
            instances,
            names: Arc::new(ActionNames::new("", named)),
            replies: Cache::new("ec2-actions", policy, connection.clock.clone()),
            polled_replies: Cache::new("polled-ec2-actions", brief, connection.clock.clone()),
            proxied_writes: Mutex::default(),
        }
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
        let names = self.names.clone();
        let sent = form.clone();
        let sent_name = name.to_owned();
        let load = move |at| async move {
            let result = upstream.read(&action, reader.priority, || ec2.forward(&sent_name, sent.clone())).await;
            names.learn(&sent_name, result.as_ref().err());
            match result {
                Err(error) if !matches!(error.kind, Kind::NotFound | Kind::Rejected) => Err(error),
                result => Ok(Observed { value: CachedReply { result, request_bytes: sent.len() }, at }),
            }
        };
        let (last_change, may_lag) = self.last_change_to(name);
        let is_brief = may_lag || is_polled(name, |parameter| parameters.contains_key(parameter));
        let replies = if is_brief { &self.polled_replies } else { &self.replies };
        let read = replies.get(&form, reader.freshness.not_before(last_change), load);
        // The cache refuses a reply from before the change, but it is better than none.
        let before_change = last_change.and_then(|_| replies.stale(&form, reader.freshness.into()));
        let stale = || before_change.clone().map(Served::into_stale);
        let Served { value, provenance } = or_stale(read, WaitLimits::from_now(), stale).await?;
        Ok(Served { value: value.result?, provenance })
    }

    pub fn note_proxied_write(&self, concerns_only_instances: bool) {
        let now = Some(self.connection.clock.moment());
        let mut writes = self.proxied_writes.lock();
        writes.any = now;
        if !concerns_only_instances {
            writes.beyond_instances = now;
        }
    }

    pub fn invalidate(&self) -> usize {
        self.replies.invalidate_all() + self.polled_replies.invalidate_all()
    }

    pub fn cache_stats(&self) -> [CacheStats; 2] {
        [self.replies.stats(), self.polled_replies.stats()]
    }

    /// Also says whether EC2 may not show a tool's write yet. A reply is then kept only briefly.
    fn last_change_to(&self, action: &str) -> (Option<Moment>, bool) {
        if CATALOGS.contains(&action) {
            return (None, false);
        }
        let writes = *self.proxied_writes.lock();
        let (written, changed) = if UNRELATED_TO_INSTANCES.contains(&action) {
            (writes.beyond_instances, None)
        } else {
            (writes.any, self.instances.last_change())
        };
        let may_lag = written.is_some_and(|at| self.connection.clock.since(at) < self.connection.settings.lag_window);
        (written.max(changed), may_lag)
    }

    fn allowed(&self, name: &str) -> Result<Action, Error> {
        if name != DESCRIBE_INSTANCES.name && !self.connection.settings.ec2_actions.allows(name) {
            let advice =
                "it serves DescribeInstances and the reads in its `ec2_actions` setting; send the rest to EC2 itself";
            return Err(Error::new(Code::Forbidden, format!("fleetgate does not forward {}: {advice}", quoted(name))));
        }
        Ok(self.names.action(name, false))
    }
}

fn encode_form(action: &str, parameters: &BTreeMap<String, String>) -> Bytes {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("Action", action).extend_pairs(parameters).finish().into()
}
