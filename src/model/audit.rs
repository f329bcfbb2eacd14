//! The audit trail: operations, proxied writes, and the other changes to the gateway's own state.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::operation::Operation;

/// `node-groups` has the operations. `slots` has the claims, launches and terminations that launchers report, and
/// `reservations` the other changes to a count.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Deserialize,
    ToSchema,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schema(as = AuditTopic)]
pub enum Topic {
    NodeGroups,
    Proxy,
    NodeClasses,
    Reservations,
    Slots,
    Caches,
    Settings,
}

impl Topic {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// One change, or one attempt at an operation or a proxied write.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct AuditEntry {
    pub at: DateTime<Utc>,
    /// Who asked. Null for a reload.
    #[schema(required, example = "launcher")]
    pub client: Option<String>,
    /// Null if it concerns all.
    #[schema(required, example = "aws")]
    pub cloud: Option<String>,
    /// One of the values of the parameter `topic`. Later releases may add more.
    #[schema(example = "reservations")]
    pub topic: String,
    /// An operation's kind, an action of EC2, or another word such as `release-claim`.
    #[schema(example = "set-count")]
    pub action: String,
    /// The id of the node group, reservation or cache entry, or the name of the node class.
    #[schema(required, example = "cr-0123456789abcdef0")]
    pub subject: Option<String>,
    /// Those that it named or touched, as far as they are known.
    pub instances: Vec<String>,
    #[schema(example = "set the free count from 3 to 7")]
    pub summary: String,
    /// As an operation's state. A proxied write is `failed` if EC2 refused it, and `rejected` if it was not sent.
    #[schema(example = "applied")]
    pub state: String,
    /// The group was already as asked, so the write is `applied` although it made no call.
    pub changed_nothing: bool,
    /// The cloud's code, or else the gateway's.
    #[schema(required)]
    pub error_code: Option<String>,
    pub cloud_request_ids: Vec<String>,
    /// The id of the operation that it is.
    #[schema(required)]
    pub operation: Option<String>,
}

impl From<Operation> for AuditEntry {
    fn from(operation: Operation) -> Self {
        Self {
            changed_nothing: operation.changes_nothing(),
            at: operation.created_at,
            client: Some(operation.client),
            cloud: operation.cloud,
            topic: Topic::NodeGroups.as_str().to_owned(),
            action: <&str>::from(operation.kind).to_owned(),
            subject: operation.node_group,
            instances: operation.nodes.into_iter().map(|node| node.id).collect(),
            summary: operation.summary,
            state: operation.state.as_str().to_owned(),
            error_code: operation.error.map(|error| error.cloud_code.unwrap_or(error.code)),
            cloud_request_ids: operation.cloud_request_ids,
            operation: Some(operation.id),
        }
    }
}

/// A change that is neither an operation nor a proxied write. It is recorded only if it was made.
#[derive(Clone, Debug)]
pub struct StateChange {
    pub at: DateTime<Utc>,
    pub client: Option<String>,
    pub cloud: Option<String>,
    pub topic: Topic,
    pub action: &'static str,
    pub subject: Option<String>,
    pub instance: Option<String>,
    pub summary: String,
}

/// Who makes a change, where and when.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub client: &'a str,
    pub cloud: &'a str,
    pub at: DateTime<Utc>,
}

impl Origin<'_> {
    pub fn change(self, topic: Topic, action: &'static str, subject: Option<&str>, summary: String) -> StateChange {
        StateChange {
            at: self.at,
            client: Some(self.client.to_owned()),
            cloud: Some(self.cloud.to_owned()),
            topic,
            action,
            subject: subject.map(str::to_owned),
            instance: None,
            summary,
        }
    }
}

/// Whatever is absent matches all.
#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub cloud: Option<String>,
    pub client: Option<String>,
    pub topic: Option<Topic>,
    /// Any of them.
    pub subjects: Vec<String>,
    pub instance: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// Where a page begins. Each of the trail's three tables has an order of its own, and so a number that its rows are below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuditCursor(pub [i64; 3]);

impl AuditCursor {
    pub const NEWEST: Self = Self([i64::MAX; 3]);
}

impl fmt::Display for AuditCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|number| number.to_string()).join("."))
    }
}

impl FromStr for AuditCursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let numbers: Vec<i64> = text.split('.').map(str::parse).collect::<Result<_, _>>().map_err(drop)?;
        numbers.try_into().map(Self).map_err(drop)
    }
}

pub struct AuditPage {
    /// The newest first, each with a key that no other entry has.
    pub entries: Vec<(String, AuditEntry)>,
    pub next: Option<AuditCursor>,
}

impl AuditPage {
    /// Each table's rows come with their numbers, the highest first. It must give one more than `limit` if it has them.
    pub fn merged(tables: [Vec<(i64, AuditEntry)>; 3], limit: usize) -> Self {
        let mut tables = tables.map(|rows| rows.into_iter().peekable());
        let mut entries = Vec::new();
        while entries.len() < limit {
            let heads = tables.iter_mut().enumerate().filter_map(|(table, rows)| Some((rows.peek()?.1.at, table)));
            let Some((_, table)) = heads.max() else { break };
            entries.extend(tables[table].next().map(|(number, entry)| (format!("{table}.{number}"), entry)));
        }
        let below = tables.map(|mut rows| rows.next().map_or(0, |(number, _)| number + 1));
        Self { entries, next: (below != [0; 3]).then_some(AuditCursor(below)) }
    }
}
