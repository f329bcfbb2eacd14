//! Recognises the nodes of a cluster that are not instances of this cloud: another provider's, and
//! virtual, serverless or hybrid ones.

use crate::config::Provider;
use crate::model::node_group::instance_id_of;

/// `reference` is a Kubernetes provider id or a bare id.
///
/// False does not mean that it is valid: one that claims to be this cloud's, or that is not a name
/// at all, is left to the check of ids.
pub fn is_foreign_node(provider: Provider, reference: &str) -> bool {
    let (own_scheme, own_prefix) = provider.node_id_prefixes();
    if let Some((scheme, _)) = reference.trim().split_once("://")
        && !scheme.eq_ignore_ascii_case(own_scheme)
    {
        return true;
    }
    let id = instance_id_of(reference).to_ascii_lowercase();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let is_name = !id.is_empty() && id.bytes().all(is_plain);
    is_name && !id.starts_with(own_prefix)
}
