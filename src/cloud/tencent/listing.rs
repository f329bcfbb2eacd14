//! Auto Scaling's four listings. Items stay raw JSON here, so that a malformed one spoils only itself.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, Operation};
use super::offset_paging::{self, PAGE_SIZE, Page};
use crate::cloud::{CallOptions, CloudError};

pub const GROUPS: Listing = Listing::new("DescribeAutoScalingGroups", "AutoScalingGroupId");
pub const INSTANCES: Listing = Listing::new("DescribeAutoScalingInstances", "InstanceId");
pub const CONFIGURATIONS: Listing = Listing::new("DescribeLaunchConfigurations", "LaunchConfigurationId");
pub const ACTIVITIES: Listing = Listing::new("DescribeAutoScalingActivities", "ActivityId");

pub const MAX_FILTERS: usize = 10;
pub const MAX_FILTER_VALUES: usize = 5;

pub struct Listing {
    pub operation: Operation,
    id_field: &'static str,
}

pub struct Item {
    /// Its id, or all of its text if it has none.
    pub key: String,
    pub json: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    total_count: usize,
    #[serde(alias = "AutoScalingGroupSet", alias = "AutoScalingInstanceSet")]
    #[serde(alias = "LaunchConfigurationSet", alias = "ActivitySet")]
    items: Option<Vec<Value>>,
}

impl Listing {
    const fn new(action: &'static str, id_field: &'static str) -> Self {
        Self { operation: Operation::auto_scaling(action), id_field }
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
        (request["Offset"], request["Limit"]) = (offset.into(), PAGE_SIZE.into());
        let reply: Reply = api.read(self.operation, &request, options).await?;
        let keyed = |json: Value| {
            let id = json[self.id_field].as_str().filter(|id| !id.is_empty());
            Item { key: id.map_or_else(|| json.to_string(), str::to_owned), json }
        };
        Ok(Page { items: reply.items.into_iter().flatten().map(keyed).collect(), total: reply.total_count })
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

    /// An item that does not say whose it is could be anybody's, so the listing cannot be trusted without it.
    pub fn group_id(&self) -> Result<&str, CloudError> {
        let id = self.json["AutoScalingGroupId"].as_str().filter(|id| !id.is_empty());
        id.ok_or_else(|| CloudError::unreadable("an item has no AutoScalingGroupId"))
    }
}

pub fn filter(name: &str, values: &[impl serde::Serialize]) -> Value {
    json!({ "Name": name, "Values": values })
}
