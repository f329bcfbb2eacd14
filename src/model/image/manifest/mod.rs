//! Karpenter's `EC2NodeClass`, in a file that may hold other objects too.
//!
//! Only its selector terms are used, and everything else is named as unused. An unknown field inside a term is
//! refused instead, since the term would select more without it.

mod error;
#[cfg(test)]
mod tests;
mod yaml;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;

pub use self::error::ManifestError;
use super::{ClassSpec, ImageSelector};
use crate::model::reservation::ReservationSelector;
use crate::text::with_suggestion;

const KIND: &str = "EC2NodeClass";
const API_VERSIONS: [&str; 2] = ["karpenter.k8s.aws/v1", "karpenter.k8s.aws/v1beta1"];
const IMAGE_TERMS: &str = "amiSelectorTerms";
const RESERVATION_TERMS: &str = "capacityReservationSelectorTerms";
const IMAGE_TERMS_PATH: &str = "spec.amiSelectorTerms";
const RESERVATION_TERMS_PATH: &str = "spec.capacityReservationSelectorTerms";
/// No other field of Karpenter's is this few edits from one of the two that are used.
const MAX_TYPO_EDITS: usize = 3;
const MAX_UNUSED: usize = 100;
/// Names and errors quote the file, which may be large.
const MAX_QUOTED_BYTES: usize = 500;

/// Which of a file's classes to take.
#[derive(Clone, Debug)]
pub enum WantedClass {
    TheOnly,
    Named(String),
    /// The one of this name, or else the only one.
    Preferably(String),
}

/// What a YAML or JSON file turned out to be.
#[derive(Debug, PartialEq)]
pub enum Parsed {
    Manifest(Manifest),
    /// One mapping that is no Kubernetes object. Its scalars are all text.
    Fields(Value),
}

#[derive(Debug, PartialEq)]
pub struct Manifest {
    /// Its terms are valid.
    pub spec: ClassSpec,
    pub report: ManifestReport,
}

/// Which EC2NodeClass was taken from a manifest, and what was not used. Only its terms are checked.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub struct ManifestReport {
    /// Its `metadata.name`.
    #[schema(required, example = "default")]
    pub name: Option<String>,
    /// Its other fields, sorted.
    #[schema(example = json!(["spec.role", "spec.subnetSelectorTerms", "status"]))]
    pub unused_fields: Vec<String>,
    /// The file's other objects, as `kind/name`.
    #[schema(example = json!(["NodePool/general"]))]
    pub unused_objects: Vec<String>,
    /// How many more there are than those lists hold, which are cut at 100.
    #[schema(example = 0)]
    pub unused_omitted: usize,
}

impl ManifestReport {
    fn add_unused_fields(&mut self, paths: impl IntoIterator<Item = String>) {
        self.unused_fields.extend(paths.into_iter().map(|path| shortened(&path)));
        self.unused_fields.sort();
        self.unused_omitted += self.unused_fields.len().saturating_sub(MAX_UNUSED);
        self.unused_fields.truncate(MAX_UNUSED);
    }
}

impl Parsed {
    /// A manifest states no Kubernetes version, so an alias needs one from the caller.
    pub fn read(text: &str, wanted: &WantedClass, kubernetes_version: Option<String>) -> Result<Self, ManifestError> {
        let parsed = yaml::documents(text).and_then(|documents| Self::of(documents, wanted, kubernetes_version));
        parsed.map_err(|error| error.with_hint_about(text))
    }

    fn of(
        mut documents: Vec<Value>,
        wanted: &WantedClass,
        kubernetes_version: Option<String>,
    ) -> Result<Self, ManifestError> {
        if let [Value::Object(only)] = &documents[..]
            && !only.keys().any(|key| Manifest::is_marked_by(key))
        {
            return Ok(Self::Fields(documents.remove(0)));
        }
        let mut objects: Vec<_> = documents.iter().flat_map(objects_in).collect();
        let class = objects.remove(position_of(wanted, &objects)?);
        let spec = spec_of(class, kubernetes_version)?;

        let name = name_of(class);
        let is_renamed = matches!(wanted, WantedClass::Preferably(wanted) if name.is_some_and(|name| name != wanted));
        let mut report = ManifestReport {
            name: name.map(shortened),
            unused_fields: Vec::new(),
            unused_omitted: objects.len().saturating_sub(MAX_UNUSED),
            unused_objects: objects.into_iter().take(MAX_UNUSED).map(label).collect(),
        };
        report
            .add_unused_fields(unused_fields(class).into_iter().chain(is_renamed.then(|| "metadata.name".to_owned())));
        Ok(Self::Manifest(Manifest { spec, report }))
    }
}

impl Manifest {
    /// Whether a mapping with this key is meant as a Kubernetes object.
    pub fn is_marked_by(key: &str) -> bool {
        matches!(key, "apiVersion" | "kind" | "spec")
    }

    /// For a caller that resolves only the images.
    pub fn without_reservations(mut self) -> Self {
        if !std::mem::take(&mut self.spec.capacity_reservation_selector_terms).is_empty() {
            self.report.add_unused_fields([RESERVATION_TERMS_PATH.to_owned()]);
        }
        self
    }
}

/// `kubectl get` wraps objects in a `List`, and the API server in an `EC2NodeClassList`.
fn objects_in(document: &Value) -> &[Value] {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let content = if is_list { &document["items"] } else { document };
    content.as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
}

fn name_of(object: &Value) -> Option<&str> {
    object["metadata"]["name"].as_str()
}

fn label(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or("(no kind)");
    shortened(&name_of(object).map_or_else(|| kind.to_owned(), |name| format!("{kind}/{name}")))
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_QUOTED_BYTES)].to_owned()
}

fn position_of(wanted: &WantedClass, objects: &[&Value]) -> Result<usize, ManifestError> {
    let classes: Vec<_> = (0..objects.len()).filter(|&index| objects[index]["kind"] == KIND).collect();
    let found = || classes.iter().map(|&index| name_of(objects[index]).unwrap_or_default().to_owned()).collect();
    match (wanted, &classes[..]) {
        (_, []) => Err(ManifestError::NoClass { found: objects.iter().copied().map(label).collect() }),
        (WantedClass::TheOnly | WantedClass::Preferably(_), [only]) => Ok(*only),
        (WantedClass::TheOnly, _) => Err(ManifestError::SeveralClasses { found: found() }),
        (WantedClass::Named(name) | WantedClass::Preferably(name), _) => {
            let mut named = classes.iter().filter(|&&index| name_of(objects[index]) == Some(name));
            match (named.next(), named.next()) {
                (Some(index), None) => Ok(*index),
                (Some(_), Some(_)) => Err(ManifestError::RepeatedName(name.clone())),
                (None, _) => Err(ManifestError::NoSuchClass { wanted: name.clone(), found: found() }),
            }
        }
    }
}

fn spec_of(class: &Value, kubernetes_version: Option<String>) -> Result<ClassSpec, ManifestError> {
    let api_version = class["apiVersion"].as_str().unwrap_or_default();
    if !API_VERSIONS.contains(&api_version) {
        return Err(ManifestError::ApiVersion(api_version.to_owned()));
    }
    if let Some(misspelt) = unused_fields(class).into_iter().find_map(as_misspelt) {
        return Err(misspelt);
    }
    let spec = ClassSpec {
        ami_selector_terms: terms(&class["spec"][IMAGE_TERMS], IMAGE_TERMS_PATH)?.ok_or(ManifestError::NoImageTerms)?,
        capacity_reservation_selector_terms: terms(&class["spec"][RESERVATION_TERMS], RESERVATION_TERMS_PATH)?
            .unwrap_or_default(),
        kubernetes_version,
    };
    // Checked here, so that an error names the field as the manifest spells it.
    ImageSelector::parse(IMAGE_TERMS_PATH, &spec.ami_selector_terms, spec.kubernetes_version.as_deref())?;
    if !spec.capacity_reservation_selector_terms.is_empty() {
        ReservationSelector::parse(RESERVATION_TERMS_PATH, &spec.capacity_reservation_selector_terms)?;
    }
    Ok(spec)
}

fn terms<T: DeserializeOwned>(list: &Value, path: &str) -> Result<Option<Vec<T>>, ManifestError> {
    // serde would read a list as a term's fields in order.
    if let Some(index) = list.as_array().and_then(|terms| terms.iter().position(Value::is_array)) {
        let cause = "a term is a mapping, not a list".to_owned();
        return Err(ManifestError::Field { path: format!("{path}[{index}]"), cause });
    }
    serde_path_to_error::deserialize(list).map_err(|error| {
        let is_at_top = error.path().iter().len() == 0;
        let path = if is_at_top { path.to_owned() } else { format!("{path}{}", error.path()) };
        ManifestError::Field { path: shortened(&path), cause: shortened(&with_suggestion(&error.inner().to_string())) }
    })
}

fn unused_fields(class: &Value) -> Vec<String> {
    let others = |object: &Value, prefix: &str, used: &[&str]| -> Vec<String> {
        let keys = object.as_object().into_iter().flat_map(|members| members.keys());
        keys.filter(|key| !used.contains(&key.as_str())).map(|key| format!("{prefix}{key}")).collect()
    };
    let at_top = others(class, "", &["apiVersion", "kind", "metadata", "spec"]);
    let in_metadata = others(&class["metadata"], "metadata.", &["name"]);
    let in_spec = others(&class["spec"], "spec.", &[IMAGE_TERMS, RESERVATION_TERMS]);
    [at_top, in_metadata, in_spec].concat()
}

/// Terms that are misspelt or wrongly indented must not pass for a field that is merely unused.
fn as_misspelt(path: String) -> Option<ManifestError> {
    let key = path.rsplit('.').next()?.trim().to_lowercase();
    let is_near = |used: &&str| {
        key.len().abs_diff(used.len()) <= MAX_TYPO_EDITS
            && strsim::osa_distance(&key, &used.to_lowercase()) <= MAX_TYPO_EDITS
    };
    [IMAGE_TERMS, RESERVATION_TERMS].into_iter().find(is_near).map(|meant| ManifestError::Misspelt { path, meant })
}
