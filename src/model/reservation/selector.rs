//! Reservation terms, and their canonical form: terms that ask the same thing, in any order, give
//! equal selectors.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Reservation, ReservationId};
use crate::model::selection::{SelectorError, TagSelector, Tags, TermError, is_account_id, read_terms};

pub(super) const MATCH_CRITERIA: [&str; 2] = ["open", "targeted"];

/// One way to select active reservations. `id` stands alone; the other fields are ANDed, and need `tags` or
/// `instance_match_criteria` among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"tags": {"team": "web"}}))]
pub struct ReservationTerm {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^cr-[0-9a-z]+$", max_length = 64, example = "cr-0123456789abcdef0")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(schema_with = TagSelector::schema, required = false)]
    pub tags: Option<Tags>,
    /// The account that owns it. Also spelled `ownerID`.
    #[serde(alias = "ownerID", alias = "ownerId", skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^[0-9]{12}$", example = "123456789012")]
    pub owner_id: Option<String>,
    /// `open` or `targeted`. Also spelled `instanceMatchCriteria`.
    #[serde(alias = "instanceMatchCriteria", skip_serializing_if = "Option::is_none")]
    #[schema(pattern = "^(open|targeted)$", example = "open")]
    pub instance_match_criteria: Option<String>,
}

/// One DescribeCapacityReservations listing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReservationQuery {
    /// Every reservation, in any state.
    All,
    /// In any state, so that a cancelled one is told from an unknown one.
    Id(ReservationId),
    /// Active ones only.
    Matching { tags: TagSelector, owner_id: Option<String>, instance_match_criteria: Option<String> },
}

impl ReservationQuery {
    /// Whether a reply that lacks this reservation proves that it has changed.
    pub fn must_list(&self, reservation: &Reservation) -> bool {
        match self {
            Self::All => true,
            Self::Id(id) => *id == reservation.id,
            Self::Matching { tags, owner_id, instance_match_criteria } => {
                reservation.state == "active"
                    && tags.plainly_matches(&reservation.tags)
                    && (owner_id.is_none() || *owner_id == reservation.owner_id)
                    && instance_match_criteria
                        .as_ref()
                        .is_none_or(|wanted| *wanted == reservation.instance_match_criteria)
            }
        }
    }
}

/// Never empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReservationSelector(BTreeSet<ReservationQuery>);

impl ReservationSelector {
    /// `field` is what the caller calls the list, for the error.
    pub fn parse(field: &'static str, terms: &[ReservationTerm]) -> Result<Self, SelectorError> {
        let mut queries = BTreeSet::new();
        read_terms(field, terms, |term| {
            queries.insert(term.query()?);
            Ok(())
        })?;
        Ok(Self(queries))
    }

    pub fn queries(&self) -> impl Iterator<Item = &ReservationQuery> {
        self.0.iter()
    }
}

impl ReservationTerm {
    fn query(&self) -> Result<ReservationQuery, TermError> {
        let trimmed = |text: &Option<String>| text.as_deref().map(|text| text.trim().to_owned());
        let tags = TagSelector::parse(self.tags.as_ref())?;
        let owner_id = trimmed(&self.owner_id);
        let instance_match_criteria = trimmed(&self.instance_match_criteria);
        let selects = !tags.is_empty() || instance_match_criteria.is_some();
        if let Some(id) = &self.id {
            if selects || owner_id.is_some() {
                return Err(TermError::ReservationIdNotAlone);
            }
            return Ok(ReservationQuery::Id(ReservationId::parse(id)?));
        }
        if !selects {
            return Err(TermError::EmptyReservationTerm);
        }
        if let Some(owner) = owner_id.as_deref().filter(|owner| !is_account_id(owner)) {
            return Err(TermError::OwnerId(owner.to_owned()));
        }
        if let Some(criteria) = instance_match_criteria.as_deref().filter(|given| !MATCH_CRITERIA.contains(given)) {
            return Err(TermError::MatchCriteria(criteria.to_owned()));
        }
        Ok(ReservationQuery::Matching { tags, owner_id, instance_match_criteria })
    }
}
