//! Finds Tencent Cloud's keys in the environment or the credentials file, and nowhere else.

use std::path::Path;

use anyhow::{bail, ensure};
use secrecy::SecretString;

use crate::cloud::credential_files::Profiles;
use crate::config::{CloudSettings, Environment};

const ID: &str = "TENCENTCLOUD_SECRET_ID";
const KEY: &str = "TENCENTCLOUD_SECRET_KEY";
/// Tencent's own tools do not agree on one name.
const TOKENS: [&str; 3] = ["TENCENTCLOUD_TOKEN", "TENCENTCLOUD_SESSION_TOKEN", "TENCENTCLOUD_SECURITY_TOKEN"];
const DEFAULT_FILE: &str = "~/.tencentcloud/credentials";
const NOT_PLAIN: &str = "holds a space or a character outside ASCII; copy it again";

pub struct Credentials {
    pub secret_id: String,
    pub secret_key: SecretString,
    /// Comes with temporary keys.
    pub token: Option<SecretString>,
}

impl Credentials {
    pub fn load(settings: &CloudSettings, environment: &Environment) -> anyhow::Result<Self> {
        // Settings outrank the environment, which would otherwise send every cloud to one account.
        let names_a_source = settings.credentials_file.is_some() || settings.profile.is_some();
        if !names_a_source && let Some(credentials) = Self::from_variables(environment)? {
            return Ok(credentials);
        }
        let file = environment.expand_home(settings.credentials_file.as_deref().unwrap_or(Path::new(DEFAULT_FILE)));
        if !names_a_source && !file.exists() {
            bail!(
                "no Tencent Cloud credentials were found; set {ID} and {KEY}, write {DEFAULT_FILE}, or name a \
                 `credentials_file` in the settings"
            );
        }
        let profile = Profiles::read(&file)?.profile(settings.profile.as_deref().unwrap_or("default"))?;
        let id = profile.require("secret_id")?;
        let key = profile.require("secret_key")?;
        for name in ["secret_id", "secret_key", "token"] {
            ensure!(profile.get(name).is_none_or(is_plain), profile.error(name, NOT_PLAIN));
        }
        Ok(Self::new(id, key, profile.get("token")))
    }

    fn from_variables(environment: &Environment) -> anyhow::Result<Option<Self>> {
        let (id, key) = match (environment.get(ID), environment.get(KEY)) {
            (Some(id), Some(key)) => (id, key),
            (None, None) => return Ok(None),
            (Some(_), None) => bail!("{ID} is set but {KEY} is not; set both or neither"),
            (None, Some(_)) => bail!("{KEY} is set but {ID} is not; set both or neither"),
        };
        ensure!(is_plain(&id), "{ID} {NOT_PLAIN}");
        ensure!(is_plain(&key), "{KEY} {NOT_PLAIN}");
        let token = TOKENS.into_iter().find_map(|name| Some((name, environment.get(name)?)));
        if let Some((name, token)) = &token {
            ensure!(is_plain(token), "{name} {NOT_PLAIN}");
        }
        Ok(Some(Self::new(&id, &key, token.map(|(_, token)| token).as_deref())))
    }

    fn new(id: &str, key: &str, token: Option<&str>) -> Self {
        Self { secret_id: id.to_owned(), secret_key: key.into(), token: token.map(Into::into) }
    }
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_graphic())
}
