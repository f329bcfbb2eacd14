//! Reads groups with their instances, which Tencent lists separately.
//!
//! Each group is complete, or has an error of its own.

use std::collections::HashMap;

use futures::future::join_all;

use super::api::Api;
use super::group::{Instance, ScalingGroup};
use super::listing::{GROUPS, INSTANCES, Item, MAX_FILTER_VALUES, filter};
use crate::cloud::{CallOptions, CloudError, Kind};
use crate::flow::budget::Priority;
use crate::model::node_group::{Group, Node};

/// When this many listings of instances all fail, the cloud is down, and the rest are not tried.
const CONCURRENT_LISTINGS: usize = 4;
/// For each listing that groups share, before they are tried one by one.
const BATCH_ATTEMPTS: u32 = 3;

type ByGroup<T> = HashMap<String, Result<T, CloudError>>;

pub async fn read_groups(api: &Api, ids: &[String], options: CallOptions) -> Result<ByGroup<Group>, CloudError> {
    let (mut groups, inconsistent) = read_and_compare(api, ids, options).await?;
    // Nodes may have come or gone between the two listings. Then a second read is consistent.
    let again = match read_and_compare(api, &inconsistent, options).await {
        Ok((groups, _)) => groups,
        Err(error) => failed(&inconsistent, &error),
    };
    groups.retain(|id, _| !inconsistent.contains(id));
    groups.extend(again);
    Ok(groups)
}

pub async fn owners(
    api: &Api,
    instances: &[String],
    options: CallOptions,
) -> Result<HashMap<String, String>, CloudError> {
    let listed = INSTANCES.by_ids(api, instances, options).await?;
    listed.iter().map(|instance| Ok((instance.key.clone(), instance.group_id()?.to_owned()))).collect()
}

/// Also names the groups whose two listings disagree.
async fn read_and_compare(
    api: &Api,
    ids: &[String],
    options: CallOptions,
) -> Result<(ByGroup<Group>, Vec<String>), CloudError> {
    // Tencent's writes have no precondition, so the size that a write builds on must be as new as
    // possible. It is read last, after the many pages of instances.
    let for_write = options.priority == Priority::Write;
    let mut nodes = if for_write { list_nodes(api, ids, options).await } else { HashMap::new() };
    let mut described = HashMap::<_, Result<ScalingGroup, _>>::new();
    for item in describe(api, ids, options).await? {
        described.insert(item.group_id()?.to_owned(), item.read());
    }
    if !for_write {
        let readable: Vec<_> = ids.iter().filter(|id| matches!(described.get(*id), Some(Ok(_)))).cloned().collect();
        nodes = list_nodes(api, &readable, options).await;
    }
    let mut groups = HashMap::new();
    let mut inconsistent = Vec::new();
    for id in ids {
        let Some(group) = described.remove(id) else { continue };
        let group = group.and_then(|group| {
            let nodes = nodes.remove(id).unwrap_or(Ok(Vec::new()))?;
            let listed = nodes.len();
            let in_service = group.in_service_instance_count.unwrap_or(0);
            let count_differs = group.instance_count.is_some_and(|count| count != listed);
            if in_service > listed || (for_write && count_differs) {
                inconsistent.push(id.clone());
            }
            // The gap would look like unfilled capacity, and cancelling that would destroy nodes.
            if in_service > listed {
                let counts = format!("{in_service} instances are in service, but {listed} are listed");
                return Err(CloudError::unreadable(counts));
            }
            Ok(group.with_nodes(nodes))
        });
        groups.insert(id.clone(), group);
    }
    Ok((groups, inconsistent))
}

/// Tencent does not document whether one unknown id fails the whole call. If it does, this falls
/// back to filters, which never fail that way but hold fewer ids.
async fn describe(api: &Api, ids: &[String], options: CallOptions) -> Result<Vec<Item>, CloudError> {
    let blames_an_id = |error: &CloudError| {
        error.kind == Kind::NotFound || error.has_code("InvalidParameterValue.InvalidAutoScalingGroupId")
    };
    match GROUPS.by_ids(api, ids, options).await {
        Err(error) if blames_an_id(&error) && ids.len() == 1 => Ok(Vec::new()),
        Err(error) if blames_an_id(&error) => {
            let mut found = Vec::new();
            for ids in ids.chunks(MAX_FILTER_VALUES) {
                found.extend(GROUPS.by_filters(api, &[filter("auto-scaling-group-id", ids)], options).await?);
            }
            Ok(found)
        }
        result => result,
    }
}

/// Has an entry for each of `ids`.
async fn list_nodes(api: &Api, ids: &[String], options: CallOptions) -> ByGroup<Vec<Node>> {
    // The caller retries a batch only if all of it fails, so its parts need retries of their own.
    let options = if ids.len() > 1 { options.with_attempts(BATCH_ATTEMPTS) } else { options };
    let mut all = HashMap::new();
    let mut outage: Option<CloudError> = None;
    for wave in ids.chunks(CONCURRENT_LISTINGS * MAX_FILTER_VALUES) {
        if let Some(error) = &outage {
            all.extend(failed(wave, error));
            continue;
        }
        let listings = wave.chunks(MAX_FILTER_VALUES).map(|ids| list_isolating_failures(api, ids, options));
        all.extend(join_all(listings).await.into_iter().flatten());
        if wave.iter().all(|id| all[id].is_err()) {
            outage = all[&wave[0]].as_ref().err().cloned();
        }
    }
    all
}

/// A failure that one group could have caused must not reach the others that share its call.
async fn list_isolating_failures(api: &Api, ids: &[String], options: CallOptions) -> ByGroup<Vec<Node>> {
    let error = match list_together(api, ids, options).await {
        Ok(nodes) => return nodes,
        Err(error) => error,
    };
    let may_be_one_groups = matches!(error.kind, Kind::Unavailable | Kind::TooLarge | Kind::NotFound | Kind::Rejected);
    if ids.len() == 1 || !may_be_one_groups {
        return failed(ids, &error);
    }
    let once = options.with_attempts(1);
    let alone =
        ids.chunks(1).map(|id| async { list_together(api, id, once).await.unwrap_or_else(|error| failed(id, &error)) });
    join_all(alone).await.into_iter().flatten().collect()
}

async fn list_together(api: &Api, ids: &[String], options: CallOptions) -> Result<ByGroup<Vec<Node>>, CloudError> {
    let mut groups: ByGroup<Vec<Node>> = ids.iter().map(|id| (id.clone(), Ok(Vec::new()))).collect();
    for item in INSTANCES.by_filters(api, &[filter("auto-scaling-group-id", ids)], options).await? {
        match (groups.get_mut(item.group_id()?), item.read::<Instance>()) {
            (Some(Ok(nodes)), Ok(instance)) => nodes.push(instance.into()),
            (Some(group), Err(error)) => *group = Err(error),
            _ => {}
        }
    }
    Ok(groups)
}

fn failed<T>(ids: &[String], error: &CloudError) -> ByGroup<T> {
    ids.iter().map(|id| (id.clone(), Err(error.clone()))).collect()
}
