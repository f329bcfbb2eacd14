//! Freezes. Once one is acknowledged, no write that it covers begins another call to the cloud.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::RwLock;

use super::Shared;
use super::author::Author;
use super::idempotency::KeyPurpose;
use crate::error::{Code, Error, Remedy};
use crate::model::operation::{Freeze, Operation, OperationKind, Visibility};
use crate::text::{quoted, visible};

const MAX_FREEZES_PER_CLIENT: usize = 1000;
const MAX_REASON_CHARS: usize = 500;

pub struct Freezes {
    shared: Shared,
    /// As on disk, oldest first.
    in_force: RwLock<Vec<Freeze>>,
    /// Held from a change's checks until it is both on disk and in `in_force`.
    changing: tokio::sync::Mutex<()>,
}

/// Without `cloud` it covers every cloud, and without `node_group` every group.
pub struct FreezeRequest<'a> {
    pub cloud: Option<&'a str>,
    pub node_group: Option<&'a str>,
    pub reason: &'a str,
}

impl Freezes {
    pub fn new(shared: &Shared) -> Arc<Self> {
        Arc::new(Self { shared: shared.clone(), in_force: RwLock::default(), changing: Default::default() })
    }

    /// Call it before any cloud is started.
    pub async fn load(&self) -> anyhow::Result<()> {
        let _changing = self.changing.lock().await;
        *self.in_force.write() = self.shared.store.freezes().await.context("cannot read the freezes")?;
        Ok(())
    }

    /// Oldest first.
    pub fn list(&self, visibility: &Visibility) -> Vec<Freeze> {
        let in_force = self.in_force.read();
        in_force.iter().filter(|freeze| visibility.shows_freeze(freeze)).cloned().collect()
    }

    pub fn require_unfrozen(&self, cloud: &str, group: &str) -> Result<(), Error> {
        self.require_none(|freeze| freeze.covers(cloud, group))
    }

    /// A freeze of one group does not count.
    pub fn require_cloud_unfrozen(&self, cloud: &str) -> Result<(), Error> {
        self.require_none(|freeze| freeze.node_group.is_none() && freeze.covers(cloud, ""))
    }

    /// For a write whose group is not known.
    pub fn require_no_group_frozen(&self, cloud: &str) -> Result<(), Error> {
        self.require_none(|freeze| freeze.cloud.as_deref().is_none_or(|frozen| frozen == cloud))
    }

    fn require_none(&self, applies: impl Fn(&Freeze) -> bool) -> Result<(), Error> {
        let in_force = self.in_force.read();
        let Some(freeze) = in_force.iter().find(|freeze| applies(freeze)) else {
            return Ok(());
        };
        let detail = format!("writes here were frozen by {}: “{}”", freeze.client, visible(&freeze.reason));
        Err(Error::new(Code::Frozen, detail).with_remedy(Remedy::LiftFreeze(freeze.id.as_str().into())))
    }

    /// `check_target` says whether the cloud and the group exist.
    pub(super) async fn add(
        self: &Arc<Self>,
        author: Author,
        request: FreezeRequest<'_>,
        check_target: impl FnOnce(&Freeze) -> Result<(), Error>,
    ) -> Result<Freeze, Error> {
        let reason = request.reason.trim();
        if !(1..=MAX_REASON_CHARS).contains(&reason.chars().count()) {
            return Err(Error::invalid(format!("give a reason of 1 to {MAX_REASON_CHARS} characters")));
        }
        let freeze = Freeze {
            id: Freeze::new_id(),
            cloud: request.cloud.map(|name| name.trim().to_owned()),
            node_group: request.node_group.map(|id| id.trim().to_owned()),
            reason: reason.to_owned(),
            client: author.client.clone(),
            created_at: self.shared.clock.now(),
        };
        // Raised only inside the write, so that a repeat gets its recorded reply even if the group
        // has gone since.
        let checked = require_scope(&freeze, &author).and_then(|()| check_target(&freeze));
        let this = self.clone();
        let key = author.key.clone();
        let write = async move {
            checked?;
            let _changing = this.changing.lock().await;
            this.require_room(&freeze)?;
            let operation = this.operation(OperationKind::Freeze, &author, &freeze);
            this.shared.store.add_freeze(&freeze, &operation, author.key.as_ref()).await?;
            this.in_force.write().push(freeze.clone());
            Ok(freeze)
        };
        self.shared.idempotency.run_or_replay(key, KeyPurpose::Freeze, write).await
    }

    pub(super) async fn lift(self: &Arc<Self>, author: Author, visibility: Visibility, id: &str) -> Result<(), Error> {
        let this = self.clone();
        let id = id.trim().to_owned();
        let key = author.key.clone();
        let write = async move {
            let _changing = this.changing.lock().await;
            let visible = this.list(&visibility);
            let Some(freeze) = visible.iter().find(|freeze| freeze.id == id) else {
                let detail = format!("there is no freeze {}", quoted(&id));
                return Err(Error::new(Code::NotFound, detail).with_remedy(Remedy::ListFreezes));
            };
            require_scope(freeze, &author)?;
            if !visibility.contains(freeze) {
                let detail = "the frozen node group is not known to be this client's; ask an admin of every group";
                return Err(Error::new(Code::Forbidden, detail));
            }
            let operation = this.operation(OperationKind::Unfreeze, &author, freeze);
            this.shared.store.remove_freeze(&id, &operation, author.key.as_ref()).await?;
            this.in_force.write().retain(|freeze| freeze.id != id);
            Ok(())
        };
        self.shared.idempotency.run_or_replay(key, KeyPurpose::Freeze, write).await
    }

    /// A client at its limit is refused only what it has frozen already, so a refusal never leaves a group open.
    fn require_room(&self, new: &Freeze) -> Result<(), Error> {
        let in_force = self.in_force.read();
        let own: Vec<_> = in_force.iter().filter(|freeze| freeze.client == new.client).collect();
        if own.len() < MAX_FREEZES_PER_CLIENT {
            return Ok(());
        }
        let has_same_target = |freeze: &&Freeze| freeze.cloud == new.cloud && freeze.node_group == new.node_group;
        let Some(Freeze { id, .. }) = own.into_iter().find(has_same_target) else {
            return Ok(());
        };
        let detail =
            format!("this client has {MAX_FREEZES_PER_CLIENT} freezes, and {id} already freezes this; lift some");
        Err(Error::new(Code::LimitExceeded, detail))
    }

    fn operation(&self, kind: OperationKind, author: &Author, freeze: &Freeze) -> Operation {
        let verb = if kind == OperationKind::Freeze { "freeze" } else { "lift the freeze" };
        let operation = author.applied(kind, format!("{verb}: {}", freeze.reason), self.shared.clock.now());
        Operation { cloud: freeze.cloud.clone(), node_group: freeze.node_group.clone(), ..operation }
    }
}

fn require_scope(freeze: &Freeze, author: &Author) -> Result<(), Error> {
    if author.groups.is_limited() && (freeze.cloud.is_none() || freeze.node_group.is_none()) {
        let detail = "this client is limited to some node groups, so its freezes name a cloud and a node group";
        return Err(Error::new(Code::Forbidden, detail));
    }
    if freeze.cloud.is_none() && author.scope.is_some() {
        let detail = "this client is limited to some clouds, so its freezes name a cloud";
        return Err(Error::new(Code::Forbidden, detail));
    }
    Ok(())
}
