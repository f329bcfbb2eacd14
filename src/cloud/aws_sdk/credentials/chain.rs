//! Where credentials come from, and how a profile says so.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use aws_credential_types::Credentials;

use crate::cloud::aws_sdk::profiles::{Excerpt, ProfileFiles};
use crate::cloud::credential_files::Profile;
use crate::config::Environment;
use crate::text::quoted;

const ID: &str = "aws_access_key_id";
const SECRET: &str = "aws_secret_access_key";
const TOKEN: &str = "aws_session_token";
const TOKEN_FILE: &str = "web_identity_token_file";
/// The selected profile decides these for all the profiles that it draws on.
const ENDPOINT_KEYS: [&str; 4] = ["endpoint_url", "services", "use_dualstack_endpoint", "use_fips_endpoint"];

#[derive(Clone, PartialEq)]
pub struct CredentialChain {
    pub origin: Origin,
    /// Assumed in this order, each with the credentials before it.
    pub roles: Vec<Role>,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Keys(Credentials),
    WebIdentity {
        role: Role,
        token_file: PathBuf,
    },
    /// A session of SSO or `aws login`. The user renews it by running `command`.
    SignIn {
        profile: Excerpt,
        command: String,
    },
    /// A `credential_process`, or a `credential_source` that is a metadata service.
    External(Excerpt),
    /// The role of the container or the instance.
    Machine,
}

#[derive(Clone, PartialEq)]
pub struct Role {
    pub arn: String,
    pub external_id: Option<String>,
    pub session_name: String,
}

impl Role {
    pub fn new(arn: &str, external_id: Option<&str>, session_name: Option<&str>) -> Self {
        let session_name = session_name.unwrap_or("fleetgate").to_owned();
        Self { arn: arn.to_owned(), external_id: external_id.map(str::to_owned), session_name }
    }

    fn of(profile: &Profile) -> Option<Self> {
        Some(Self::new(profile.get("role_arn")?, profile.get("external_id"), profile.get("role_session_name")))
    }
}

impl From<Origin> for CredentialChain {
    fn from(origin: Origin) -> Self {
        Self { origin, roles: Vec::new() }
    }
}

impl CredentialChain {
    /// Follows `source_profile` to its end, by the rules of AWS's own tools.
    ///
    /// `None` if the profile names no credentials.
    pub fn of_profile(profiles: &ProfileFiles, name: &str, environment: &Environment) -> anyhow::Result<Option<Self>> {
        let mut profile = profiles.require(name)?;
        let endpoints = profile.only(|key| ENDPOINT_KEYS.contains(&key));
        let mut name = name.to_owned();
        let mut visited = Vec::new();
        let mut roles = Vec::new();
        while let Some(role) = Role::of(&profile).filter(|_| profile.get(TOKEN_FILE).is_none()) {
            roles.insert(0, role);
            let next = match (profile.get("source_profile"), profile.get("credential_source")) {
                (Some(next), None) if next != name => next.to_owned(),
                // The profile is its own source, or names one that is not a profile.
                (Some(_), None) | (None, Some(_)) => break,
                _ => return Err(profile.error("role_arn", "needs either `source_profile` or `credential_source`")),
            };
            if visited.contains(&next) {
                return Err(profile.error("source_profile", "leads in a circle"));
            }
            profile = profiles.require(&next).with_context(|| profile.error("source_profile", "is unusable"))?;
            visited.push(std::mem::replace(&mut name, next));
            // In a source profile, keys outrank everything else, even a role.
            if let Some(keys) = keys_in_profile(&profile)? {
                return Ok(Some(Self { origin: Origin::Keys(keys), roles }));
            }
        }
        match origin(profiles, &name, profile.overridden_by(endpoints), environment)? {
            Some(origin) => Ok(Some(Self { origin, roles })),
            None if roles.is_empty() => Ok(None),
            None => Err(has_no_credentials(&name)),
        }
    }
}

fn origin(
    profiles: &ProfileFiles,
    name: &str,
    profile: Profile,
    environment: &Environment,
) -> anyhow::Result<Option<Origin>> {
    // Given a role, the SDK would assume it by itself, bypassing the budget and `endpoint`.
    let excerpt = profiles.excerpt(&profile.only(|key| key != "role_arn"));
    let sign_in = |command| Origin::SignIn { profile: excerpt.clone(), command: format!("{command} {}", quoted(name)) };
    let origin = if let Some(source) = profile.get("credential_source") {
        if source.eq_ignore_ascii_case("Environment") {
            let unset = || profile.error("credential_source", "needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
            Origin::Keys(keys_in_variables(environment).ok_or_else(unset)?)
        } else {
            Origin::External(excerpt)
        }
    } else if let Some(file) = profile.get(TOKEN_FILE) {
        let role = Role::of(&profile).ok_or_else(|| profile.error(TOKEN_FILE, "needs `role_arn`"))?;
        Origin::WebIdentity { role, token_file: environment.expand_home(Path::new(file)) }
    } else if ["sso_session", "sso_start_url", "sso_account_id"].iter().any(|key| profile.get(key).is_some()) {
        sign_in("aws sso login --profile")
    } else if profile.get("login_session").is_some() {
        sign_in("aws login --profile")
    } else if profile.get("credential_process").is_some() {
        Origin::External(excerpt)
    } else {
        return Ok(keys_in_profile(&profile)?.map(Origin::Keys));
    };
    Ok(Some(origin))
}

fn keys_in_profile(profile: &Profile) -> anyhow::Result<Option<Credentials>> {
    for key in [ID, SECRET, TOKEN] {
        let value = profile.get(key).unwrap_or_default();
        if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(profile.error(key, "holds a space, a line break or a character outside ASCII; copy it again"));
        }
    }
    match (profile.get(ID), profile.get(SECRET)) {
        (Some(id), Some(secret)) => Ok(Some(keys(id, secret, profile.get(TOKEN)))),
        (Some(_), None) => Err(profile.error(ID, &format!("needs `{SECRET}`"))),
        (None, Some(_)) => Err(profile.error(SECRET, &format!("needs `{ID}`"))),
        (None, None) => Ok(None),
    }
}

pub fn keys_in_variables(environment: &Environment) -> Option<Credentials> {
    let id = environment.get("AWS_ACCESS_KEY_ID")?;
    let secret = environment.get("AWS_SECRET_ACCESS_KEY").or_else(|| environment.get("SECRET_ACCESS_KEY"))?;
    Some(keys(&id, &secret, environment.get("AWS_SESSION_TOKEN").as_deref()))
}

pub fn web_identity_in_variables(environment: &Environment) -> Option<Origin> {
    let token_file = environment.get("AWS_WEB_IDENTITY_TOKEN_FILE")?.into();
    let session_name = environment.get("AWS_ROLE_SESSION_NAME");
    let role = Role::new(&environment.get("AWS_ROLE_ARN")?, None, session_name.as_deref());
    Some(Origin::WebIdentity { role, token_file })
}

pub fn has_no_credentials(profile: &str) -> anyhow::Error {
    let name = quoted(profile);
    anyhow!("the AWS profile {name} has no credentials; `aws configure --profile {name}` sets them")
}

fn keys(id: &str, secret: &str, token: Option<&str>) -> Credentials {
    Credentials::new(id, secret, token.map(str::to_owned), None, "fleetgate")
}
