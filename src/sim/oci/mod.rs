//! Oracle's OKE node pools over the shared group model, with work requests and Compute's shapes.

mod render;
mod signature;

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

pub(super) use self::signature::parameter as signature_parameter;
pub use self::signature::{OCI_FINGERPRINT, OciKey};
use super::groups::{Activity, Group, GroupSwitches, Objection, Provider, Removing, View, Writer};
use super::types::instance_types;
use super::wire::{Answer, Refusal, Reply, Request};
use super::world::{World, oci_id, scramble};

pub const OCI_REGION: &str = "us-ashburn-1";
pub const OCI_TENANCY: &str = "ocid1.tenancy.oc1..aaaaaaaasimulated";
pub const OCI_USER: &str = "ocid1.user.oc1..aaaaaaaasimulated";
/// Holds every node pool.
pub const OCI_COMPARTMENT: &str = "ocid1.compartment.oc1..aaaaaaaasimulated";
pub const OCI_CLUSTER: &str = "ocid1.cluster.oc1.iad.aaaaaaaasimulated";

const MAX_POOL_SIZE: u64 = 5000;

/// The operation's name and the parameters in its path, or `None` if the request is not for OCI.
pub(super) fn route(head: &Parts) -> Option<(&'static str, Vec<(String, String)>)> {
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let (action, params) = match (head.method.as_str(), &segments[..]) {
        ("GET", ["20180222", "nodePools"]) => ("ListNodePools", vec![]),
        ("GET", ["20180222", "nodePools", id]) => ("GetNodePool", vec![("nodePoolId", id)]),
        ("PUT", ["20180222", "nodePools", id]) => ("UpdateNodePool", vec![("nodePoolId", id)]),
        ("DELETE", ["20180222", "nodePools", id, "node", node]) => {
            ("DeleteNode", vec![("nodePoolId", id), ("nodeId", node)])
        }
        ("GET", ["20180222", "workRequests", id]) => ("GetWorkRequest", vec![("workRequestId", id)]),
        ("GET", ["20180222", "workRequests", id, "errors"]) => ("ListWorkRequestErrors", vec![("workRequestId", id)]),
        ("GET", ["20160918", "shapes"]) => ("ListShapes", vec![]),
        (_, ["20180222" | "20160918", ..]) => ("Unknown", vec![]),
        _ => return None,
    };
    let decode = |(name, value): (&str, &&str)| (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into());
    Some((action, params.into_iter().map(decode).collect()))
}

pub(super) fn answer(world: &mut World, request: &Request) -> Answer {
    signature::verify(request, &world.oci_keys, world.now)?;
    match request.action.as_str() {
        "ListNodePools" => list_pools(world, request),
        "GetNodePool" => {
            let group = world.groups.get(Provider::Oci, required(request, "nodePoolId")?).ok_or_else(not_found)?;
            let (view, switches) = (group.view(world.now), &world.groups.switches);
            Ok(Reply::json(&render::pool(group, view, switches)).header("etag", etag(group, view, switches)))
        }
        "UpdateNodePool" => update_pool(world, request),
        "DeleteNode" => delete_node(world, request),
        "GetWorkRequest" => {
            let (group, work) = work_request(world, request)?;
            Ok(Reply::json(&render::work_request(group, work, world.now)).header("retry-after", "1"))
        }
        "ListWorkRequestErrors" => {
            check_compartment(request)?;
            Ok(Reply::json(&render::work_request_errors(work_request(world, request)?.1, world.now)))
        }
        "ListShapes" => {
            check_compartment(request)?;
            let wanted = request.params.get("shape");
            let shapes = instance_types(Provider::Oci).iter().filter(|it| wanted.is_none_or(|name| name == it.name));
            page(world, request, shapes.map(render::shape))
        }
        _ => Err(not_found()),
    }
}

fn list_pools(world: &World, request: &Request) -> Answer {
    check_compartment(request)?;
    let allows = |name, value: &Value| {
        request.params.get(name).is_none_or(|wanted| wanted.split(',').any(|wanted| value == wanted))
    };
    let pools = world.groups.of(Provider::Oci).map(|group| render::summary(group, group.view(world.now)));
    let filters = ["clusterId", "name", "lifecycleState"];
    page(world, request, pools.filter(|pool| filters.iter().all(|name| allows(name, &pool[name]))))
}

fn update_pool(world: &mut World, request: &Request) -> Answer {
    let mut writer = writer(world, request)?;
    let Some(size) = request.json["nodeConfigDetails"]["size"].as_u64() else {
        return Err(Refusal::new("InvalidParameter", "nodeConfigDetails.size must be a whole number, zero or more."));
    };
    if writer.group.spec.legacy {
        return Err(Refusal::new("InvalidParameter", "A pool with quantityPerSubnet cannot take nodeConfigDetails."));
    }
    if size > MAX_POOL_SIZE {
        return Err(Refusal::new("LimitExceeded", format!("A node pool holds at most {MAX_POOL_SIZE} nodes.")));
    }
    if writer.is_busy() {
        return Err(conflict(writer.switches, "The node pool is being modified."));
    }
    Ok(accepted(writer.switches.oci_update_status, &writer.resize_with_activity(size as u32)))
}

fn delete_node(world: &mut World, request: &Request) -> Answer {
    let mut writer = writer(world, request)?;
    // Left out, the flag counts as true. Python's SDK writes it with a capital.
    let replaces = request.params.get("isDecrementSize").is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
    let how = if replaces { Removing::AndReplace } else { Removing::AndShrink };
    match writer.remove(&[required(request, "nodeId")?], how) {
        Ok(work) => Ok(accepted(202, &work)),
        Err(Objection::NotMember(_)) => Err(not_found()),
        Err(Objection::AlreadyLeaving(_)) => Err(conflict(writer.switches, "The node is being deleted.")),
        Err(Objection::Busy | Objection::BelowMinimum) => {
            Err(conflict(writer.switches, "The node pool is being modified."))
        }
    }
}

/// Compares `if-match` with the pool as it is, not as a lagging read shows it.
fn writer<'a>(world: &'a mut World, request: &'a Request) -> Result<Writer<'a>, Refusal> {
    let writer = world.writer(Provider::Oci, required(request, "nodePoolId")?, request).ok_or_else(not_found)?;
    let current = etag(writer.group, &writer.group.live, writer.switches);
    if request.header("if-match").is_some_and(|expected| expected != current) {
        return Err(Refusal::new(&writer.switches.oci_etag_mismatch_code, "The etag does not match.").status(412));
    }
    Ok(writer)
}

fn etag(group: &Group, view: &View, switches: &GroupSwitches) -> String {
    let version = if switches.oci_nodes_move_etag { view.changes } else { view.size_changes };
    format!("{:016x}", scramble((group.serial << 32) + version))
}

fn accepted(status: u16, work: &Activity) -> Reply {
    let headers = vec![("opc-work-request-id", work_request_id(work))];
    Reply { status, headers, body: Default::default() }
}

fn work_request_id(work: &Activity) -> String {
    oci_id("clustersworkrequest", work.serial)
}

fn work_request<'a>(world: &'a World, request: &Request) -> Result<(&'a Group, &'a Activity), Refusal> {
    let id = required(request, "workRequestId")?;
    let groups = world.groups.of(Provider::Oci);
    let mut all = groups.flat_map(|group| group.activities.iter().rev().map(move |work| (group, work)));
    all.find(|(_, work)| work_request_id(work) == id).ok_or_else(not_found)
}

fn page(world: &World, request: &Request, items: impl Iterator<Item = Value>) -> Answer {
    let size = world.groups.page_size(request.params.number("limit", 1..=1000, "InvalidParameter")?.unwrap_or(100));
    let start = request.params.number("page", 0..=1 << 30, "InvalidParameter")?.unwrap_or(0);
    let endless = world.groups.pages_never_end();
    let mut items = items.skip(start).take_while(|_| !endless);
    let reply = Reply::json(&items.by_ref().take(size).collect());
    let has_more = endless || items.next().is_some();
    Ok(if has_more { reply.header("opc-next-page", (start + size).to_string()) } else { reply })
}

fn check_compartment(request: &Request) -> Result<(), Refusal> {
    if required(request, "compartmentId")? == OCI_COMPARTMENT { Ok(()) } else { Err(not_found()) }
}

fn required<'a>(request: &'a Request, name: &str) -> Result<&'a str, Refusal> {
    request.params.get(name).ok_or_else(|| Refusal::new("MissingParameter", format!("{name} is required.")))
}

/// OCI gives the same answer for what is missing and what is forbidden.
pub(super) fn not_found() -> Refusal {
    Refusal::new("NotAuthorizedOrNotFound", "Authorization failed or requested resource not found.").status(404)
}

fn conflict(switches: &GroupSwitches, message: &str) -> Refusal {
    Refusal::new(&switches.oci_conflict_code, message).status(409)
}
