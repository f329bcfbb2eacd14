//! Image terms, and their canonical form: terms that ask the same thing, in any order, give equal selectors.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::alias::{self, KubernetesVersion};
use super::tags::check_name_pattern;
use super::{ImageId, TagSelector, Tags, Variant};
use crate::text::quoted;

const MAX_TERMS: usize = 30;
const MAX_ID_BYTES: usize = 64;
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
}

impl ImageSelector {
    /// `field` is what the caller calls the list, for the error.
    pub fn parse(field: &str, terms: &[ImageTerm], kubernetes_version: Option<&str>) -> Result<Self, String> {
        let kubernetes = kubernetes_version.map(KubernetesVersion::parse).transpose()?;
        let mut selector = Self::default();
        read_terms(field, terms, |term| match term.alias {
            Some(_) if terms.len() > 1 => Err("an `alias` must be the only term; remove it or the others".into()),
            _ => selector.add(term, kubernetes),
        })?;
        Ok(selector)
    }

    fn add(&mut self, term: &ImageTerm, kubernetes: Option<KubernetesVersion>) -> Result<(), String> {
        let tags = TagSelector::parse(term.tags.as_ref())?;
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
            [] => return Err("the term is empty; give `id`, `name`, `tags`, `alias` or `ssm_parameter`".into()),
            ["owner"] => return Err("`owner` alone would select all its images; add `name` or `tags`".into()),
            [lone @ ("alias" | "id" | "ssm_parameter"), other, ..] => {
                return Err(format!("`{lone}` must stand alone in its term; remove `{other}`"));
            }
            _ => {}
        }
        if let Some(alias) = &term.alias {
            for (name, variant) in alias::parameters(alias, kubernetes)? {
                self.parameters.entry(name).or_default().insert(variant);
            }
        } else if let Some(id) = &term.id {
            self.pins.insert(ImageId::parse(id)?);
        } else if let Some(name) = &term.ssm_parameter {
            self.parameters.entry(parameter_name(name)?).or_default().insert(Variant::Unspecified);
        } else {
            let name = term.name.as_deref().map(|name| name.trim().to_owned());
            name.as_deref().map(check_name_pattern).transpose()?;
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

/// Checks the length of a list of terms, and puts a term's place before its error.
pub fn read_terms<Term>(
    field: &str,
    terms: &[Term],
    mut read: impl FnMut(&Term) -> Result<(), String>,
) -> Result<(), String> {
    if !(1..=MAX_TERMS).contains(&terms.len()) {
        return Err(format!("`{field}` needs 1 to {MAX_TERMS} terms, and has {}", terms.len()));
    }
    let place = |(index, term)| read(term).map_err(|cause| format!("in `{field}[{index}]`: {cause}"));
    terms.iter().enumerate().try_for_each(place)
}

/// An EC2 id without the spaces around it. `noun` comes with its article.
pub fn prefixed_id(text: &str, prefix: &str, noun: &str) -> Result<String, String> {
    let id = text.trim();
    let plain = |rest: &str| !rest.is_empty() && rest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z'));
    if id.len() <= MAX_ID_BYTES && id.strip_prefix(prefix).is_some_and(plain) {
        return Ok(id.to_owned());
    }
    Err(format!("{} is not {noun} id, which looks like {prefix}0123456789abcdef0", quoted(text)))
}

pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn owner(text: &str) -> Result<String, String> {
    let owner = text.trim();
    if is_account_id(owner) || OWNER_ALIASES.contains(&owner) {
        return Ok(owner.to_owned());
    }
    Err(format!("`owner` is {}; give a 12-digit account id or one of {}", quoted(text), OWNER_ALIASES.join(", ")))
}

fn parameter_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-/:".contains(&byte);
    if (1..=MAX_PARAMETER_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(name.to_owned());
    }
    let rule = format!("1 to {MAX_PARAMETER_BYTES} letters, digits and `_.-/:`");
    Err(format!("`ssm_parameter` is {}; a parameter's name or ARN has {rule}", quoted(text)))
}
