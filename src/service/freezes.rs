//! Freezes. Once one is acknowledged, no write that it covers begins another call to the cloud.

use super::{Author, Operations, is_visible};
use crate::error::{Code, Error, Remedy};
use crate::model::operation::{Freeze, Operation, OperationKind};
use crate::service::Fleet;
use crate::service::idempotency::KeyPurpose;
use crate::text::quoted;

const MAX_FREEZES_PER_CLIENT: usize = 1000;
const MAX_REASON_CHARS: usize = 500;

impl Operations {
    /// Those that bear on the clouds in `scope`, oldest first.
    pub fn freezes(&self, scope: Option<&[String]>) -> Vec<Freeze> {
        self.freezes.read().iter().filter(|freeze| is_visible(freeze.cloud.as_ref(), scope)).cloned().collect()
    }

    pub fn require_unfrozen(&self, cloud: &str, group: &str) -> Result<(), Error> {
        let freezes = self.freezes.read();
        let Some(Freeze { id, client, reason, .. }) = freezes.iter().find(|it| it.covers(cloud, group)) else {
            return Ok(());
        };
        let detail = format!("`{client}` froze writes here: {reason:?}");
        Err(Error::new(Code::Frozen, detail).with_remedy(Remedy::LiftFreeze(id.as_str().into())))
    }

    /// Past its limit a client is refused only a place that it has frozen already, so a refusal leaves nothing open.
    fn require_room(&self, new: &Freeze) -> Result<(), Error> {
        let freezes = self.freezes.read();
        let own = || freezes.iter().filter(|freeze| freeze.client == new.client);
        let same_place = own().find(|freeze| freeze.cloud == new.cloud && freeze.node_group == new.node_group);
        match same_place {
            Some(Freeze { id, .. }) if own().count() >= MAX_FREEZES_PER_CLIENT => {
                let detail = format!(
                    "this client has {MAX_FREEZES_PER_CLIENT} freezes, and {id} already freezes this; lift some"
                );
                Err(Error::new(Code::LimitExceeded, detail))
            }
            _ => Ok(()),
        }
    }

    fn freeze_entry(&self, kind: OperationKind, author: &Author, freeze: &Freeze) -> Operation {
        let verb = if kind == OperationKind::Freeze { "freeze" } else { "lift the freeze" };
        let entry = self.entry(kind, author, format!("{verb}: {}", freeze.reason));
        Operation { cloud: freeze.cloud.clone(), node_group: freeze.node_group.clone(), ..entry }
    }
}

impl Fleet {
    /// Without `cloud` it covers every cloud, and without `node_group` every group.
    pub async fn freeze(
        &self,
        author: Author,
        cloud: Option<&str>,
        node_group: Option<&str>,
        reason: &str,
    ) -> Result<Freeze, Error> {
        let (cloud, node_group, reason) = (cloud.map(str::trim), node_group.map(str::trim), reason.trim());
        if !(1..=MAX_REASON_CHARS).contains(&reason.chars().count()) {
            return Err(Error::invalid(format!("give a `reason` of 1 to {MAX_REASON_CHARS} characters")));
        }
        let freeze = Freeze {
            id: Freeze::new_id(),
            cloud: cloud.map(str::to_owned),
            node_group: node_group.map(str::to_owned),
            reason: reason.to_owned(),
            client: author.client.clone(),
            created_at: self.shared.clock.now(),
        };
        let coverage = self.check_coverage(&freeze, &author);
        let operations = self.operations.clone();
        let key = author.key.clone();
        let write = async move {
            coverage?;
            let _changing = operations.changing_freezes.lock().await;
            operations.require_room(&freeze)?;
            let entry = operations.freeze_entry(OperationKind::Freeze, &author, &freeze);
            operations.shared.store.add_freeze(&freeze, &entry, author.key.as_ref()).await?;
            operations.freezes.write().push(freeze.clone());
            Ok(freeze)
        };
        self.shared.idempotency.run_or_replay(key, KeyPurpose::Freeze, write).await
    }

    pub async fn unfreeze(&self, author: Author, id: &str) -> Result<(), Error> {
        let (operations, id, key) = (self.operations.clone(), id.trim().to_owned(), author.key.clone());
        let write = async move {
            let _changing = operations.changing_freezes.lock().await;
            let freeze = operations.freezes(author.scope.as_deref()).into_iter().find(|freeze| freeze.id == id);
            let missing = || format!("there is no freeze {}", quoted(&id));
            let freeze =
                freeze.ok_or_else(|| Error::new(Code::NotFound, missing()).with_remedy(Remedy::ListFreezes))?;
            require_reach(&freeze, &author)?;
            let entry = operations.freeze_entry(OperationKind::Unfreeze, &author, &freeze);
            operations.shared.store.remove_freeze(&id, &entry, author.key.as_ref()).await?;
            operations.freezes.write().retain(|freeze| freeze.id != id);
            Ok(())
        };
        self.shared.idempotency.run_or_replay(key, KeyPurpose::Freeze, write).await
    }

    /// A mistyped name would make a freeze that stops nothing, and nobody would notice until it mattered.
    fn check_coverage(&self, freeze: &Freeze, author: &Author) -> Result<(), Error> {
        require_reach(freeze, author)?;
        let mut covered =
            self.clouds.iter().filter(|(name, _)| is_visible(Some(name), author.scope.as_deref())).collect::<Vec<_>>();
        if let Some(cloud) = &freeze.cloud {
            covered.retain(|(name, _)| *name == cloud);
            if covered.is_empty() {
                let detail = format!("there is no cloud {}", quoted(cloud));
                return Err(Error::new(Code::UnknownCloud, detail).with_remedy(Remedy::ListClouds));
            }
        }
        match &freeze.node_group {
            Some(group) if !covered.iter().any(|(_, cloud)| cloud.node_groups.may_have(group)) => {
                let detail = format!("there is no node group {} to freeze; check its id", quoted(group));
                Err(Error::new(Code::NotFound, detail))
            }
            _ => Ok(()),
        }
    }
}

fn require_reach(freeze: &Freeze, author: &Author) -> Result<(), Error> {
    if freeze.cloud.is_none() && author.scope.is_some() {
        return Err(Error::new(
            Code::Forbidden,
            "this client is limited to some clouds, so its freezes name a `cloud`",
        ));
    }
    Ok(())
}
