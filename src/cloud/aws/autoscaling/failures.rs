//! Reads a failed activity's message.
//! There is no field for a code, and only some messages state one.

use crate::model::node_group::Fault;

/// EC2's codes for capacity, addresses or quota that ran out.
const OUT_OF_CAPACITY_CODES: [&str; 13] = [
    "InstanceLimitExceeded",
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientHostCapacity",
    "InsufficientInstanceCapacity",
    "InsufficientReservedInstanceCapacity",
    "InsufficientVolumeCapacity",
    "MaxSpotInstanceCountExceeded",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "VcpuLimitExceeded",
    "VolumeLimitExceeded",
];

/// How the same failures read without a code.
/// Each has spaces, so that no resource's id can match one.
const OUT_OF_CAPACITY_PHRASES: [&str; 13] = [
    "do not have sufficient",
    "does not have sufficient compatible and available capacity",
    "exceeded your maximum",
    "instance(s) are already running",
    "insufficient capacity",
    "lower than the minimum required spot request fulfillment price",
    "max spot instance count exceeded",
    "no spot capacity available",
    "not enough free addresses",
    "than your current instance limit",
    "than your current vcpu limit",
    "unable to fulfill capacity",
    "your quota allows for",
];

pub fn fault(message: &str) -> Fault {
    let code = stated_code(message);
    let out_of_capacity = match code {
        Some(code) => OUT_OF_CAPACITY_CODES.contains(&code),
        None => {
            let message = message.to_lowercase();
            OUT_OF_CAPACITY_PHRASES.iter().any(|phrase| message.contains(phrase))
        }
    };
    Fault { code: code.map(str::to_owned), message: message.to_owned(), out_of_capacity }
}

fn stated_code(message: &str) -> Option<&str> {
    fleet_code(message).or_else(|| state_reason_code(message))
}

/// As in "Could not launch Spot Instances. CODE - …", from a group with a mixed policy.
fn fleet_code(message: &str) -> Option<&str> {
    let (_, rest) = message.strip_prefix("Could not launch ")?.split_once(". ")?;
    let (code, _) = rest.split_once(" - ")?;
    (!code.contains(' ')).then_some(code)
}

/// As in "Client.CODE: …", from an instance that EC2 ended as it started.
fn state_reason_code(message: &str) -> Option<&str> {
    let mut labels = message.split(' ').filter_map(|word| word.strip_suffix(':'));
    labels.find_map(|label| label.strip_prefix("Client.").or_else(|| label.strip_prefix("Server.")))
}
