//! Finds OCI's identity and region in the config file, and nowhere else.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use aws_lc_rs::rsa::KeyPair;
use secrecy::SecretString;

use super::{key, regions};
use crate::cloud::credential_files::{Profile, Profiles};
use crate::config::{CloudSettings, Environment, read_text};

const DEFAULT_FILE: &str = "~/.oci/config";
const DEFAULT_PROFILE: &str = "DEFAULT";
const TOKEN_FILE: &str = "security_token_file";

pub struct Credentials {
    /// A secret when it holds a session token.
    pub key_id: SecretString,
    pub key: KeyPair,
    pub tenancy: String,
    /// Absent with a session token.
    pub user: Option<String>,
    pub region: String,
}

impl Credentials {
    pub fn load(settings: &CloudSettings, environment: &Environment) -> anyhow::Result<Self> {
        let named = settings.config_file.clone().or_else(|| environment.get("OCI_CONFIG_FILE").map(PathBuf::from));
        let file = environment.expand_home(named.as_deref().unwrap_or(Path::new(DEFAULT_FILE)));
        if named.is_none() && !file.exists() {
            bail!(
                "no OCI credentials were found; write {DEFAULT_FILE}, or name the file in `config_file` or \
                 OCI_CONFIG_FILE"
            );
        }
        let profiles = Profiles::read(&file)?;
        let own = profiles.profile(settings.profile.as_deref().unwrap_or(DEFAULT_PROFILE))?;
        // A profile that names its own user does not sign with an inherited session.
        let is_api_key = own.get("user").is_some() && own.get(TOKEN_FILE).is_none();
        let profile =
            if profiles.has(DEFAULT_PROFILE) { profiles.profile(DEFAULT_PROFILE)?.overridden_by(own) } else { own };
        let files = Files { profile: &profile, config: &file, environment };

        let tenancy = ocid(&profile, "tenancy")?;
        let uses_session = !is_api_key && profile.get(TOKEN_FILE).is_some();
        let user = if uses_session { None } else { Some(ocid(&profile, "user")?) };
        let key_id = match user {
            Some(user) => format!("{tenancy}/{user}/{}", fingerprint(&profile)?),
            None => files.read(TOKEN_FILE, session_key_id)?,
        };
        Ok(Self {
            key_id: key_id.into(),
            key: files.read("key_file", key::parse)?,
            tenancy: tenancy.to_owned(),
            user: user.map(str::to_owned),
            region: region(settings, &profile, environment)?,
        })
    }
}

/// The files that a profile names.
struct Files<'a> {
    profile: &'a Profile,
    config: &'a Path,
    environment: &'a Environment,
}

impl Files<'_> {
    /// The error of `parse` completes a sentence that starts with the file's name.
    fn read<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> anyhow::Result<T> {
        let value = self.profile.require(key)?;
        if value.starts_with('<') || value.starts_with("-----") {
            return Err(self.profile.error(key, "must be the path of a file"));
        }
        let mut path = self.environment.expand_home(Path::new(value));
        // Oracle's tools look in the working folder; a mounted secret keeps its files side by side.
        if !path.exists()
            && let Some(folder) = self.config.parent()
        {
            path = folder.join(path);
        }
        let text = read_text(&path).with_context(|| self.profile.error(key, "is unusable"))?;
        parse(&text).map_err(|reason| anyhow!("{} {reason}", path.display()))
    }
}

fn ocid<'a>(profile: &'a Profile, key: &str) -> anyhow::Result<&'a str> {
    let value = profile.require(key)?;
    if super::ids::is_ocid(value, key) {
        Ok(value)
    } else {
        Err(profile.error(key, &format!("must be an OCID that starts with `ocid1.{key}.`")))
    }
}

fn fingerprint(profile: &Profile) -> anyhow::Result<String> {
    let value = profile.require("fingerprint")?.to_ascii_lowercase();
    let is_pair = |pair: &str| pair.len() == 2 && pair.bytes().all(|byte| byte.is_ascii_hexdigit());
    if value.split(':').count() == 16 && value.split(':').all(is_pair) {
        Ok(value)
    } else {
        Err(profile.error("fingerprint", "must be 16 pairs of hex digits joined by colons"))
    }
}

fn session_key_id(text: &str) -> Result<String, &'static str> {
    let token = text.trim();
    let is_token = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
    if is_token { Ok(format!("ST${token}")) } else { Err("holds no session token") }
}

fn region(settings: &CloudSettings, profile: &Profile, environment: &Environment) -> anyhow::Result<String> {
    let region = settings.region.clone().or_else(|| profile.get("region").map(str::to_owned));
    let region = region.or_else(|| environment.get("OCI_REGION"));
    let region =
        region.context("no region is set; set `region` in the settings or the OCI config file, or OCI_REGION")?;
    regions::full_name(&region)
}
