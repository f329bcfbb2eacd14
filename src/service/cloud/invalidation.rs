//! Makes the next read ask the cloud, or asks it at once. Both are recorded in the audit trail.

use super::{AwsServices, Cloud};
use crate::error::Error;
use crate::flow::budget::Priority;
use crate::model::audit::{Origin, StateChange, Topic};
use crate::model::node_group::GroupSelector;
use crate::service::author::Author;
use crate::service::node_groups::GroupView;
use crate::service::{CacheKind, audit};

const AWS_KINDS: [CacheKind; 3] = [CacheKind::Instances, CacheKind::Reservations, CacheKind::Images];

impl Cloud {
    /// Of one kind or all, and of one id or all. Of the node groups, only the author's.
    ///
    /// Returns how many entries it reached, for each kind that had any.
    pub async fn invalidate(
        &self,
        author: &Author,
        kind: Option<CacheKind>,
        id: Option<&str>,
    ) -> Result<Vec<(CacheKind, usize)>, Error> {
        let reached = self.drop_entries(&author.groups, kind, id)?;
        let id = id.map(str::trim);
        let summary = format!("invalidate {}", kind.map_or("all caches", <&str>::from));
        let instance = id.filter(|_| kind == Some(CacheKind::Instances)).map(str::to_owned);
        audit::record(&self.shared, StateChange { instance, ..self.audit_entry(author, "invalidate", id, summary) })
            .await;
        Ok(reached)
    }

    /// Reads everything that is kept about this cloud again, now. Of the node groups, only the author's.
    pub async fn refresh(&self, author: &Author) -> Result<(), Error> {
        let aws = async {
            let Some(aws) = &self.aws else { return Ok(()) };
            aws.invalidate_instances(None)?;
            aws.images.invalidate(None)?;
            let synced = aws.reservations.refresh().await;
            aws.node_classes.reconcile_all_soon();
            synced
        };
        // Caches are dropped even if a read fails.
        let recorded =
            audit::record(&self.shared, self.audit_entry(author, "refresh", None, "refresh the cloud".into()));
        let (groups, aws, ()) = tokio::join!(self.node_groups.scoped(&author.groups).refresh_all(), aws, recorded);
        groups.and(aws)
    }

    pub async fn refresh_group(&self, author: &Author, id: &str, priority: Priority) -> Result<GroupView, Error> {
        let group = self.node_groups.scoped(&author.groups).refresh_group(id, priority).await?;
        let entry = self.audit_entry(author, "refresh", Some(&group.id), "read the group again".into());
        audit::record(&self.shared, entry).await;
        Ok(group)
    }

    fn audit_entry(&self, author: &Author, action: &'static str, id: Option<&str>, summary: String) -> StateChange {
        let origin = Origin { client: &author.client, cloud: self.name(), at: self.shared.clock.now() };
        origin.change(Topic::Caches, action, id, summary)
    }

    fn drop_entries(
        &self,
        groups: &GroupSelector,
        kind: Option<CacheKind>,
        id: Option<&str>,
    ) -> Result<Vec<(CacheKind, usize)>, Error> {
        let mut reached = Vec::new();
        match kind {
            Some(kind) if AWS_KINDS.contains(&kind) => reached.push((kind, self.aws()?.invalidate(kind, id)?)),
            Some(kind) => reached.extend(self.node_groups.scoped(groups).invalidate(Some(kind), id)?),
            None if id.is_some() => return Err(Error::invalid("`id` needs `kind`, to say what it is the id of")),
            None => {
                if let Some(aws) = &self.aws {
                    for kind in AWS_KINDS {
                        reached.push((kind, aws.invalidate(kind, None)?));
                    }
                }
                reached.extend(self.node_groups.scoped(groups).invalidate(None, None)?);
            }
        }
        reached.retain(|(_, entries)| *entries > 0);
        Ok(reached)
    }
}

impl AwsServices {
    fn invalidate(&self, kind: CacheKind, id: Option<&str>) -> Result<usize, Error> {
        match kind {
            CacheKind::Reservations => self.reservations.invalidate(id),
            CacheKind::Images => self.images.invalidate(id),
            _ => self.invalidate_instances(id),
        }
    }

    /// Forwarded replies can describe instances. They notice by themselves when one id has changed.
    fn invalidate_instances(&self, id: Option<&str>) -> Result<usize, Error> {
        let instances = self.instances.invalidate(id)?;
        Ok(instances + if id.is_none() { self.forwarder.invalidate() } else { 0 })
    }
}
