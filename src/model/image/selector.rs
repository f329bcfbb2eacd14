//! Image terms, and their canonical form: terms that ask the same thing, in any order, give equal
//! selectors.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::alias::{self, Alias, KubernetesVersion};
use super::{ImageId, Variant};
use crate::model::selection::{
    SelectorError, TagSelector, Tags, TermError, check_name_pattern, is_account_id, read_terms,
};

const MAX_PARAMETER_BYTES: usize = 2048;
/// Anyone can publish an image under any name, so a name alone must not reach strangers' images.
const DEFAULT_OWNERS: [&str; 2] = ["amazon", "self"];
const OWNER_ALIASES: [&str; 4] = ["self", "amazon", "aws-marketplace", "aws-backup-vault"];

/// One way to select images. `id`, `alias` and `ssm_parameter` each stand alone; `name`, `tags` and `owner` are ANDed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"name": "web-node-*"}))]
pub struct ImageTerm {
    /// Pins one image, which is kept whatever else matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^ami-[0-9a-z]+$", max_length = 64, example = "ami-0123456789abcdef0")]
    pub id: Option<String>,
    /// `*` and `?` are wildcards. Without `owner`, only your own and Amazon's images match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 255, example = "web-node-*")]
    pub name: Option<String>,
    /// An account id, `self`, `amazon`, `aws-marketplace` or `aws-backup-vault`. Needs `name` or `tags`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^([0-9]{12}|self|amazon|aws-marketplace|aws-backup-vault)$", example = "self")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(schema_with = TagSelector::schema, required = false)]
    pub tags: Option<Tags>,
    /// `family@version`. It must be the only term, and needs `kubernetes_version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^[a-z0-9]+@[^@]+$", max_length = 30, example = "al2023@latest")]
    pub alias: Option<String>,
    /// The name or ARN of an SSM parameter that holds an image id. Also spelled `ssmParameter`.
    #[serde(alias = "ssmParameter", skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^[A-Za-z0-9_./:-]+$", max_length = 2048, example = "/images/web")]
    pub ssm_parameter: Option<String>,
}

/// One DescribeImages listing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ImageQuery {
    Ids(BTreeSet<ImageId>),
    Matching { name: Option<String>, owners: Vec<String>, tags: TagSelector },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageSelector {
    pub pins: BTreeSet<ImageId>,
    /// SSM parameters, each with the variants that its image serves.
    pub parameters: BTreeMap<String, BTreeSet<Variant>>,
    pub searches: BTreeSet<ImageQuery>,
    /// Set if `parameters` are those of an alias.
    pub alias: Option<Alias>,
}

impl ImageSelector {
    /// `field` is what the caller calls the list, for the error.
    pub fn parse(
        field: &'static str,
        terms: &[ImageTerm],
        kubernetes_version: Option<&str>,
    ) -> Result<Self, SelectorError> {
        let kubernetes = kubernetes_version.map(KubernetesVersion::parse).transpose()?;
        let mut selector = Self::default();
        read_terms(field, terms, |term| match term.alias {
            Some(_) if terms.len() > 1 => Err(TermError::AliasAmongOthers),
            _ => selector.add(term, kubernetes),
        })?;
        Ok(selector)
    }

    fn add(&mut self, term: &ImageTerm, kubernetes: Option<KubernetesVersion>) -> Result<(), TermError> {
        let tags = TagSelector::parse(term.tags.as_ref())?;
        check_combination(term, &tags)?;
        if let Some(alias) = &term.alias {
            for (name, variant) in alias::parameters(alias, kubernetes)? {
                self.parameters.entry(name).or_default().insert(variant);
            }
            self.alias = Alias::of(alias, kubernetes);
        } else if let Some(id) = &term.id {
            self.pins.insert(ImageId::parse(id)?);
        } else if let Some(name) = &term.ssm_parameter {
            self.parameters.entry(parameter_name(name)?).or_default().insert(Variant::Unspecified);
        } else {
            let name = term.name.as_deref().map(|name| name.trim().to_owned());
            if let Some(name) = &name {
                check_name_pattern(name)?;
            }
            let owners = match &term.owner {
                Some(given) => vec![owner(given)?],
                None if name.is_some() => DEFAULT_OWNERS.map(String::from).into(),
                // Only this account can have put the tags that it sees.
                None => Vec::new(),
            };
            self.searches.insert(ImageQuery::Matching { name, owners, tags });
        }
        Ok(())
    }
}

fn check_combination(term: &ImageTerm, tags: &TagSelector) -> Result<(), TermError> {
    let fields = [
        ("alias", term.alias.is_some()),
        ("id", term.id.is_some()),
        ("ssm_parameter", term.ssm_parameter.is_some()),
        ("name", term.name.is_some()),
        ("tags", !tags.is_empty()),
        ("owner", term.owner.is_some()),
    ];
    let present: Vec<_> = fields.iter().filter(|(_, present)| *present).map(|(name, _)| *name).collect();
    match present[..] {
        [] => Err(TermError::EmptyImageTerm),
        ["owner"] => Err(TermError::OwnerAlone),
        [field @ ("alias" | "id" | "ssm_parameter"), other, ..] => Err(TermError::NotAlone { field, other }),
        _ => Ok(()),
    }
}

fn owner(text: &str) -> Result<String, TermError> {
    let owner = text.trim();
    if is_account_id(owner) || OWNER_ALIASES.contains(&owner) {
        return Ok(owner.to_owned());
    }
    Err(TermError::Owner { text: text.to_owned(), aliases: &OWNER_ALIASES })
}

fn parameter_name(text: &str) -> Result<String, TermError> {
    let name = text.trim();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-/:".contains(&byte);
    if (1..=MAX_PARAMETER_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(name.to_owned());
    }
    Err(TermError::ParameterName { text: text.to_owned(), max_bytes: MAX_PARAMETER_BYTES })
}
