//! Finds Tencent Cloud's keys in the environment or the credentials file, and nowhere else.

use std::path::Path;

use secrecy::SecretString;

use crate::cloud::wire::Profiles;
use crate::config::{CloudSettings, Environment};

const ID: &str = "TENCENTCLOUD_SECRET_ID";
const KEY: &str = "TENCENTCLOUD_SECRET_KEY";
/// Tencent's own tools do not agree on one name.
const TOKENS: [&str; 3] = ["TENCENTCLOUD_TOKEN", "TENCENTCLOUD_SESSION_TOKEN", "TENCENTCLOUD_SECURITY_TOKEN"];
const DEFAULT_FILE: &str = "~/.tencentcloud/credentials";

pub struct Credentials {
    pub secret_id: String,
    pub secret_key: SecretString,
    /// Comes with temporary keys.
    pub token: Option<SecretString>,
}

impl Credentials {
    pub fn load(settings: &CloudSettings, environment: &Environment) -> Result<Self, String> {
        // Settings outrank the environment, which would otherwise send every cloud to one account.
        let names_a_source = settings.credentials_file.is_some() || settings.profile.is_some();
        if !names_a_source && let Some(credentials) = Self::from_variables(environment)? {
            return Ok(credentials);
        }
        let file = environment.expand_home(settings.credentials_file.as_deref().unwrap_or(Path::new(DEFAULT_FILE)));
        if !names_a_source && !file.exists() {
            return Err(format!(
                "no Tencent Cloud credentials were found; set {ID} and {KEY}, write {DEFAULT_FILE}, or name a \
                 `credentials_file` in the settings"
            ));
        }
        let profile = Profiles::read(&file)?.profile(settings.profile.as_deref().unwrap_or("default"))?;
        let keys = [profile.require("secret_id")?, profile.require("secret_key")?];
        Self::new(keys, profile.get("token"), ["secret_id", "secret_key", "token"])
            .map_err(|key| profile.fault(key, NOT_PLAIN))
    }

    fn from_variables(environment: &Environment) -> Result<Option<Self>, String> {
        let (id, key) = match (environment.get(ID), environment.get(KEY)) {
            (Some(id), Some(key)) => (id, key),
            (None, None) => return Ok(None),
            (Some(_), None) => return Err(format!("{ID} is set but {KEY} is not; set both or neither")),
            (None, Some(_)) => return Err(format!("{KEY} is set but {ID} is not; set both or neither")),
        };
        let (token_name, token) = TOKENS.into_iter().find_map(|name| Some((name, environment.get(name)?))).unzip();
        Self::new([&id, &key], token.as_deref(), [ID, KEY, token_name.unwrap_or_default()])
            .map(Some)
            .map_err(|name| format!("{name} {NOT_PLAIN}"))
    }

    /// The error is the name of the value that cannot be right.
    fn new<'a>([id, key]: [&str; 2], token: Option<&str>, names: [&'a str; 3]) -> Result<Self, &'a str> {
        let is_odd = |value: &&str| !value.bytes().all(|byte| byte.is_ascii_graphic());
        match [id, key, token.unwrap_or_default()].iter().position(is_odd) {
            Some(index) => Err(names[index]),
            None => Ok(Self { secret_id: id.to_owned(), secret_key: key.into(), token: token.map(Into::into) }),
        }
    }
}

const NOT_PLAIN: &str = "holds a space or a character outside ASCII; copy it again";
