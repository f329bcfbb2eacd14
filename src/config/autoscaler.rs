//! The settings of one Cluster Autoscaler that the gateway serves.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::Deserialize;

use super::{TlsSettings, values};
use crate::model::node_group::GroupSelector;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoscalerSettings {
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "values::text")]
    pub cloud: String,
    #[serde(deserialize_with = "values::address")]
    pub listen: SocketAddr,
    pub tags: Option<BTreeMap<String, String>>,
    pub node_groups: Option<Vec<String>>,
    pub tls: Option<MutualTlsSettings>,
    /// A name in its client certificate. Without it, any certificate of the authority will do.
    #[serde(default, deserialize_with = "values::some_text")]
    pub certificate_name: Option<String>,
    /// What its nodes' provider ids have before the instance id, where that is not the cloud's usual form.
    #[serde(default, deserialize_with = "values::some_text")]
    pub provider_id_prefix: Option<String>,
    /// Kubernetes quantities that a new node keeps from pods, by resource.
    #[serde(default)]
    pub reserved: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MutualTlsSettings {
    #[serde(deserialize_with = "values::path")]
    pub cert_file: PathBuf,
    #[serde(deserialize_with = "values::path")]
    pub key_file: PathBuf,
    #[serde(deserialize_with = "values::path")]
    pub client_ca_file: PathBuf,
}

impl AutoscalerSettings {
    pub fn groups(&self) -> GroupSelector {
        super::group_selector(self.tags.as_ref(), self.node_groups.as_deref())
    }

    /// Port 0 asks for any free port, so it is shared only by those that name their certificates.
    pub fn shares_port_with(&self, other: &Self) -> bool {
        let both_are_named = self.certificate_name.is_some() && other.certificate_name.is_some();
        self.listen == other.listen && (self.listen.port() != 0 || both_are_named)
    }
}

impl MutualTlsSettings {
    pub fn server(&self) -> TlsSettings {
        TlsSettings { cert_file: self.cert_file.clone(), key_file: self.key_file.clone() }
    }
}
