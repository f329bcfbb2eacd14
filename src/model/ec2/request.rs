//! What an EC2 request does to instances, as far as its action and parameters tell.

use std::collections::BTreeMap;

use crate::model::instance::InstanceId;

const READ_VERBS: [&str; 4] = ["Describe", "Get", "List", "Search"];
/// Their replies name instances that did not exist before.
const LAUNCHES: [&str; 3] = ["CreateFleet", "RunInstances", "RunScheduledInstances"];
/// AWS promises that a repeat has no second effect, as it does for any request with a `ClientToken`.
const IDEMPOTENT: [&str; 3] = ["AssociateAddress", "DisassociateAddress", "TerminateInstances"];
/// They change what an instance's record shows, and need not name the instance.
const INDIRECT: [&str; 16] = [
    "AssignIpv6Addresses",
    "AssignPrivateIpAddresses",
    "AssociateAddress",
    "AttachNetworkInterface",
    "AttachVolume",
    "CancelSpotFleetRequests",
    "DeleteFleets",
    "DetachNetworkInterface",
    "DetachVolume",
    "DisassociateAddress",
    "DisassociateIamInstanceProfile",
    "ModifyNetworkInterfaceAttribute",
    "ModifyPublicIpDnsNameOptions",
    "ReplaceIamInstanceProfileAssociation",
    "UnassignIpv6Addresses",
    "UnassignPrivateIpAddresses",
];
/// By EC2's API model these take no `DryRun`, so nothing promises that one stops them.
const WITHOUT_DRY_RUN: [&str; 30] = [
    "AllocateHosts",
    "AssignIpv6Addresses",
    "AssignPrivateIpAddresses",
    "AssociateIamInstanceProfile",
    "AssociateSubnetCidrBlock",
    "AssociateVpcCidrBlock",
    "CancelExportTask",
    "CancelReservedInstancesListing",
    "CreateInstanceExportTask",
    "CreateReservedInstancesListing",
    "CreateVpnConnectionRoute",
    "DeleteVpnConnectionRoute",
    "DisableVpcClassicLinkDnsSupport",
    "DisassociateIamInstanceProfile",
    "DisassociateSubnetCidrBlock",
    "DisassociateVpcCidrBlock",
    "EnableVpcClassicLinkDnsSupport",
    "ModifyHosts",
    "ModifyIdFormat",
    "ModifyIdentityIdFormat",
    "ModifyInstancePlacement",
    "ModifyReservedInstances",
    "ModifySpotFleetRequest",
    "ModifySubnetAttribute",
    "ModifyVpcAttribute",
    "PurchaseHostReservation",
    "ReleaseHosts",
    "ReplaceIamInstanceProfileAssociation",
    "UnassignIpv6Addresses",
    "UnassignPrivateIpAddresses",
];
/// How the id of each kind of attachment begins, and the filter that finds its instance. The longer
/// of two prefixes comes first.
const ATTACHMENT_KINDS: [(&str, &str); 5] = [
    ("eni-attach-", "network-interface.attachment.attachment-id"),
    ("eni-", "network-interface.network-interface-id"),
    ("vol-", "block-device-mapping.volume-id"),
    ("eipassoc-", "network-interface.association.association-id"),
    ("eipalloc-", "network-interface.association.allocation-id"),
];

#[derive(Clone, Debug)]
pub struct Ec2Request {
    pub action: String,
    /// All but the action.
    pub parameters: BTreeMap<String, String>,
}

/// Something that is attached to an instance, or may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment<'a> {
    pub id: &'a str,
    /// The filter of DescribeInstances that takes this id.
    pub filter: &'static str,
}

impl<'a> Attachment<'a> {
    pub fn parse(id: &'a str) -> Option<Self> {
        let is_hex = |digits: &str| (8..=17).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_hexdigit());
        let kind = ATTACHMENT_KINDS.iter().find(|(prefix, _)| id.strip_prefix(prefix).is_some_and(is_hex));
        kind.map(|(_, filter)| Self { id, filter })
    }

    /// An elastic address moves between instances, and their records do not show its ids.
    pub fn is_address(self) -> bool {
        self.id.starts_with("eip")
    }
}

impl Ec2Request {
    /// An action that is not known to be a read is a write.
    pub fn is_write(&self) -> bool {
        !self.is_dry_run() && !READ_VERBS.iter().any(|verb| self.action.starts_with(verb))
    }

    pub fn is_dry_run(&self) -> bool {
        self.is_set("DryRun") && !WITHOUT_DRY_RUN.contains(&self.action.as_str())
    }

    /// Whether it tags something beside instances, or makes something from one, such as an image.
    pub fn changes_other_resources(&self) -> bool {
        match self.action.as_str() {
            "CreateTags" | "DeleteTags" => self.id_values().any(|id| id.trim().parse::<InstanceId>().is_err()),
            action => action.starts_with("Create") && !self.is_launch(),
        }
    }

    /// Whether it may attach the volumes and interfaces that it names.
    pub fn may_attach(&self) -> bool {
        self.action.starts_with("Attach") || self.is_launch()
    }

    pub fn is_launch(&self) -> bool {
        LAUNCHES.contains(&self.action.as_str())
    }

    pub fn is_safe_to_repeat(&self) -> bool {
        let has_token = self.parameters.get("ClientToken").is_some_and(|token| !token.is_empty());
        !self.is_write() || has_token || IDEMPOTENT.contains(&self.action.as_str())
    }

    /// Sorted, each once. A tag's value that looks like an id names nothing.
    pub fn instances(&self) -> Vec<InstanceId> {
        let mut ids: Vec<InstanceId> = self.id_values().filter_map(|value| value.trim().parse().ok()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Whether it may change an instance that it does not name.
    pub fn is_indirect(&self) -> bool {
        INDIRECT.contains(&self.action.as_str())
    }

    /// Whether it may change an instance, and names nothing by which that could be looked up.
    pub fn has_unknown_target(&self) -> bool {
        self.is_indirect() && self.instances().is_empty() && self.attachments().next().is_none()
    }

    pub fn attachments(&self) -> impl Iterator<Item = Attachment<'_>> {
        self.id_values().filter_map(|value| Attachment::parse(value.trim()))
    }

    /// Whether it may take an address away from some instance that it does not name.
    pub fn may_take_from_another(&self) -> bool {
        self.is_set("AllowReassignment")
    }

    fn id_values(&self) -> impl Iterator<Item = &String> {
        self.parameters.iter().filter(|(name, _)| name.contains("Id")).map(|(_, value)| value)
    }

    fn is_set(&self, flag: &str) -> bool {
        self.parameters.get(flag).is_some_and(|value| value == "true")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(action: &str, form: &str) -> Ec2Request {
        Ec2Request { action: action.into(), parameters: form_urlencoded::parse(form.as_bytes()).into_owned().collect() }
    }

    #[test]
    fn only_reads_and_true_dry_runs_are_no_writes() {
        for (action, form, is_write) in [
            ("DescribeVolumes", "", false),
            ("CreateFleet", "DryRun=true", false),
            ("CreateFleet", "DryRun=false", true),
            ("CreateFleet", "DryRun=yes", true),
            ("AssignPrivateIpAddresses", "DryRun=true", true),
            ("describeVolumes", "", true),
            ("SomethingNew", "", true),
        ] {
            assert_eq!(request(action, form).is_write(), is_write, "{action} {form}");
        }
    }

    #[test]
    fn ids_are_found_wherever_an_id_goes() {
        let tagging = request("CreateTags", "ResourceId.1=i-0000000b&ResourceId.2=vol-0000000c&Tag.1.Value=i-0000000d");
        assert_eq!(tagging.instances(), ["i-0000000b".parse().unwrap()]);
        let detaching = request("DetachNetworkInterface", "AttachmentId=eni-attach-0000000a&OtherId=eni-*");
        let filters: Vec<_> = detaching.attachments().map(|attachment| attachment.filter).collect();
        assert_eq!(filters, ["network-interface.attachment.attachment-id"]);
    }
}
