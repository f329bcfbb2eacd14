//! The reads that the gateway makes for its clients under its own credentials.

use crate::model::instance::Pattern;
use crate::text::quoted;

/// Stands for all the defaults in a list.
const DEFAULTS_ITEM: &str = "defaults";

/// The defaults that discovery tools need. No default returns a secret, user data or a password.
const BASIC_DEFAULTS: [&str; 9] = [
    "DescribeAvailabilityZones",
    "DescribeCapacityReservations",
    "DescribeImages",
    "DescribeInstanceTypes",
    "DescribeRegions",
    "DescribeSecurityGroups",
    "DescribeSubnets",
    "DescribeTags",
    "DescribeVpcs",
];

/// The other common reads. A policy written for the first release lacks them, and must still pass `check`.
const OPTIONAL_DEFAULTS: [&str; 26] = [
    "DescribeAccountAttributes",
    "DescribeAddresses",
    "DescribeDhcpOptions",
    "DescribeInstanceCreditSpecifications",
    "DescribeInstanceStatus",
    "DescribeInstanceTypeOfferings",
    "DescribeInternetGateways",
    "DescribeKeyPairs",
    "DescribeLaunchTemplates",
    "DescribeManagedPrefixLists",
    "DescribeNatGateways",
    "DescribeNetworkAcls",
    "DescribeNetworkInterfaces",
    "DescribePlacementGroups",
    "DescribeReservedInstances",
    "DescribeRouteTables",
    "DescribeSecurityGroupRules",
    "DescribeSnapshots",
    "DescribeSpotPriceHistory",
    "DescribeTransitGateways",
    "DescribeVolumeStatus",
    "DescribeVolumes",
    "DescribeVolumesModifications",
    "DescribeVpcAttribute",
    "DescribeVpcEndpoints",
    "DescribeVpcPeeringConnections",
];

/// Every read whose reply, by EC2's API model, can hold user data, a password, a key, a signed URL
/// or a console's output. Each is allowed only by its own name.
const SECRET_BEARING: [&str; 20] = [
    "DescribeBundleTasks",
    "DescribeConversionTasks",
    "DescribeImageAttribute",
    "DescribeImportImageTasks",
    "DescribeImportSnapshotTasks",
    "DescribeInstanceAttribute",
    "DescribeInstanceSqlHaHistoryStates",
    "DescribeInstanceSqlHaStates",
    "DescribeLaunchTemplateVersions",
    "DescribeSpotFleetRequests",
    "DescribeSpotInstanceRequests",
    "DescribeVerifiedAccessTrustProviders",
    "DescribeVpnConnections",
    "GetConsoleOutput",
    "GetConsoleScreenshot",
    "GetInstanceTpmEkPub",
    "GetInstanceUefiData",
    "GetLaunchTemplateData",
    "GetPasswordData",
    "GetVpnConnectionDeviceSampleConfiguration",
];

/// Waiters and controllers poll these for a change of state.
const POLLED: [&str; 21] = [
    "DescribeBundleTasks",
    "DescribeConversionTasks",
    "DescribeCustomerGateways",
    "DescribeExportTasks",
    "DescribeIamInstanceProfileAssociations",
    "DescribeImportSnapshotTasks",
    "DescribeInstanceStatus",
    "DescribeInternetGateways",
    "DescribeKeyPairs",
    "DescribeNatGateways",
    "DescribeNetworkInterfaces",
    "DescribeSnapshots",
    "DescribeSpotInstanceRequests",
    "DescribeStoreImageTasks",
    "DescribeVolumeStatus",
    "DescribeVolumes",
    "DescribeVolumesModifications",
    "DescribeVpcEndpoints",
    "DescribeVpcPeeringConnections",
    "DescribeVpnConnections",
    "GetPasswordData",
];
/// Waiters poll these too, by id. Without ids they are catalogs, which change seldom.
const POLLED_BY_ID: [(&str, &str); 4] = [
    ("DescribeImages", "ImageId.1"),
    ("DescribeSecurityGroups", "GroupId.1"),
    ("DescribeSubnets", "SubnetId.1"),
    ("DescribeVpcs", "VpcId.1"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedReads {
    has_defaults: bool,
    names: Vec<String>,
    /// Each has a `*`.
    patterns: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{} is not a read; write Describe… and Get… actions, with `*` for any letters, or \"{DEFAULTS_ITEM}\"",
    quoted(.0)
)]
pub struct NotARead(String);

impl Default for AllowedReads {
    fn default() -> Self {
        Self { has_defaults: true, names: Vec::new(), patterns: Vec::new() }
    }
}

impl AllowedReads {
    pub fn parse(items: &[String]) -> Result<Self, NotARead> {
        let mut allowed = Self { has_defaults: false, ..Self::default() };
        for item in items.iter().map(|item| item.trim()) {
            // As IAM policies write them.
            let item = item.strip_prefix("ec2:").unwrap_or(item);
            match item.to_ascii_lowercase().as_str() {
                DEFAULTS_ITEM | "default" => allowed.has_defaults = true,
                _ if !is_read(&item.replace('*', "")) && item != "*" => return Err(NotARead(item.to_owned())),
                _ if item.contains('*') => allowed.patterns.push(item.to_owned()),
                _ => allowed.names.push(item.to_owned()),
            }
        }
        Ok(allowed)
    }

    pub fn allows(&self, action: &str) -> bool {
        let is_secret = SECRET_BEARING.iter().any(|secret| secret.eq_ignore_ascii_case(action));
        let fits = || is_read(action) && self.patterns.iter().any(|pattern| fits(pattern, action));
        self.names().any(|name| name == action) || (!is_secret && fits())
    }

    /// Those that are allowed by name. One may come twice.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let defaults = BASIC_DEFAULTS.into_iter().chain(OPTIONAL_DEFAULTS).filter(|_| self.has_defaults);
        self.names.iter().map(String::as_str).chain(defaults)
    }

    /// Whether the settings spell it out.
    pub fn lists(&self, action: &str) -> bool {
        self.names.iter().any(|name| name == action)
    }

    /// Whether the gateway's policy may leave it out.
    pub fn is_optional(&self, action: &str) -> bool {
        OPTIONAL_DEFAULTS.contains(&action) && !self.lists(action)
    }
}

/// Whether this request is likely one of many that wait for a change.
pub fn is_polled(action: &str, has_parameter: impl Fn(&str) -> bool) -> bool {
    POLLED.contains(&action) || POLLED_BY_ID.iter().any(|(name, id)| *name == action && has_parameter(id))
}

fn is_read(action: &str) -> bool {
    let is_plain = action.len() <= 100 && action.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_plain && (action.starts_with("Describe") || action.starts_with("Get"))
}

fn fits(pattern: &str, action: &str) -> bool {
    Pattern::parse(pattern).is_some_and(|pattern| pattern.matches(action))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(items: &[&str]) -> AllowedReads {
        AllowedReads::parse(&items.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_list_replaces_the_defaults_unless_it_names_them() {
        assert!(!parse(&["DescribeHosts"]).allows("DescribeVpcs"));
        let added = parse(&[" Defaults", "ec2:DescribeHosts"]);
        assert!(added.allows("DescribeVpcs") && added.allows("DescribeHosts") && !added.allows("DescribeFleets"));
    }

    #[test]
    fn a_wildcard_reaches_neither_a_secret_nor_a_write() {
        let everything = parse(&["*", "Describe*", "Get*", "GetPass*", "defaults"]);
        assert!(everything.allows("DescribeHosts") && everything.allows("GetEbsEncryptionByDefault"));
        for action in SECRET_BEARING.into_iter().chain(["GetPassworddata", "GetPasswordData ", "RunInstances"]) {
            assert!(!everything.allows(action), "{action}");
        }
        assert!(parse(&["GetPasswordData"]).allows("GetPasswordData"));
        assert!(!parse(&["Describe*Gateways"]).allows("DescribeHosts"));
    }
}
