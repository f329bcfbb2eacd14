//! Finds OCI's identity and region in the config file, and nowhere else.

use std::path::{Path, PathBuf};

use aws_lc_rs::rsa::KeyPair;
use secrecy::SecretString;

use super::{key, regions};
use crate::cloud::wire::{Profile, Profiles};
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
    pub fn load(settings: &CloudSettings, environment: &Environment) -> Result<Self, String> {
        let named = settings.config_file.clone().or_else(|| environment.get("OCI_CONFIG_FILE").map(PathBuf::from));
        let file = environment.expand_home(named.as_deref().unwrap_or(Path::new(DEFAULT_FILE)));
        if named.is_none() && !file.exists() {
            return Err(format!(
                "no OCI credentials were found; write {DEFAULT_FILE}, or name the file in `config_file` or \
                 OCI_CONFIG_FILE"
            ));
        }
        let profiles = Profiles::read(&file)?;
        let own = profiles.profile(settings.profile.as_deref().unwrap_or(DEFAULT_PROFILE))?;
        // A profile that names a user of its own does not sign with a session that it merely inherits.
        let is_api_key = own.get("user").is_some() && own.get(TOKEN_FILE).is_none();
        let profile =
            if profiles.has(DEFAULT_PROFILE) { own.inheriting(profiles.profile(DEFAULT_PROFILE)?) } else { own };
        let files = Files { profile: &profile, config: &file, environment };

        let tenancy = ocid(&profile, "tenancy")?;
        let user = if is_api_key || profile.get(TOKEN_FILE).is_none() { Some(ocid(&profile, "user")?) } else { None };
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
    fn read<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<T, String> {
        let value = self.profile.require(key)?;
        if value.starts_with('<') || value.starts_with("-----") {
            return Err(self.profile.fault(key, "must be the path of a file"));
        }
        let mut path = self.environment.expand_home(Path::new(value));
        // Oracle's tools look in the working folder; a mounted secret keeps its files side by side.
        if let Some(folder) = self.config.parent().filter(|_| !path.exists()) {
            path = folder.join(path);
        }
        let text = read_text(&path).map_err(|error| self.profile.fault(key, &format!("is unusable: {error:#}")))?;
        parse(&text).map_err(|reason| format!("{} {reason}", path.display()))
    }
}

fn ocid<'a>(profile: &'a Profile, key: &str) -> Result<&'a str, String> {
    let value = profile.require(key)?;
    if super::ids::is_ocid(value, key) {
        Ok(value)
    } else {
        Err(profile.fault(key, &format!("must be an OCID that starts with `ocid1.{key}.`")))
    }
}

fn fingerprint(profile: &Profile) -> Result<String, String> {
    let value = profile.require("fingerprint")?.to_ascii_lowercase();
    let is_pair = |pair: &str| pair.len() == 2 && pair.bytes().all(|byte| byte.is_ascii_hexdigit());
    if value.split(':').count() == 16 && value.split(':').all(is_pair) {
        Ok(value)
    } else {
        Err(profile.fault("fingerprint", "must be 16 pairs of hex digits joined by colons"))
    }
}

fn session_key_id(text: &str) -> Result<String, &'static str> {
    let token = text.trim();
    let is_token = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
    if is_token { Ok(format!("ST${token}")) } else { Err("holds no session token") }
}

fn region(settings: &CloudSettings, profile: &Profile, environment: &Environment) -> Result<String, String> {
    let region = settings.region.clone().or_else(|| profile.get("region").map(str::to_owned));
    let region = region.or_else(|| environment.get("OCI_REGION"));
    let region =
        region.ok_or("no region is set; set `region` in the settings or the OCI config file, or OCI_REGION")?;
    regions::full_name(&region)
}
