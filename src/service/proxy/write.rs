//! One proxied write: checked, recorded, sent once, and then shown in every read.

use super::{Proxy, ToolRequest, outcome_unknown};
use crate::cloud::aws::ec2::Relayed;
use crate::cloud::{CloudError, WriteConditions};
use crate::error::{Code, Error};
use crate::model::ec2::{ProxiedWrite, ProxiedWriteState};
use crate::model::instance::InstanceId;
use crate::service::author::{Author, CallerDeadline};

impl Proxy {
    pub(super) async fn write(&self, request: ToolRequest) -> Result<Relayed, Error> {
        let ToolRequest { signed, meaning, author, lane } = request;
        let send_by = self.connection.upstream.deadline();
        self.require_permission(&author, &[])?;
        let mut touched = self.touched_by(&meaning, lane).await;
        self.require_permission(&author, &touched.ids)?;

        let cloud = &self.connection.settings.name;
        let now = self.shared.clock.now();
        let mut record = ProxiedWrite::new(cloud, &author.client, &meaning.action, touched.ids.clone(), now);
        self.shared.store.save_proxied_write(&record).await?;

        let is_allowed = || {
            let is_allowed = self.require_permission(&author, &touched.ids).is_ok();
            if is_allowed {
                // The tool may give up on the reply, and read while the call is still out.
                self.instances.mark_written(&touched);
            }
            is_allowed
        };
        let result =
            self.relay.send(&meaning, signed, lane, WriteConditions { send_by, is_allowed: &is_allowed }).await;

        let error = result.as_ref().map_or_else(Some, |relayed| relayed.error.as_ref());
        record.state = match (&result, error) {
            (_, None) => ProxiedWriteState::Applied,
            (_, Some(error)) if error.may_have_applied() => ProxiedWriteState::Unknown,
            (Ok(_), Some(_)) => ProxiedWriteState::Failed,
            (Err(_), Some(_)) => ProxiedWriteState::NotSent,
        };
        if let Ok(relayed @ Relayed { error: None, .. }) = &result {
            self.add_reply(&mut touched, &meaning, &relayed.ids);
        }
        if record.state != ProxiedWriteState::NotSent {
            let is_unknown = record.state == ProxiedWriteState::Unknown;
            touched.may_have_launched_more = is_unknown && meaning.is_launch();
            // Only its reply would have named its instance.
            let names_nothing = touched.ids.is_empty() && meaning.attachments().next().is_none();
            touched.may_have_changed_any |= meaning.is_indirect() && names_nothing;
            self.instances.mark_written(&touched);
            self.forwarder.note_proxied_write();
        }

        record.instances.clone_from(&touched.ids);
        record.error_code = error.and_then(|error| error.code.clone());
        record.cloud_request_id = result.as_ref().ok().and_then(request_id);
        self.save_outcome(&record).await;
        result.map_err(|error| self.explain(error, &author, &touched.ids))
    }

    /// A freeze of one group, and a client's limit to some groups, bind a write that touches a node.
    fn require_permission(&self, author: &Author, instances: &[InstanceId]) -> Result<(), Error> {
        let cloud = &self.connection.settings.name;
        if !self.connection.settings.allow_writes {
            let detail = format!("this cloud is read-only; set `allow_writes = true` under [clouds.{cloud}]");
            return Err(Error::new(Code::WritesDisabled, detail));
        }
        self.freezes.require_cloud_unfrozen(cloud)?;
        for instance in instances {
            let Some(group) = self.node_groups.last_group_of(instance.as_str()) else { continue };
            if !author.groups.matches(&group.id, Some(&group)) {
                let detail = format!("{instance} is a node of a group that `{}` may not change", author.client);
                return Err(Error::new(Code::Forbidden, detail));
            }
            self.freezes.require_unfrozen(cloud, &group.id)?;
        }
        if author.deadline.as_ref().is_some_and(CallerDeadline::has_passed) {
            return Err(Error::new(Code::Timeout, "the caller gave up before the call could be sent"));
        }
        Ok(())
    }

    /// The tool needs EC2's answer whether or not this works. The record then stays `unknown`.
    async fn save_outcome(&self, record: &ProxiedWrite) {
        if let Err(error) = self.shared.store.save_proxied_write(record).await {
            tracing::warn!(id = record.id, error = ?error.to_string(), "the outcome of a proxied write could not be saved");
        }
        tracing::info!(
            id = record.id,
            cloud = record.cloud,
            client = record.client,
            action = record.action,
            state = <&str>::from(record.state),
            cloud_request_id = record.cloud_request_id,
            "write"
        );
    }

    fn explain(&self, error: CloudError, author: &Author, instances: &[InstanceId]) -> Error {
        if error.may_have_applied() {
            return outcome_unknown(&error);
        }
        self.require_permission(author, instances).err().unwrap_or_else(|| error.into())
    }
}

fn request_id(relayed: &Relayed) -> Option<String> {
    let header = relayed.response.headers().get("x-amzn-requestid").and_then(|id| id.to_str().ok());
    header.map(str::to_owned).or_else(|| relayed.error.as_ref()?.request_id.clone())
}
