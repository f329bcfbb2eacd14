//! Reads the node groups that a cloud would serve.

use std::collections::BTreeMap;

use super::{Report, line};
use crate::cloud::groups::{Discovered, GroupProvider};
use crate::config::CloudSettings;
use crate::flow::budget::Priority;
use crate::model::node_group::Group;
use crate::text::quoted;

/// By id. A group that could not be read is `None`, and has been reported.
pub type Groups = BTreeMap<String, Option<Group>>;

/// Those in the cloud's `node_groups`.
pub async fn check_named(
    provider: &dyn GroupProvider,
    settings: &CloudSettings,
    report: &mut Report,
) -> anyhow::Result<Groups> {
    let mut ids = Vec::new();
    for group in &settings.node_groups {
        match provider.check_group_id(&group.id) {
            Ok(()) => ids.push(group.id.clone()),
            Err(cause) => report.fail(cause)?,
        }
    }
    let groups = read(provider, &ids, report).await?;
    if !settings.node_groups.is_empty() {
        let found = groups.values().flatten().count();
        line(format_args!("Found {found} of the {} node groups in the settings.", settings.node_groups.len()))?;
    }
    Ok(groups)
}

/// Adds the groups that have `discover_tags`. None if they cannot be listed.
pub async fn with_discovered(
    mut groups: Groups,
    provider: &dyn GroupProvider,
    settings: &CloudSettings,
    report: &mut Report,
) -> anyhow::Result<Option<Groups>> {
    if settings.discover_tags.is_empty() {
        return Ok(Some(groups));
    }
    let mut found = match provider.discover(&settings.discover_tags, Priority::Background.into()).await {
        Ok(found) => found,
        Err(error) => return report.fail(format_args!("`discover_tags`: {error}")).map(|()| None),
    };
    line(format_args!("Node groups that have `discover_tags`: {}.", found.len()))?;
    found.retain(|discovered| !groups.contains_key(&discovered.id));
    let mut unread = Vec::new();
    for Discovered { id, group } in found {
        match group {
            Some(read) => {
                if let Err(error) = &read {
                    report.fail(format_args!("node group {}: {error}", quoted(&id)))?;
                }
                groups.insert(id, read.ok());
            }
            None => unread.push(id),
        }
    }
    groups.extend(read(provider, &unread, report).await?);
    Ok(Some(groups))
}

async fn read(provider: &dyn GroupProvider, ids: &[String], report: &mut Report) -> anyhow::Result<Groups> {
    let mut groups = Groups::new();
    for batch in ids.chunks(provider.batch_sizes().groups) {
        let read = provider.read_groups(batch, Priority::Background.into()).await;
        for id in batch {
            let name = quoted(id);
            let mut found = None;
            match read.as_ref().map(|groups| groups.get(id)) {
                Ok(Some(Ok(group))) => found = Some(group.clone()),
                Ok(None) => report.fail(format_args!("node group {name}: this account and region have none"))?,
                Ok(Some(Err(error))) | Err(error) => report.fail(format_args!("node group {name}: {error}"))?,
            }
            groups.insert(id.clone(), found);
        }
    }
    Ok(groups)
}
