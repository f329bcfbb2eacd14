//! The settings file. Whatever is wrong with it is reported with the file, the line and the fix.

mod autoscaler;
mod cloud;
mod database;
mod defaults;
mod environment;
mod location;
mod pem;
mod replica;
mod rules;
mod source;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use toml::de::{DeTable, DeValue};

pub use self::autoscaler::{AutoscalerSettings, MutualTlsSettings};
pub use self::cloud::{BudgetSettings, CloudSettings, Provider};
pub use self::database::{Database, PostgresUrl, may_be_url};
pub use self::environment::{Environment, read_text};
use self::location::SettingsText;
pub use self::pem::{read_certificates, read_private_key};
pub use self::replica::ReplicaSettings;
pub use self::source::Source;
pub use self::values::parse_address;
use crate::model::node_group::GroupSelector;

/// What `serve` runs with when it is given no file.
const WITHOUT_A_FILE: &str = "[clouds.aws]\nprovider = \"aws\"";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "default_listen", deserialize_with = "values::address")]
    pub listen: SocketAddr,
    /// As it is written. See [`Self::find_database`].
    #[serde(default = "default_database")]
    pub database: Database,
    #[serde(default, deserialize_with = "values::some_text")]
    pub database_url_file: Option<PathBuf>,
    #[serde(default)]
    pub replica: ReplicaSettings,
    #[serde(default = "default_max_connections")]
    pub max_connections: u32,
    pub tls: Option<TlsSettings>,
    /// Each as a browser writes it in `Origin`.
    #[serde(default, deserialize_with = "values::origins")]
    pub cors_origins: Vec<String>,
    /// Whether reads that succeed are logged too.
    #[serde(default)]
    pub log_all_requests: bool,
    pub anonymous_role: Option<Role>,
    /// The clouds hold them already.
    #[serde(default)]
    pub defaults: IgnoredAny,
    #[serde(default)]
    pub clouds: BTreeMap<String, CloudSettings>,
    #[serde(default)]
    pub clients: BTreeMap<String, ClientSettings>,
    #[serde(default)]
    pub autoscalers: BTreeMap<String, AutoscalerSettings>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    #[serde(deserialize_with = "values::path")]
    pub cert_file: PathBuf,
    #[serde(deserialize_with = "values::path")]
    pub key_file: PathBuf,
}

/// Each role may do all that the ones before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    clap::ValueEnum,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    #[default]
    Read,
    Write,
    Admin,
}

impl Role {
    /// Indexed by `role as usize`, for extractors that carry their role as a number.
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Admin];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientSettings {
    #[serde(default, deserialize_with = "values::some_text")]
    pub token_env: Option<String>,
    #[serde(default, deserialize_with = "values::some_text")]
    pub token_file: Option<PathBuf>,
    #[serde(default)]
    pub role: Role,
    pub clouds: Option<Vec<String>>,
    #[serde(default, deserialize_with = "values::some_duration")]
    pub max_age: Option<Duration>,
    pub rate: Option<f64>,
    pub tags: Option<BTreeMap<String, String>>,
    pub node_groups: Option<Vec<String>>,
}

impl ClientSettings {
    pub fn groups(&self) -> GroupSelector {
        group_selector(self.tags.as_ref(), self.node_groups.as_deref())
    }
}

/// The rules allow only one of the two.
fn group_selector(tags: Option<&BTreeMap<String, String>>, ids: Option<&[String]>) -> GroupSelector {
    match (tags, ids) {
        (Some(tags), _) => {
            GroupSelector::Tags(tags.iter().map(|(key, value)| (key.trim().into(), value.trim().into())).collect())
        }
        (None, Some(ids)) => GroupSelector::Ids(ids.iter().map(|id| id.trim().to_owned()).collect()),
        (None, None) => GroupSelector::All,
    }
}

impl Settings {
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        match file {
            Some(file) => Self::parse(&read_text(file)?, &file.display().to_string()),
            None => Self::parse(WITHOUT_A_FILE, "the default settings"),
        }
    }

    /// `file` names the text in errors.
    pub fn parse(text: &str, file: &str) -> anyhow::Result<Self> {
        let text = &plain_spaces(text);
        let errors = SettingsText { text, file };
        let mut document = DeTable::parse(text).map_err(|error| errors.toml_error(&error, ""))?;
        defaults::apply(document.get_mut(), &errors)?;
        let mut settings: Self = serde_path_to_error::deserialize(toml::Deserializer::from(document.clone()))
            .map_err(|error| errors.toml_error(error.inner(), &format!("{}: ", error.path())))?;
        for (name, cloud) in &mut settings.clouds {
            cloud.name.clone_from(name);
        }
        for (name, autoscaler) in &mut settings.autoscalers {
            autoscaler.name.clone_from(name);
        }
        let document = DeValue::Table(document.into_inner());
        rules::check(&settings, &document)
            .map_err(|violation| errors.key_error(&document, &violation.path, &violation.message))?;
        Ok(settings)
    }

    /// Reads `database_url_file`, if there is one.
    pub fn find_database(&self, environment: &Environment) -> anyhow::Result<Database> {
        let Some(file) = &self.database_url_file else { return Ok(self.database.in_home_of(environment)) };
        let text = read_text(&environment.expand_home(file))?;
        let database = text.parse().with_context(|| format!("in {}", file.display()))?;
        ensure!(
            matches!(database, Database::Postgres(_)),
            "{} must hold one URL that starts with postgres://",
            file.display()
        );
        Ok(database)
    }

    /// The files of secrets, certificates and keys. A cloud follows its own credential files.
    pub fn files(&self, environment: &Environment) -> Vec<PathBuf> {
        let tokens = self.clients.values().filter_map(|client| client.token_file.as_ref());
        let secrets = tokens.chain(&self.database_url_file);
        let own_tls = self.tls.iter().flat_map(|tls| [&tls.cert_file, &tls.key_file]);
        let mutual_tls = self.autoscalers.values().filter_map(|autoscaler| autoscaler.tls.as_ref());
        let mutual_tls = mutual_tls.flat_map(|tls| [&tls.cert_file, &tls.key_file, &tls.client_ca_file]);
        secrets.map(|file| environment.expand_home(file)).chain(own_tls.chain(mutual_tls).cloned()).collect()
    }
}

/// Replaces the no-break spaces of text from a web page, which TOML refuses, except inside quotes.
fn plain_spaces(text: &str) -> String {
    let mut quote = None;
    let mut escaped = false;
    let plain = |c: char| {
        match (quote, c) {
            (_, '\n') => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if c == open && !escaped => quote = None,
            (None, _) if c.is_whitespace() => return ' ',
            _ => {}
        }
        escaped = quote == Some('"') && c == '\\' && !escaped;
        c
    };
    text.trim_start_matches('\u{feff}').chars().map(plain).collect()
}

fn default_listen() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], 8080))
}

fn default_max_connections() -> u32 {
    10_000
}

fn default_database() -> Database {
    Database::Sqlite("fleetgate.db".into())
}
