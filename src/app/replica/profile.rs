//! What a replica tells the others about itself.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::auth::Callers;
use crate::config::{AutoscalerSettings, Settings};
use crate::fingerprint::Fingerprint;
use crate::store::Lease;

pub async fn own_address(settings: &Settings, lease: &Lease) -> SocketAddr {
    let toward_database = if settings.replica.address.is_none() { lease.own_address().await } else { None };
    let ip = choose_ip(settings.replica.address, toward_database, settings.listen.ip());
    (ip, settings.replica.port).into()
}

fn choose_ip(chosen: Option<IpAddr>, toward_database: Option<IpAddr>, listen: IpAddr) -> IpAddr {
    let found = toward_database.filter(|ip| !ip.is_loopback()).or(Some(listen).filter(|ip| !ip.is_unspecified()));
    chosen.or(found).unwrap_or(Ipv4Addr::LOCALHOST.into())
}

/// A digest of each part of the settings that replicas should agree on. Addresses are each one's own.
pub fn digests(settings: &Settings, callers: &Callers) -> BTreeMap<String, String> {
    let clients =
        settings.clients.iter().map(|(name, it)| (name, it.role, &it.clouds, it.max_age, it.rate, it.groups()));
    let anywhere = (Ipv4Addr::UNSPECIFIED, 0).into();
    let autoscalers = settings.autoscalers.values().map(|it| AutoscalerSettings { listen: anywhere, ..it.clone() });
    let parts: [(&str, &dyn Debug); 7] = [
        ("clouds", &settings.clouds),
        ("clients", &Vec::from_iter(clients)),
        ("tokens", &callers.digest_of_tokens()),
        ("autoscalers", &Vec::from_iter(autoscalers)),
        ("anonymous_role", &callers.anonymous().map(|everyone| everyone.role)),
        ("cors_origins", &settings.cors_origins),
        ("replica.lease", &settings.replica.lease),
    ];
    let digest = |part: &dyn Debug| hex::encode(Fingerprint::of(format!("{part:?}").as_bytes()).half());
    parts.into_iter().map(|(name, part)| (name.to_owned(), digest(part))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_other_machines_can_reach_is_preferred() {
        let choose = |chosen: &str, toward_database: &str, listen: &str| {
            choose_ip(chosen.parse().ok(), toward_database.parse().ok(), listen.parse().unwrap()).to_string()
        };
        assert_eq!(choose("192.0.2.1", "192.0.2.2", "192.0.2.3"), "192.0.2.1");
        assert_eq!(choose("", "192.0.2.2", "127.0.0.1"), "192.0.2.2");
        assert_eq!(choose("", "127.0.0.1", "192.0.2.3"), "192.0.2.3");
        assert_eq!(choose("", "", "0.0.0.0"), "127.0.0.1");
    }
}
