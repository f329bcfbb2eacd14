//! Every service of every configured cloud.

use std::sync::Arc;

use super::Shared;
use super::author::Author;
use super::clouds::Clouds;
use super::freezes::{FreezeRequest, Freezes};
use super::history::History;
use super::node_groups::autoscaler::Autoscaler;
use super::operations::Operations;
use crate::error::{Code, Error, Remedy};
use crate::model::node_group::GroupSelector;
use crate::model::operation::{Freeze, OwnGroups, Visibility};
use crate::text::quoted;

pub struct Fleet {
    pub shared: Shared,
    pub operations: Arc<Operations>,
    pub freezes: Arc<Freezes>,
    pub history: History,
    pub clouds: Clouds,
}

impl Fleet {
    /// It has loaded nothing, and has no clouds yet.
    pub fn start(shared: Shared) -> Self {
        let freezes = Freezes::new(&shared);
        let operations = Operations::start(&shared);
        let clouds = Clouds::new(&shared, &operations, &freezes);
        Self { history: History::new(&shared), shared, operations, freezes, clouds }
    }

    /// Of all clouds, in the order of their names.
    pub fn autoscalers(&self) -> Vec<Arc<Autoscaler>> {
        let mut all: Vec<_> = self.clouds.all().values().flat_map(|cloud| cloud.node_groups.autoscalers()).collect();
        all.sort_by(|one, other| one.settings().name.cmp(&other.settings().name));
        all
    }

    /// For a client that is kept to `clouds` and `groups`. It goes by the groups as last seen, and asks no cloud.
    pub fn visibility(&self, client: &str, clouds: Option<Vec<String>>, groups: &GroupSelector) -> Visibility {
        let mut visibility = Visibility { clouds, groups: None };
        if groups.is_limited() {
            let all = self.clouds.all();
            let visible = all.iter().filter(|(name, _)| visibility.has_cloud(name));
            let by_cloud = visible.map(|(name, cloud)| (name.clone(), cloud.node_groups.scoped(groups).ids()));
            visibility.groups = Some(OwnGroups { client: client.to_owned(), by_cloud: by_cloud.collect() });
        }
        visibility
    }

    pub async fn freeze(
        &self,
        author: Author,
        cloud: Option<&str>,
        node_group: Option<&str>,
        reason: &str,
    ) -> Result<Freeze, Error> {
        let request = FreezeRequest { cloud, node_group, reason };
        self.freezes.add(author.clone(), request, |freeze| self.check_target(freeze, &author)).await
    }

    pub async fn lift_freeze(&self, author: Author, id: &str) -> Result<(), Error> {
        let visibility = self.visibility(&author.client, author.scope.clone(), &author.groups);
        self.freezes.lift(author, visibility, id).await
    }

    /// A mistyped name would make a freeze that stops nothing, and nobody would notice until it mattered.
    fn check_target(&self, freeze: &Freeze, author: &Author) -> Result<(), Error> {
        let is_in_scope = |name| author.scope.as_ref().is_none_or(|scope| scope.contains(name));
        let all = self.clouds.all();
        let mut clouds: Vec<_> = all.iter().filter(|(name, _)| is_in_scope(*name)).collect();
        if let Some(named) = &freeze.cloud {
            clouds.retain(|(name, _)| *name == named);
            if clouds.is_empty() {
                let detail = format!("there is no cloud {}", quoted(named));
                return Err(Error::new(Code::UnknownCloud, detail).with_remedy(Remedy::ListClouds));
            }
        }
        let Some(group) = &freeze.node_group else { return Ok(()) };
        for (_, cloud) in clouds {
            if cloud.node_groups.scoped(&author.groups).may_have(group)? {
                return Ok(());
            }
        }
        Err(Error::new(Code::NotFound, format!("there is no node group {} to freeze; check its id", quoted(group))))
    }
}
