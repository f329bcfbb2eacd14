//! Auto Scaling's four listings. Items stay raw JSON, so that a malformed one fails no other.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, ApiAction};
use super::offset_paging::{self, PAGE_SIZE, Page};
use crate::cloud::{CallOptions, CloudError};

pub const GROUPS: ListAction = ListAction::new("DescribeAutoScalingGroups", "AutoScalingGroupId");
pub const INSTANCES: ListAction = ListAction::new("DescribeAutoScalingInstances", "InstanceId");
pub const CONFIGURATIONS: ListAction = ListAction::new("DescribeLaunchConfigurations", "LaunchConfigurationId");
pub const ACTIVITIES: ListAction = ListAction::new("DescribeAutoScalingActivities", "ActivityId");

pub const MAX_FILTERS: usize = 10;
pub const MAX_FILTER_VALUES: usize = 5;

pub struct ListAction {
    pub action: ApiAction,
    id_field: &'static str,
}

pub struct Item {
    /// Its id, or all of its text if it has none.
    pub key: String,
    pub json: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListResponse {
    total_count: usize,
    #[serde(alias = "AutoScalingGroupSet", alias = "AutoScalingInstanceSet")]
    #[serde(alias = "LaunchConfigurationSet", alias = "ActivitySet")]
    items: Option<Vec<Value>>,
}

impl ListAction {
    const fn new(action: &'static str, id_field: &'static str) -> Self {
        Self { action: ApiAction::auto_scaling(action), id_field }
    }

    /// Takes up to a page of ids. With none it makes no call, as that would list the whole account.
    pub async fn by_ids(&self, api: &Api, ids: &[String], options: CallOptions) -> Result<Vec<Item>, CloudError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.all(api, &json!({ format!("{}s", self.id_field): ids }), options).await
    }

    pub async fn by_filters(
        &self,
        api: &Api,
        filters: &[Value],
        options: CallOptions,
    ) -> Result<Vec<Item>, CloudError> {
        if filters.is_empty() {
            return Ok(Vec::new());
        }
        self.all(api, &json!({ "Filters": filters }), options).await
    }

    pub async fn page(
        &self,
        api: &Api,
        query: &Value,
        offset: usize,
        options: CallOptions,
    ) -> Result<Page<Item>, CloudError> {
        let mut request = query.clone();
        request["Offset"] = offset.into();
        request["Limit"] = PAGE_SIZE.into();
        let response: ListResponse = api.read(self.action, &request, options).await?;
        let keyed = |json: Value| {
            let id = json[self.id_field].as_str().filter(|id| !id.is_empty());
            Item { key: id.map_or_else(|| json.to_string(), str::to_owned), json }
        };
        Ok(Page { items: response.items.into_iter().flatten().map(keyed).collect(), total: response.total_count })
    }

    async fn all(&self, api: &Api, query: &Value, options: CallOptions) -> Result<Vec<Item>, CloudError> {
        offset_paging::read_all(Item::key, |offset| self.page(api, query, offset, options)).await
    }
}

impl Item {
    fn key(&self) -> &str {
        &self.key
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, CloudError> {
        serde_path_to_error::deserialize(&self.json).map_err(CloudError::unreadable)
    }

    /// An item without a group could belong to any group, so this error fails the whole listing.
    pub fn group_id(&self) -> Result<&str, CloudError> {
        let id = self.json["AutoScalingGroupId"].as_str().filter(|id| !id.is_empty());
        id.ok_or_else(|| CloudError::unreadable("an item has no AutoScalingGroupId"))
    }
}

pub fn filter(name: &str, values: &[impl serde::Serialize]) -> Value {
    json!({ "Name": name, "Values": values })
}
