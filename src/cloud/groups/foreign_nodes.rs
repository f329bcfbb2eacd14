//! Nodes of a cluster that are no instance of this cloud: another provider's, and virtual, serverless or hybrid ones.

use crate::config::Provider;
use crate::model::node_group::instance_id_of;

/// False for what claims to be this cloud's instance, and for what names nothing. Either may still be malformed.
pub fn is_foreign_node(provider: Provider, reference: &str) -> bool {
    let (own_scheme, own_prefix) = match provider {
        Provider::Aws => ("aws", "i-"),
        Provider::Tencent => ("qcloud", "ins-"),
        Provider::Oci => ("oci", "ocid1.instance."),
    };
    if reference.trim().split_once("://").is_some_and(|(scheme, _)| !scheme.eq_ignore_ascii_case(own_scheme)) {
        return true;
    }
    let id = instance_id_of(reference).to_ascii_lowercase();
    let is_name = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    is_name && !id.starts_with(own_prefix)
}
