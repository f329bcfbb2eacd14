//! Chooses a cloud's profile and where its credentials come from, once, at the start.

use std::sync::Arc;

use anyhow::bail;

use super::NOT_FOUND;
use super::chain::{CredentialChain, Origin, Role, has_no_credentials, keys_in_variables, web_identity_in_variables};
use crate::clock::Clock;
use crate::cloud::aws_sdk::profiles::{DEFAULT_PROFILE, Excerpt, ProfileFiles};
use crate::cloud::credential_files::{Profile, Reloading};
use crate::config::{CloudSettings, Environment};

const MAX_PROFILES_SEARCHED_FOR_REGION: usize = 16;

pub struct Selection {
    /// Empty if there is none.
    pub profile: Profile,
    name: String,
    profiles: ProfileFiles,
    /// Absent if the profile is to supply the credentials.
    fixed_origin: Option<Origin>,
    settings: Arc<CloudSettings>,
    environment: Environment,
}

impl Selection {
    /// A `profile` in the settings outranks keys in the environment, which would otherwise send
    /// every cloud to one account.
    pub fn read(settings: &Arc<CloudSettings>, environment: &Environment) -> anyhow::Result<Self> {
        let name = settings.profile.clone().or_else(|| environment.get("AWS_PROFILE"));
        let name = name.unwrap_or_else(|| DEFAULT_PROFILE.to_owned());
        let keys = keys_in_variables(environment).filter(|_| settings.profile.is_none());
        let profiles = match ProfileFiles::read(environment) {
            Err(error) if keys.is_some() => {
                tracing::warn!(error = ?format!("{error:#}"), "the AWS profile files are ignored");
                ProfileFiles::default()
            }
            read => read?,
        };
        let profile = profiles.find(&name);
        let fixed_origin = if let Some(keys) = keys {
            Some(Origin::Keys(keys))
        } else if settings.profile.is_some() {
            None
        } else if profile.is_none() && name == DEFAULT_PROFILE {
            Some(ambient_origin(environment)?)
        } else {
            match CredentialChain::of_profile(&profiles, &name, environment)? {
                Some(_) => None,
                None => Some(ambient_origin(environment)?),
            }
        };
        let profile = profile.unwrap_or_default();
        Ok(Self { profile, name, profiles, fixed_origin, settings: settings.clone(), environment: environment.clone() })
    }

    /// Follows changes to the profile, but never switches between the profile and another origin.
    /// A file that is being rewritten is briefly empty, and the machine's role must not replace it.
    pub fn chain(&self, clock: &Clock) -> anyhow::Result<Reloading<CredentialChain>> {
        let name = self.name.clone();
        let fixed_origin = self.fixed_origin.clone();
        let environment = self.environment.clone();
        let CloudSettings { role_arn, external_id, .. } = &*self.settings;
        let last_role = role_arn.as_deref().map(|arn| Role::new(arn, external_id.as_deref(), None));
        Reloading::new(clock.clone(), move || {
            let mut chain = match fixed_origin.clone() {
                Some(origin) => CredentialChain::from(origin),
                None => CredentialChain::of_profile(&ProfileFiles::read(&environment)?, &name, &environment)?
                    .ok_or_else(|| has_no_credentials(&name))?,
            };
            chain.roles.extend(last_role.clone());
            Ok(chain)
        })
    }

    /// The profile's own, or else that of the nearest profile that it draws on.
    pub fn region(&self) -> Option<String> {
        let source_of = |profile: &Profile| self.profiles.find(profile.get("source_profile")?);
        let chain = std::iter::successors(Some(self.profile.clone()), source_of);
        chain.take(MAX_PROFILES_SEARCHED_FOR_REGION).find_map(|profile| profile.get("region").map(str::to_owned))
    }

    pub fn excerpt(&self) -> Excerpt {
        self.profiles.excerpt(&self.profile)
    }
}

/// What the pod or the instance offers. An isolated environment must reach no metadata service.
fn ambient_origin(environment: &Environment) -> anyhow::Result<Origin> {
    match web_identity_in_variables(environment) {
        Some(origin) => Ok(origin),
        None if environment.is_isolated() => bail!(NOT_FOUND),
        None => Ok(Origin::Machine),
    }
}
