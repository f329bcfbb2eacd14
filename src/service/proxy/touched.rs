//! Which instances a write touches: those that it names, that hold what it names, and that its
//! reply names.

use tokio::time::Instant;

use super::Proxy;
use crate::cloud::CallOptions;
use crate::flow::budget::Priority;
use crate::flow::fair_queue::Lane;
use crate::model::ec2::{Attachment, Ec2Request, ProxiedWriteState};
use crate::model::instance::InstanceId;
use crate::service::instances::Written;

/// No action names more, so the rest of a longer list is not looked up.
const MAX_ATTACHMENTS: usize = 3;

impl Proxy {
    /// Asked before the write is sent, since afterwards a detached thing has no holder.
    pub(super) async fn touched_by(&self, request: &Ec2Request, lane: Lane) -> Written {
        let mut touched = Written { ids: request.instances(), ..Written::default() };
        if !request.is_indirect() {
            return touched;
        }
        let names_its_instance = !touched.ids.is_empty();
        let holders = &self.instances.holders;
        // The write must not wait long for this, and can do without.
        let deadline = Some(Instant::now() + self.connection.settings.timeout / 5);
        let options = CallOptions { priority: Priority::Read(lane), deadline, attempts: Some(2) };
        for attachment in request.attachments().take(MAX_ATTACHMENTS) {
            if names_its_instance && !attachment.is_address() {
                continue;
            }
            match holders.last_seen(attachment) {
                Some(holder) => touched.ids.push(holder),
                None => match holders.ask_ec2(attachment, options).await {
                    Ok(found) => touched.ids.extend(found),
                    Err(_) => touched.may_have_changed_any = true,
                },
            }
        }
        touched.may_have_changed_any |= request.may_take_from_another();
        touched
    }

    /// Has every read show a write that has ended in `state`, or whose tool has stopped waiting.
    ///
    /// Returns whether the touched ids are all that it may have changed.
    pub(super) fn show_in_reads(&self, touched: &Written, request: &Ec2Request, state: ProxiedWriteState) -> bool {
        let mut written = touched.clone();
        // Only its reply would have named its instance.
        written.may_have_changed_any |= request.has_unknown_target() && touched.ids.is_empty();
        match state {
            ProxiedWriteState::NotSent => return true,
            // It may have acted in part on what it names, but is no reason to distrust every cache.
            ProxiedWriteState::Failed => written.may_have_changed_any = false,
            ProxiedWriteState::Unknown => written.may_have_launched_more = request.is_launch(),
            ProxiedWriteState::Applied => {}
        }
        self.instances.mark_written(&written);
        if request.may_attach() {
            request.attachments().for_each(|attachment| self.instances.holders.forget_answer(attachment));
        }
        let has_instances = request.is_launch() || !touched.ids.is_empty();
        self.forwarder.note_proxied_write(has_instances && !request.changes_other_resources());
        !written.may_have_changed_any && !written.may_have_launched_more
    }

    /// Adds what a successful reply shows. `ids` are those in it.
    pub(super) fn add_reply(&self, touched: &mut Written, request: &Ec2Request, ids: &[String]) {
        touched.ids.extend(ids.iter().filter_map(|id| id.parse::<InstanceId>().ok()));
        touched.ids.sort_unstable();
        touched.ids.dedup();
        // EC2 may be slow to show a new attachment, and the next write may name only that.
        if let [instance] = touched.ids[..]
            && request.may_attach()
        {
            let in_reply = ids.iter().filter_map(|id| Attachment::parse(id));
            let named = request.attachments().filter(|_| !request.is_launch());
            named.chain(in_reply).for_each(|attachment| self.instances.holders.remember(attachment, instance));
        }
    }
}
