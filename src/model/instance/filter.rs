//! EC2's filters: all filters must match, and any of one filter's values.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::pattern::{MAX_CHARACTERS, Pattern};
use super::{Attributes, Field, Instance, InstanceId};
use crate::text::quoted;

const MAX_FILTERS: usize = 50;
const MAX_VALUES: usize = 200;

// Costs are counted in comparisons of two short strings.
const COST_OF_AN_INSTANCE: usize = 20;
/// About a millisecond.
const QUICK_COST: usize = 45_000;
/// For one instance. It takes several patterns with wildcards to reach it.
const HIGH_COST: usize = 500;

/// A filter's name and values.
type Filter = (String, BTreeSet<String>);

/// Filters within EC2's limits, in a canonical form: order and repeats make no difference, and
/// nothing else is equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FilterSet {
    filters: Option<Arc<BTreeSet<Filter>>>,
    /// Whether a listing also has the managed instances that EC2 hides by default. A lookup by id
    /// always has them.
    includes_managed: bool,
}

/// The messages of the limits are EC2's own.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("The maximum number of filters specified on a single call is {MAX_FILTERS}")]
    TooManyFilters,
    #[error("The maximum number of filter values specified on a single call is {MAX_VALUES}")]
    TooManyValues,
    #[error("The maximum length for a filter value is {MAX_CHARACTERS} characters")]
    TooLong,
    #[error("the filter {} needs a name and at least one value", quoted(.0))]
    Incomplete(String),
}

impl FilterSet {
    pub fn new(filters: Vec<(String, Vec<String>)>) -> Result<Self, FilterError> {
        if filters.is_empty() {
            return Ok(Self::default());
        }
        if filters.len() > MAX_FILTERS {
            return Err(FilterError::TooManyFilters);
        }
        if filters.iter().map(|(_, values)| values.len()).sum::<usize>() > MAX_VALUES {
            return Err(FilterError::TooManyValues);
        }
        for (name, values) in &filters {
            if name.is_empty() || values.is_empty() {
                return Err(FilterError::Incomplete(name.clone()));
            }
            if values.iter().chain([name]).any(|text| text.chars().count() > MAX_CHARACTERS) {
                return Err(FilterError::TooLong);
            }
        }
        let canonical = filters.into_iter().map(|(name, values)| (name, BTreeSet::from_iter(values)));
        Ok(Self::of(canonical.collect()))
    }

    fn of(filters: BTreeSet<Filter>) -> Self {
        Self { filters: (!filters.is_empty()).then(|| Arc::new(filters)), includes_managed: false }
    }

    pub fn including_managed(self, includes_managed: bool) -> Self {
        Self { includes_managed, ..self }
    }

    pub fn includes_managed(&self) -> bool {
        self.includes_managed
    }

    /// Whether a listing has this instance if it matches.
    pub fn shows(&self, instance: &Instance) -> bool {
        self.includes_managed || !instance.hidden
    }

    pub fn is_empty(&self) -> bool {
        self.filters.is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Filter> {
        self.filters.iter().flat_map(|filters| filters.iter())
    }

    /// How many ids fit in one more `instance-id` filter beside these.
    pub fn room_for_ids(&self) -> usize {
        let taken: usize = self.iter().map(|(_, values)| values.len()).sum();
        if self.iter().count() < MAX_FILTERS { MAX_VALUES - taken } else { 0 }
    }

    /// These filters and one for the ids, of which there must be at most [`Self::room_for_ids`].
    /// EC2 takes that for a listing, so it must be told not to hide managed instances.
    pub fn with_ids(&self, ids: impl Iterator<Item = InstanceId>) -> Self {
        let by_id = ("instance-id".to_owned(), ids.map(|id| id.to_string()).collect());
        Self::of(self.iter().cloned().chain([by_id]).collect()).including_managed(true)
    }

    /// The filters that can be evaluated here, and those that only EC2 can evaluate.
    pub fn split(&self) -> (LocalFilters, Self) {
        let mut local = Vec::new();
        let mut remote = BTreeSet::new();
        for filter in self.iter() {
            match Condition::of(filter) {
                Some(condition) => local.push(condition),
                None => drop(remote.insert(filter.clone())),
            }
        }
        (LocalFilters { conditions: local, includes_managed: self.includes_managed }, Self::of(remote))
    }
}

/// Filters that are parsed to be evaluated here, without EC2.
#[derive(Clone, Debug)]
pub struct LocalFilters {
    pub(super) conditions: Vec<Condition>,
    pub(super) includes_managed: bool,
}

impl LocalFilters {
    /// One for each field that could hold this address. An instance has it if any of them matches.
    pub fn for_address(address: IpAddr) -> [Self; 4] {
        [Field::PrivateIp, Field::PublicIp, Field::InterfaceIp, Field::OtherAddress].map(|field| {
            let patterns = Vec::from_iter(Pattern::parse(&address.to_string()));
            Self { conditions: vec![Condition { prefix: field.prefix(), patterns }], includes_managed: true }
        })
    }

    pub fn matches(&self, instance: &Instance) -> bool {
        self.conditions.iter().all(|condition| condition.holds(&instance.attributes))
    }

    /// Whether a listing has this instance.
    pub fn lists(&self, instance: &Instance) -> bool {
        (self.includes_managed || !instance.hidden) && self.matches(instance)
    }

    /// Whether testing this many instances is quick enough to do between other requests.
    pub fn is_quick_for(&self, instances: usize) -> bool {
        self.conditions.is_empty() || self.cost() * instances <= QUICK_COST
    }

    pub fn is_costly(&self) -> bool {
        self.cost() > HIGH_COST
    }

    fn cost(&self) -> usize {
        let patterns = self.conditions.iter().flat_map(|condition| &condition.patterns);
        COST_OF_AN_INSTANCE + patterns.map(Pattern::cost).sum::<usize>()
    }

    /// The only ids that can match, if a filter names them.
    pub fn named_ids(&self) -> Option<Vec<InstanceId>> {
        let by_id = self.conditions.iter().filter(|condition| condition.prefix == Field::Id.prefix());
        let named = by_id.filter_map(Condition::literals).min_by_key(Vec::len)?;
        Some(named.into_iter().filter_map(|id| id.parse().ok()).collect())
    }
}

/// One filter of [`LocalFilters`].
#[derive(Clone, Debug)]
pub(super) struct Condition {
    /// How the entries that it tests begin.
    pub prefix: String,
    patterns: Vec<Pattern>,
}

impl Condition {
    /// `None` if only EC2 can evaluate the filter.
    fn of((name, values): &Filter) -> Option<Self> {
        let patterns: Vec<Pattern> = values.iter().map(|value| Pattern::parse(value)).collect::<Option<_>>()?;
        let prefix = match name.strip_prefix("tag:") {
            // Whether a key is matched as a pattern is not documented.
            Some(key) if key.is_empty() || key.contains(['*', '?', '\\']) => return None,
            Some(key) => Attributes::tag_prefix(key)?,
            None => match name.parse::<Field>().ok()? {
                // EC2 sends a missing name as an empty one; whether a filter then sees it is not
                // documented.
                Field::PrivateDnsName | Field::PublicDnsName if patterns.iter().any(|pattern| pattern.matches("")) => {
                    return None;
                }
                field => field.prefix(),
            },
        };
        Some(Self { prefix, patterns })
    }

    /// Its values, if none has a wildcard.
    pub fn literals(&self) -> Option<Vec<&str>> {
        self.patterns.iter().map(Pattern::literal).collect()
    }

    fn holds(&self, attributes: &Attributes) -> bool {
        attributes.any(&self.prefix, |value| self.patterns.iter().any(|pattern| pattern.matches(value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(filters: &[(&str, &[&str])]) -> FilterSet {
        let owned =
            filters.iter().map(|(name, values)| (name.to_string(), values.iter().map(ToString::to_string).collect()));
        FilterSet::new(owned.collect()).unwrap()
    }

    #[test]
    fn only_order_and_repeats_make_no_difference() {
        assert_eq!(set(&[("a", &["1", "2"]), ("b", &["3"])]), set(&[("b", &["3", "3"]), ("a", &["2", "1"])]));
        assert_ne!(set(&[("a", &["running", "running"])]), set(&[("a", &["stopped", "stopped"])]));
        assert_ne!(set(&[("tag-key", &["a"]), ("tag-key", &["b"])]), set(&[("tag-key", &["a", "b"])]));
        assert_ne!(set(&[("a", &["1,2"])]), set(&[("a", &["1", "2"])]));
    }

    #[test]
    fn ids_fit_only_in_the_room_that_other_values_leave() {
        assert_eq!(set(&[("instance-state-name", &["a", "b", "c", "d", "e"])]).room_for_ids(), 195);
        let fifty = (0..50).map(|n| (format!("tag:{n}"), vec!["x".to_owned()])).collect();
        assert_eq!(FilterSet::new(fifty).unwrap().room_for_ids(), 0);
    }
}
