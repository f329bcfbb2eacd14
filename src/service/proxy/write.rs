//! One proxied write: checked, recorded, sent once, and then shown in every read.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Notify;

use super::{Proxy, ToolRequest, outcome_unknown};
use crate::cloud::WriteConditions;
use crate::cloud::aws::ec2::Relayed;
use crate::error::{Code, Error};
use crate::model::ec2::{Ec2Request, ProxiedWrite, ProxiedWriteState};
use crate::service::author::{Author, CallerDeadline};
use crate::service::instances::Written;
use crate::store::StoreError;

/// Between marks of a write that is still out after its tool has left.
const MARK_INTERVAL: Duration = Duration::from_millis(500);

impl Proxy {
    pub(super) async fn write(&self, request: ToolRequest) -> Result<Relayed, Error> {
        let ToolRequest { signed, meaning, author, lane } = request;
        let send_by = self.connection.upstream.deadline();
        self.require_permission(&author, &meaning, &Written::default())?;
        let mut touched = self.touched_by(&meaning, lane).await;
        self.require_permission(&author, &meaning, &touched)?;

        let cloud = &self.connection.settings.name;
        let mut record = ProxiedWrite::new(cloud, &author.client, &meaning.action, self.shared.clock.now());
        record.set_instances(&touched.ids, false);
        self.shared.store.save_proxied_write(&record).await.map_err(StoreError::without_doubt)?;

        let sent = Notify::new();
        let is_allowed =
            || self.require_permission(&author, &meaning, &touched).inspect(|()| sent.notify_one()).is_ok();
        let term = self.shared.store.term();
        let conditions = WriteConditions { send_by, is_allowed: &is_allowed, term: term.as_ref() };
        let result = tokio::select! {
            result = self.relay.send(&meaning, signed, lane, conditions) => result,
            never = self.show_if_abandoned(&sent, &author, &touched, &meaning) => match never {},
        };

        let error = result.as_ref().map_or_else(Some, |relayed| relayed.error.as_ref());
        record.state = match (&result, error) {
            (_, None) => ProxiedWriteState::Applied,
            (_, Some(error)) if error.may_have_applied() => ProxiedWriteState::Unknown,
            (Ok(_), Some(_)) => ProxiedWriteState::Failed,
            (Err(_), Some(_)) => ProxiedWriteState::NotSent,
        };
        if let Ok(Relayed { error: None, ids, .. }) = &result {
            self.add_reply(&mut touched, &meaning, ids);
        }
        let names_all = self.show_in_reads(&touched, &meaning, record.state);

        record.set_instances(&touched.ids, names_all);
        record.error_code = error.and_then(|error| error.code.clone());
        record.cloud_request_id = result.as_ref().ok().and_then(request_id);
        self.save_outcome(&record).await;
        match result {
            // EC2's own server error would have the SDK send it again.
            Ok(Relayed { error: Some(error), .. }) if error.may_have_applied() && !meaning.is_safe_to_repeat() => {
                Err(outcome_unknown(&error))
            }
            Ok(relayed) => Ok(relayed),
            Err(error) if error.may_have_applied() => Err(outcome_unknown(&error)),
            Err(error) => {
                Err(self.require_permission(&author, &meaning, &touched).err().unwrap_or_else(|| error.into()))
            }
        }
    }

    /// A tool that has given up on the reply may read while the call is still out.
    async fn show_if_abandoned(
        &self,
        sent: &Notify,
        author: &Author,
        touched: &Written,
        request: &Ec2Request,
    ) -> Infallible {
        let Some(deadline) = &author.deadline else { return std::future::pending().await };
        sent.notified().await;
        deadline.left.cancelled().await;
        loop {
            self.show_in_reads(touched, request, ProxiedWriteState::Unknown);
            self.shared.clock.sleep(MARK_INTERVAL).await;
        }
    }

    /// A freeze of one group, and a client's limit to some groups, bind a write that touches a node, or may.
    fn require_permission(&self, author: &Author, request: &Ec2Request, touched: &Written) -> Result<(), Error> {
        let cloud = &self.connection.settings.name;
        if !self.connection.settings.allow_writes {
            let detail = format!("this cloud is read-only; set `allow_writes = true` under [clouds.{cloud}]");
            return Err(Error::new(Code::WritesDisabled, detail));
        }
        self.freezes.require_cloud_unfrozen(cloud)?;
        // Repeating these cannot help, unlike a lookup that failed.
        let is_unknowable = request.has_unknown_target() || request.may_take_from_another();
        if is_unknowable || touched.may_have_changed_any {
            self.freezes.require_no_group_frozen(cloud)?;
            if author.groups.is_limited() {
                let detail =
                    "this client is limited to some node groups, and the write's instance could not be found out";
                return Err(Error::new(if is_unknowable { Code::Forbidden } else { Code::CloudUnavailable }, detail));
            }
        }
        for instance in &touched.ids {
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
}

fn request_id(relayed: &Relayed) -> Option<String> {
    let header = relayed.response.headers().get("x-amzn-requestid").and_then(|id| id.to_str().ok());
    header.map(str::to_owned).or_else(|| relayed.error.as_ref()?.request_id.clone())
}
