//! The parameters of a Query request, and what they mean for DescribeInstances.

use std::collections::{BTreeMap, HashSet};

use super::error::Ec2Error;
use super::xml::VERSION;
use crate::model::ec2::Ec2Request;
use crate::model::instance::{FilterSet, InstanceId};
use crate::service::instances::MAX_IDS;
use crate::text::quoted;

const PAGE_SIZES: std::ops::RangeInclusive<usize> = 5..=1000;

/// From the query string and the body together, as EC2 reads them.
pub fn parse(query: &[u8], body: &[u8]) -> Result<Ec2Request, Ec2Error> {
    let mut parameters = BTreeMap::new();
    for (name, value) in form_urlencoded::parse(query).chain(form_urlencoded::parse(body)) {
        if parameters.insert(name.to_string(), value.into_owned()).is_some() {
            return Err(Ec2Error::invalid(format!("The parameter {} is given twice", quoted(&name))));
        }
    }
    let action =
        parameters.remove("Action").ok_or_else(|| Ec2Error::new(400, "MissingAction", "No action was supplied"))?;
    if let Some(name) = parameters.keys().find(|name| is_reserved(name)) {
        let message = format!("The parameter {} is not recognized; sign in the Authorization header", quoted(name));
        return Err(Ec2Error::new(400, "UnknownParameter", message));
    }
    Ok(Ec2Request { action, parameters })
}

#[derive(Debug, PartialEq, Eq)]
pub struct DescribeInstances {
    /// Each once, in the caller's order.
    pub ids: Vec<InstanceId>,
    pub filters: FilterSet,
    pub max_results: Option<usize>,
    pub next_token: Option<String>,
}

impl DescribeInstances {
    /// `None` for a request that only EC2 can answer: a dry run, another API version, or a
    /// parameter unknown here.
    pub fn parse(parameters: &BTreeMap<String, String>) -> Result<Option<Self>, Ec2Error> {
        let mut ids = BTreeMap::new();
        let mut max_results = None;
        let mut next_token = None;
        let mut includes_managed = false;
        let mut filters: BTreeMap<u32, (String, Vec<String>)> = BTreeMap::new();
        for (name, value) in parameters {
            let parts: Vec<&str> = name.split('.').collect();
            let position = parts.get(1).and_then(|text| parse_position(text));
            match (&parts[..], position) {
                (["Version"], _) if value == VERSION => {}
                (["DryRun"], _) if value == "false" => {}
                (["IncludeManagedResources"], _) if value == "true" => includes_managed = true,
                (["IncludeManagedResources"], _) if value == "false" => {}
                (["InstanceId" | "Filter"], _) if value.is_empty() => {}
                (["MaxResults"], _) => max_results = Some(value),
                (["NextToken"], _) => next_token = Some(value.clone()).filter(|token| !token.is_empty()),
                (["InstanceId", _], Some(position)) => {
                    ids.insert(position, value);
                }
                (["Filter", _, "Name"], Some(position)) => filters.entry(position).or_default().0.clone_from(value),
                (["Filter", _, "Value", _], Some(position)) => {
                    filters.entry(position).or_default().1.push(value.clone())
                }
                _ => return Ok(None),
            }
        }
        if filters.values().any(|(name, values)| name.is_empty() || values.is_empty()) {
            return Ok(None);
        }
        if !ids.is_empty() && max_results.is_some() {
            let message = "The parameter instancesSet cannot be used with the parameter maxResults";
            return Err(Ec2Error::new(400, "InvalidParameterCombination", message));
        }
        if ids.len() > MAX_IDS {
            return Err(Ec2Error::invalid(format!("A request may name at most {MAX_IDS} instances")));
        }
        let ids = distinct_ids(ids.into_values())?;
        let filters = FilterSet::new(filters.into_values().collect())?.including_managed(includes_managed);
        let max_results = max_results.map(|text| page_size(text)).transpose()?;
        Ok(Some(Self { ids, filters, max_results, next_token }))
    }
}

/// Whatever the cloud might take for a second action, or for the caller's own signature, is never passed on.
fn is_reserved(name: &str) -> bool {
    let name = name.trim().to_ascii_lowercase();
    name.starts_with("x-amz-") || ["action", "operation", "signature", "awsaccesskeyid"].contains(&name.as_str())
}

/// The `2` of `Filter.2.Name`. Other spellings, such as `02`, are not read, so that no two names
/// share a position.
fn parse_position(text: &str) -> Option<u32> {
    let position: u32 = text.parse().ok()?;
    (position.to_string() == text).then_some(position)
}

fn distinct_ids<'a>(texts: impl Iterator<Item = &'a String>) -> Result<Vec<InstanceId>, Ec2Error> {
    let mut ids = Vec::new();
    let mut seen = HashSet::new();
    for text in texts {
        let id = text.parse().map_err(|_| malformed_id(text))?;
        if seen.insert(id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

pub fn malformed_id(id: &str) -> Ec2Error {
    Ec2Error::new(400, "InvalidInstanceID.Malformed", format!("Invalid id: {}", quoted(id)))
}

fn page_size(text: &str) -> Result<usize, Ec2Error> {
    if let Ok(size) = text.parse()
        && PAGE_SIZES.contains(&size)
    {
        return Ok(size);
    }
    let (least, most) = PAGE_SIZES.into_inner();
    let cause = format!("Value ( {} ) for parameter maxResults is invalid.", text.escape_debug());
    Err(Ec2Error::invalid(format!("{cause} Expecting a value from {least} to {most}.")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn filters_survive_the_wire_with_repeated_names(
            filters in prop::collection::vec(("tag-key|tag:[a.&= é]{1,3}", prop::collection::vec("[a+&=% é]{0,4}", 1..12)), 0..12)
        ) {
            let mut form = form_urlencoded::Serializer::new(String::new());
            for (n, (name, values)) in (1..).zip(&filters) {
                form.append_pair(&format!("Filter.{n}.Name"), name);
                form.extend_pairs((1..).zip(values).map(|(m, value)| (format!("Filter.{n}.Value.{m}"), value)));
            }
            let query = super::parse(b"Action=DescribeInstances", form.finish().as_bytes()).unwrap();
            prop_assert_eq!(DescribeInstances::parse(&query.parameters).unwrap().unwrap().filters, FilterSet::new(filters).unwrap());
        }

        #[test]
        fn a_parameter_is_understood_or_left_to_ec2_but_never_ignored(name in r"(Filter|InstanceId|Other)(\.(0?1|x|Name|Value)){0,4}") {
            let parsed = DescribeInstances::parse(&BTreeMap::from([(name, "i-0000000a".to_owned())])).unwrap();
            prop_assert!(parsed.is_none_or(|request| request.ids.len() == 1));
        }
    }
}
