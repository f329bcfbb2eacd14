//! What the queries that a reader may see have cost over a stretch of time.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::advice::Adviser;
use super::{Counts, Queries, Query, QueryId};
use crate::auth::{Caller, Callers};
use crate::clock::Moment;
use crate::service::Fleet;

/// One client's requests that differ only in their ids and in the values of their filters.
#[derive(Debug, Serialize, ToSchema)]
pub struct QueryStats {
    #[schema(example = "discovery")]
    pub client: String,
    /// Null for a request to several.
    #[schema(required, example = "aws")]
    pub cloud: Option<String>,
    /// An action of EC2, an autoscaler's RPC, or a method and a route. `(other queries)` stands for all past the
    /// client's hundredth.
    #[schema(example = "DescribeInstances")]
    pub action: String,
    /// Whether it looks up instances by their ids.
    pub by_id: bool,
    /// Their names.
    #[schema(example = json!(["instance-state-name", "tag:team"]))]
    pub filters: Vec<String>,
    #[schema(required, example = "aws-cli/2.31.0")]
    pub user_agent: Option<String>,
    pub requests: u64,
    /// Those that the gateway or the cloud failed, or whose caller left.
    pub failed: u64,
    /// Fresh hits, as a share of the answers that have a `Cache-Status`. Null if none had.
    #[schema(required, example = 0.75)]
    pub hit_rate: Option<f64>,
    /// With retries and pages. A call for a batch is divided among the ids that it was for.
    #[schema(example = 12.5)]
    pub cloud_calls: f64,
    /// What would save calls, where that is known.
    #[schema(required, example = "these 40 filters would share one crawl with `inventory`")]
    pub advice: Option<String>,
    /// Stays the same for as long as the query is counted.
    #[serde(skip)]
    pub key: u64,
}

/// What the greatest come first by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum QueryOrder {
    #[default]
    Calls,
    Requests,
}

/// Whatever is absent matches all.
pub struct QueryFilter<'a> {
    pub client: Option<&'a str>,
    pub cloud: Option<&'a str>,
    pub order: QueryOrder,
}

impl Queries {
    /// Those that were asked, or caused a call, since the counts were `earlier`.
    pub fn report(
        &self,
        fleet: &Fleet,
        callers: &Callers,
        reader: &Caller,
        filter: &QueryFilter,
        (since, earlier): (Moment, &HashMap<QueryId, Counts>),
    ) -> Vec<QueryStats> {
        let mut found = Vec::new();
        for client in callers.iter().filter(|client| filter.client.is_none_or(|name| name == client.name)) {
            let is_wanted = |query: &&Query| {
                reader.may_see_requests(Some(client.lane), query.cloud.as_deref())
                    && filter.cloud.is_none_or(|cloud| query.asks(cloud, client, fleet))
            };
            let queries = Vec::from_iter(self.clients.lock(client.lane).values().filter(is_wanted).cloned());
            let adviser = Adviser { fleet, client, queries: &queries, since };
            for query in &queries {
                let counts = query.counts().since(earlier.get(&query.id).copied().unwrap_or_default());
                if counts.requests > 0 || counts.call_millionths > 0 {
                    found.push((counts, stats_of(client, query, counts, adviser.advice(query, counts))));
                }
            }
        }
        found.sort_by_key(|(counts, stats)| match filter.order {
            QueryOrder::Calls => (Reverse([counts.call_millionths, counts.requests]), stats.key),
            QueryOrder::Requests => (Reverse([counts.requests, counts.call_millionths]), stats.key),
        });
        found.into_iter().map(|(_, stats)| stats).collect()
    }
}

impl Query {
    /// A request to several clouds may go to any of its client's on AWS.
    fn asks(&self, cloud: &str, client: &Caller, fleet: &Fleet) -> bool {
        let is_aws = || fleet.clouds.all().get(cloud).is_some_and(|cloud| cloud.connection.aws.is_some());
        self.cloud.as_ref().map_or_else(|| client.may_see(cloud) && is_aws(), |own| own == cloud)
    }
}

fn stats_of(client: &Caller, query: &Query, counts: Counts, advice: Option<String>) -> QueryStats {
    QueryStats {
        client: client.name.clone(),
        cloud: query.cloud.clone(),
        action: query.action.clone(),
        by_id: query.instances.as_ref().is_some_and(|instances| instances.by_id),
        filters: query.filter_names.clone(),
        user_agent: query.user_agent.clone(),
        requests: counts.requests,
        failed: counts.failed,
        hit_rate: counts.hit_rate(),
        cloud_calls: counts.calls(),
        advice,
        key: query.id.0,
    }
}
