//! Settings that parse but cannot work.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use toml::de::DeValue;

use super::cloud::PROVIDER_KEYS;
use super::{AutoscalerSettings, ClientSettings, CloudSettings, Provider, Settings, may_be_url};
use crate::model::node_group::quantity;
use crate::text::quoted;

const MAX_CLOUDS: usize = 256;
const MAX_CLIENTS: usize = 1000;
const MAX_AUTOSCALERS: usize = 256;

/// A broken rule, and the path of the key that breaks it.
pub struct Violation {
    pub path: Vec<String>,
    pub message: String,
}

/// The path of a TOML table, such as `clouds.prod`.
struct Table<'a>(&'a [&'a str]);

impl Table<'_> {
    /// `key` may have dots. An empty one blames the table itself.
    fn require(&self, holds: bool, key: &str, message: impl Into<String>) -> Result<(), Violation> {
        if holds {
            return Ok(());
        }
        let path = self.0.iter().copied().chain(key.split_terminator('.')).map(String::from).collect();
        Err(Violation { path, message: message.into() })
    }

    /// Names appear in paths, metric labels and access key ids.
    fn require_plain_name(&self, name: &str) -> Result<(), Violation> {
        let plain = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        self.require(
            plain,
            "",
            "a name is up to 64 letters, digits, `-`, `_` and `.`, and starts with a letter or digit",
        )
    }
}

/// `document` is what `settings` were read from.
pub fn check(settings: &Settings, document: &DeValue) -> Result<(), Violation> {
    let top = Table(&[]);
    let hint = "no cloud is configured; add a table such as [clouds.prod] with provider = \"aws\"";
    top.require(!settings.clouds.is_empty(), "clouds", hint)?;
    top.require(settings.clouds.len() <= MAX_CLOUDS, "clouds", format!("at most {MAX_CLOUDS} clouds are allowed"))?;
    top.require(
        settings.clients.len() <= MAX_CLIENTS,
        "clients",
        format!("at most {MAX_CLIENTS} clients are allowed"),
    )?;
    let hint = "this applies only when there are no [clients]; remove one or the other";
    top.require(settings.anonymous_role.is_none() || settings.clients.is_empty(), "anonymous_role", hint)?;
    top.require(settings.max_connections >= 1, "max_connections", "this must be at least 1")?;
    let has_both = settings.database_url_file.is_some() && document.get("database").is_some();
    top.require(!has_both, "database_url_file", "this takes the place of `database`; remove one or the other")?;
    let is_url = settings.database_url_file.as_ref().is_some_and(|file| may_be_url(&file.to_string_lossy()));
    top.require(
        !is_url,
        "database_url_file",
        "this names a file that holds the URL; the URL itself goes in `database`",
    )?;
    let lease = Duration::from_secs(1)..=Duration::from_secs(60);
    top.require(lease.contains(&settings.replica.lease), "replica.lease", "this must be from 1s to 60s")?;
    let is_one_address = settings.replica.address.is_none_or(|address| !address.is_unspecified());
    top.require(
        is_one_address,
        "replica.address",
        "give the address that the other replicas connect to, or leave it out",
    )?;
    settings.clouds.values().try_for_each(|cloud| check_cloud(cloud, settings, document))?;
    settings.clients.iter().try_for_each(|(name, client)| check_client(name, client, settings))?;
    let hint = format!("at most {MAX_AUTOSCALERS} autoscalers are allowed");
    top.require(settings.autoscalers.len() <= MAX_AUTOSCALERS, "autoscalers", hint)?;
    settings.autoscalers.values().try_for_each(|autoscaler| check_autoscaler(autoscaler, settings))
}

fn check_cloud(cloud: &CloudSettings, settings: &Settings, document: &DeValue) -> Result<(), Violation> {
    let table = Table(&["clouds", &cloud.name]);
    table.require_plain_name(&cloud.name)?;
    for (key, provider) in PROVIDER_KEYS {
        let written =
            ["clouds", &cloud.name, key].into_iter().try_fold(document, |it, key| Some(it.get(key)?.get_ref()));
        let message = format!("this applies only to provider = \"{}\"; remove it", provider.as_str());
        table.require(written.is_none() || cloud.provider == provider, key, message)?;
    }
    check_account(&table, cloud)?;
    check_ranges(&table, cloud)?;
    check_event_queue(&table, cloud, settings)?;
    check_node_groups(&table, cloud)
}

/// SQS gives each message to one reader.
fn check_event_queue(table: &Table, cloud: &CloudSettings, settings: &Settings) -> Result<(), Violation> {
    let earlier = settings.clouds.values().take_while(|other| other.name != cloud.name);
    earlier.filter(|other| other.events_queue.is_some()).try_for_each(|other| {
        let hint = format!("`{}` reads this queue too, and each would lose events; give each its own", other.name);
        table.require(other.events_queue != cloud.events_queue, "events_queue", hint)
    })
}

fn check_account(table: &Table, cloud: &CloudSettings) -> Result<(), Violation> {
    use Provider::{Oci, Tencent};

    let is_region = |region: &String| region.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    table.require(cloud.region.iter().all(is_region), "region", "write a region's code, such as \"us-east-1\"")?;
    let has_region = cloud.region.is_some() || cloud.provider != Tencent;
    table.require(has_region, "", "a Tencent cloud needs a `region`, such as \"ap-guangzhou\"")?;
    let is_arn = cloud.role_arn.iter().all(|arn| arn.starts_with("arn:"));
    table.require(is_arn, "role_arn", "write a role's ARN, such as \"arn:aws:iam::123456789012:role/fleetgate\"")?;
    table.require(cloud.external_id.is_none() || cloud.role_arn.is_some(), "external_id", "this needs `role_arn`")?;
    let can_discover = cloud.provider != Oci || cloud.discover_tags.is_empty() || cloud.compartment_id.is_some();
    table.require(can_discover, "discover_tags", "on OCI this needs `compartment_id`")
}

fn check_ranges(table: &Table, cloud: &CloudSettings) -> Result<(), Violation> {
    let least = Duration::from_millis(100);
    table.require(cloud.timeout >= least, "timeout", "this must be at least \"100ms\"")?;
    table.require(cloud.refresh >= least, "refresh", "this must be at least \"100ms\"")?;
    let hint = "this must be at least \"1s\"; leave it out to turn the inventory off";
    table.require(cloud.inventory.is_none_or(|every| every >= Duration::from_secs(1)), "inventory", hint)?;
    let hint = "this must be at least \"1m\"; set `max_changes = 0` to turn the history off";
    table.require(cloud.history.keep >= Duration::from_secs(60), "history.keep", hint)?;
    let hint = "this must be from 0 to 10000000";
    table.require(cloud.history.max_changes <= 10_000_000, "history.max_changes", hint)?;
    table.require((1..=100).contains(&cloud.max_attempts), "max_attempts", "this must be from 1 to 100")?;
    let hint = "this must be from 1 to 1000, the most ids that EC2 takes in one call";
    table.require((1..=1000).contains(&cloud.batch.max_items), "batch.max_items", hint)?;
    table.require(cloud.batch.idle <= cloud.batch.max_wait, "batch.idle", "this must not exceed `max_wait`")?;
    table.require(cloud.batch.max_wait < cloud.timeout, "batch.max_wait", "this must be less than `timeout`")?;
    let hint = "this must be from 1 to 10000000";
    table.require((1..=10_000_000).contains(&cloud.cache.max_instances), "cache.max_instances", hint)?;
    let hint = "this must be from 0.01 to 1000000 calls a second";
    table.require((0.01..=1e6).contains(&cloud.budget.rate), "budget.rate", hint)?;
    table.require(cloud.budget.burst >= 1, "budget.burst", "this must be at least 1")
}

fn check_node_groups(table: &Table, cloud: &CloudSettings) -> Result<(), Violation> {
    let mut seen = HashSet::new();
    for (index, group) in cloud.node_groups.iter().enumerate() {
        let key = format!("node_groups.{index}");
        table.require(seen.insert(&group.id), &key, format!("{} is listed twice", quoted(&group.id)))?;
        let ordered = group.min_size.zip(group.max_size).is_none_or(|(min, max)| min <= max);
        table.require(ordered, &key, "`min_size` must not exceed `max_size`")?;
    }
    Ok(())
}

fn check_client(name: &str, client: &ClientSettings, settings: &Settings) -> Result<(), Violation> {
    let table = Table(&["clients", name]);
    table.require_plain_name(name)?;
    let one_source = client.token_env.is_some() != client.token_file.is_some();
    table.require(one_source, "", "set exactly one of `token_env` and `token_file`")?;
    let hint = "this must be from 0.01 to 1000000000 requests a second; leave it out for no limit";
    table.require(client.rate.is_none_or(|rate| (0.01..=1e9).contains(&rate)), "rate", hint)?;
    check_group_selector(&table, client.tags.as_ref(), client.node_groups.as_deref())?;
    client.clouds.iter().flatten().try_for_each(|cloud| require_cloud(&table, "clouds", cloud, settings))
}

fn require_cloud(table: &Table, key: &str, cloud: &str, settings: &Settings) -> Result<(), Violation> {
    let known = settings.clouds.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let message = format!("{} is not a configured cloud; those are: {known}", quoted(cloud));
    table.require(settings.clouds.contains_key(cloud), key, message)
}

/// An empty one is refused, since it could mean every group or none.
fn check_group_selector(
    table: &Table,
    tags: Option<&BTreeMap<String, String>>,
    ids: Option<&[String]>,
) -> Result<(), Violation> {
    table.require(tags.is_none() || ids.is_none(), "node_groups", "set `tags` or `node_groups`, not both")?;
    let hint = "this is empty; fill it in, or leave it out to allow every group";
    table.require(tags.is_none_or(|tags| !tags.is_empty()), "tags", hint)?;
    table.require(ids.is_none_or(|ids| !ids.is_empty()), "node_groups", hint)
}

fn check_autoscaler(autoscaler: &AutoscalerSettings, settings: &Settings) -> Result<(), Violation> {
    let name = &autoscaler.name;
    let table = Table(&["autoscalers", name]);
    table.require_plain_name(name)?;
    let is_free = !settings.clients.contains_key(name) && name != "anonymous";
    table.require(is_free, "", "a client has this name, and the two could not be told apart; rename one")?;
    require_cloud(&table, "cloud", &autoscaler.cloud, settings)?;
    check_group_selector(&table, autoscaler.tags.as_ref(), autoscaler.node_groups.as_deref())?;
    for (resource, amount) in &autoscaler.reserved {
        let message =
            format!("{} of {} is not a Kubernetes quantity, such as 100m or 1Gi", quoted(amount), quoted(resource));
        table.require(quantity::parse(amount.trim()).is_some(), "reserved", message)?;
    }
    let is_plain = |prefix: &String| prefix.len() <= 128 && prefix.bytes().all(|byte| byte.is_ascii_graphic());
    let hint = "write what comes before the instance id in a node's `spec.providerID`, such as \"oci://\"";
    table.require(autoscaler.provider_id_prefix.iter().all(is_plain), "provider_id_prefix", hint)?;
    check_autoscaler_port(&table, autoscaler, settings)
}

/// An autoscaler sends no token, so only its port and its certificate tell who it is.
fn check_autoscaler_port(table: &Table, autoscaler: &AutoscalerSettings, settings: &Settings) -> Result<(), Violation> {
    let AutoscalerSettings { listen, tls, certificate_name, .. } = autoscaler;
    let hint = "other machines can reach this address, so it needs mutual TLS; \
         add `tls` with `cert_file`, `key_file` and `client_ca_file`, or listen on 127.0.0.1";
    table.require(listen.ip().is_loopback() || tls.is_some(), "listen", hint)?;
    table.require(certificate_name.is_none() || tls.is_some(), "certificate_name", "this needs `tls`")?;
    let hint = "the gateway's own `listen` has this address; choose another port";
    table.require(listen.port() == 0 || *listen != settings.listen, "listen", hint)?;

    let earlier = settings.autoscalers.values().take_while(|other| other.name != autoscaler.name);
    for other in earlier.filter(|other| other.shares_port_with(autoscaler)) {
        let shared = format!("`{}` listens here too", other.name);
        let are_named = certificate_name.is_some() && other.certificate_name.is_some();
        let hint = format!("{shared}; choose another port, or give both `tls` and a `certificate_name`");
        table.require(are_named, "listen", hint)?;
        let hint = format!("{shared}, with the same certificate name; give each its own");
        table.require(*certificate_name != other.certificate_name, "certificate_name", hint)?;
        table.require(*tls == other.tls, "tls", format!("{shared}, so both need the same `tls`"))?;
    }
    Ok(())
}
