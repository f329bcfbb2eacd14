//! Carries tools' own EC2 requests, writes included, under their own signatures.
//!
//! A request is sent once, whatever happens. Repeating it is the tool's business.

mod accounts;
mod touched;
mod write;

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use hyper::Request;

use self::accounts::Accounts;
use super::Shared;
use super::author::Author;
use super::forwarder::Forwarder;
use super::freezes::Freezes;
use super::instances::{Instances, Written};
use super::node_groups::NodeGroups;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::ec2::{Relay, Relayed};
use crate::cloud::{CloudError, Connection, WriteConditions};
use crate::error::{Code, Error};
use crate::flow::client_limit::ClientLimit;
use crate::flow::fair_queue::Lane;
use crate::model::ec2::Ec2Request;

/// Of one client. Counted apart, so that its reads never keep its writes out.
const MAX_READS: usize = 128;
const MAX_WRITES: usize = 1024;

pub struct Proxy {
    pub accounts: Accounts,
    hosts: Vec<String>,
    connection: Connection,
    shared: Shared,
    relay: Relay,
    instances: Arc<Instances>,
    forwarder: Arc<Forwarder>,
    node_groups: Arc<NodeGroups>,
    freezes: Arc<Freezes>,
    reads: ClientLimit,
    writes: ClientLimit,
}

/// A tool's request, as it was signed and as it is understood.
pub struct ToolRequest {
    pub signed: Request<Bytes>,
    pub meaning: Ec2Request,
    pub author: Author,
    pub lane: Lane,
}

impl Proxy {
    /// None where the settings leave it off.
    pub async fn start(
        shared: &Shared,
        connection: &Connection,
        instances: &Arc<Instances>,
        forwarder: &Arc<Forwarder>,
        node_groups: &Arc<NodeGroups>,
        freezes: &Arc<Freezes>,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        let settings = &connection.settings;
        let (Some(own), Some(sdk @ Sdk { verbatim_ec2: Some(verbatim), .. })) = (&settings.proxy, &connection.aws)
        else {
            return Ok(None);
        };
        // EC2 may not show yet what was written just before a restart, and a stored inventory may not either.
        let now = shared.clock.now();
        let since = instances.stored_until.unwrap_or(now).min(now) - 2 * settings.timeout - settings.lag_window;
        let written = shared.store.instances_written_since(&settings.name, since).await;
        instances.mark_written(&match written.context("cannot read the proxied writes")? {
            Some(ids) => Written { ids, ..Written::default() },
            None => Written { may_have_changed_any: true, ..Written::default() },
        });
        Ok(Some(Arc::new(Self {
            accounts: Accounts::new(connection, sdk),
            hosts: own.hosts.clone().unwrap_or_else(|| hosts_of(&connection.region)),
            connection: connection.clone(),
            shared: shared.clone(),
            relay: Relay::new(verbatim.clone(), connection.upstream.clone()),
            instances: instances.clone(),
            forwarder: forwarder.clone(),
            node_groups: node_groups.clone(),
            freezes: freezes.clone(),
            reads: ClientLimit::new(MAX_READS),
            writes: ClientLimit::new(MAX_WRITES),
        })))
    }

    pub fn serves_host(&self, host: &str) -> bool {
        self.hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
    }

    /// `outcome-unknown` means that a write was sent and no whole answer came. After any other
    /// error, nothing was changed.
    pub async fn send(self: &Arc<Self>, request: ToolRequest) -> Result<Relayed, Error> {
        let is_write = request.meaning.is_write();
        let (limit, most) = if is_write { (&self.writes, MAX_WRITES) } else { (&self.reads, MAX_READS) };
        let full = || Error::new(Code::Overloaded, format!("this client has {most} such calls in progress; slow down"));
        let permit = limit.try_acquire(&request.author.client).ok_or_else(full)?;
        if !is_write {
            let send_by = self.connection.upstream.deadline();
            let conditions = WriteConditions { send_by, is_allowed: &|| true, term: None };
            return Ok(self.relay.send(&request.meaning, request.signed, request.lane, conditions).await?);
        }
        // In a task of its own, so that it is recorded and shows in reads even if the tool leaves.
        let this = self.clone();
        let task = self.shared.tasks.spawn_cloud_write(async move {
            let _permit = permit;
            this.write(request).await
        });
        task.await.unwrap_or_else(|_| Err(outcome_unknown(&CloudError::unreadable("the gateway failed"))))
    }
}

fn outcome_unknown(cause: &CloudError) -> Error {
    Error::new(Code::OutcomeUnknown, format!("the write was sent, and may have taken effect: {cause}"))
}

fn hosts_of(region: &str) -> Vec<String> {
    if region.starts_with("cn-") {
        return vec![format!("ec2.{region}.amazonaws.com.cn"), format!("ec2.{region}.api.amazonwebservices.com.cn")];
    }
    vec![
        format!("ec2.{region}.amazonaws.com"),
        format!("ec2-fips.{region}.amazonaws.com"),
        format!("ec2.{region}.api.aws"),
    ]
}
