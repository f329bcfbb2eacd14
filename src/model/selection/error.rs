//! Why an id or a selector's terms were refused. Each message says what to write instead.

use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not {noun} id, which looks like {prefix}0123456789abcdef0", quoted(.text))]
pub struct InvalidId {
    pub(super) text: String,
    /// With its article.
    pub(super) noun: &'static str,
    pub(super) prefix: &'static str,
}

/// `field` is what the caller calls the list of terms.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("`{field}` needs 1 to {max} terms, and has {count}")]
    TermCount { field: &'static str, count: usize, max: usize },
    #[error("in `{field}[{index}]`: {cause}")]
    Term { field: &'static str, index: usize, cause: TermError },
    #[error("`kubernetes_version` is {}; write it like \"1.32\"", quoted(.0))]
    KubernetesVersion(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TermError {
    #[error(transparent)]
    Id(#[from] InvalidId),

    #[error("tag {} is given twice", quoted(.0))]
    RepeatedTag(String),
    #[error("`tags` may hold {max} tags, and has {count}")]
    TooManyTags { count: usize, max: usize },
    #[error("{what} is empty")]
    EmptyText { what: String },
    #[error("{what} is longer than {max_chars} characters")]
    LongText { what: String, max_chars: usize },
    #[error("{what} holds a control character")]
    ControlCharacter { what: String },

    #[error("the term is empty; give `id`, `name`, `tags`, `alias` or `ssm_parameter`")]
    EmptyImageTerm,
    #[error("`owner` alone would select all its images; add `name` or `tags`")]
    OwnerAlone,
    #[error("`{field}` must stand alone in its term; remove `{other}`")]
    NotAlone { field: &'static str, other: &'static str },
    #[error("`owner` is {}; give a 12-digit account id or one of {}", quoted(.text), .aliases.join(", "))]
    Owner { text: String, aliases: &'static [&'static str] },
    #[error(
        "`ssm_parameter` is {}; a parameter's name or ARN has 1 to {max_bytes} letters, digits and `_.-/:`",
        quoted(.text)
    )]
    ParameterName { text: String, max_bytes: usize },
    #[error("an `alias` must be the only term; remove it or the others")]
    AliasAmongOthers,
    #[error("alias {} {cause}", quoted(.alias))]
    Alias { alias: String, cause: AliasError },

    #[error("the term needs `id`, `tags` or `instance_match_criteria`")]
    EmptyReservationTerm,
    #[error("`id` must stand alone in its term; put the other fields in a term of their own")]
    ReservationIdNotAlone,
    #[error("`owner_id` is {}; give a 12-digit account id", quoted(.0))]
    OwnerId(String),
    #[error("`instance_match_criteria` is {}; give `open` or `targeted`", quoted(.0))]
    MatchCriteria(String),
}

/// Each message follows the alias that it is about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AliasError {
    #[error("is longer than {max_chars} characters")]
    TooLong { max_chars: usize },
    #[error("has more than one `@`; write family@version, such as al2023@latest")]
    SeveralVersions,
    #[error("has no version; write family@version, such as al2023@latest")]
    NoVersion,
    #[error(
        "names no known family; the families are al2, al2023, bottlerocket, windows2019, windows2022 and windows2025"
    )]
    UnknownFamily,
    #[error("needs `kubernetes_version`, such as \"1.32\"")]
    NoKubernetesVersion,
    #[error("has no images from Kubernetes {since} on; use al2023")]
    Discontinued { since: String },
    #[error("needs Kubernetes {since} or later")]
    KubernetesTooOld { since: String },
    #[error("needs the version `latest` or a release such as {example}")]
    Release { example: &'static str },
    #[error("cannot be pinned; Windows has only the version `latest`")]
    PinnedWindows,
}
