//! Which cloud a proxied request is for. Its host, its region and its key's account must all be that cloud's.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, header};

use crate::api::access::Access;
use crate::api::ec2::error::Ec2Error;
use crate::api::ec2::signature::Signature;
use crate::cloud::{CloudError, Kind};
use crate::service::Cloud;
use crate::service::proxy::Proxy;
use crate::text::quoted;

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub cloud: &'a Cloud,
    pub proxy: &'a Arc<Proxy>,
}

/// The caller's clouds that serve this host. Never empty.
pub fn candidates<'a>(access: &'a Access, head: &Parts) -> Result<Vec<Destination<'a>>, Ec2Error> {
    let host = head.uri.host().unwrap_or_default();
    let with_proxy = access.clouds().filter_map(|cloud| Some(Destination { cloud, proxy: cloud.proxy.as_ref()? }));
    let candidates: Vec<_> = with_proxy.filter(|it| it.proxy.serves_host(host)).collect();
    if candidates.is_empty() {
        let message = format!(
            "fleetgate is a proxy for EC2 alone, and {} is not the EC2 host of one of this client's clouds that \
             has `proxy` set; put other hosts in NO_PROXY",
            quoted(host)
        );
        return Err(Ec2Error::new(403, "UnauthorizedOperation", message));
    }
    // The endpoint gets the header, and might route by it.
    let mut headers = head.headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()));
    let is_same_host =
        matches!((headers.next(), headers.next()), (Some(Ok(only)), None) if only.host().eq_ignore_ascii_case(host));
    if !is_same_host || head.uri.path() != "/" || ![Method::GET, Method::POST].contains(&head.method) {
        return Err(Ec2Error::invalid(
            "A request to EC2 is a GET or a POST of /, with the same host in its Host header",
        ));
    }
    Ok(candidates)
}

pub async fn choose<'a>(
    access: &'a Access,
    mut candidates: Vec<Destination<'a>>,
    signature: &Signature<'_>,
) -> Result<Destination<'a>, Ec2Error> {
    candidates.retain(|it| it.cloud.connection.region == signature.region);
    if candidates.is_empty() {
        return Err(Ec2Error::auth(format!(
            "The request is signed for {}, not for its host's region",
            quoted(signature.region)
        )));
    }
    // Any account may ask whose a key is. One cloud that fails must not keep the others' tools out.
    let mut account = None;
    let mut failure = None;
    for candidate in candidates {
        match is_in_account(access, candidate.proxy, signature.access_key, &mut account).await {
            Ok(true) => {
                access.use_cloud(candidate.cloud.name())?.aws()?;
                return Ok(candidate);
            }
            Ok(false) => {}
            Err(error) => failure = Some(error),
        }
    }
    Err(match (failure, account.flatten()) {
        (Some(error), _) => unchecked(error),
        (None, Some(account)) => Ec2Error::auth(format!(
            "The request is signed with a key of account {account}, which is not the account of this client's cloud"
        )),
        (None, None) => Ec2Error::auth("The request is signed with a key that AWS does not know"),
    })
}

/// `account` keeps what STS has said of the key, so that it is asked once.
async fn is_in_account(
    access: &Access,
    proxy: &Proxy,
    key: &str,
    account: &mut Option<Option<String>>,
) -> Result<bool, CloudError> {
    if account.is_none() {
        *account = Some(proxy.accounts.of_key(key, access.priority()).await?);
    }
    let Some(Some(account)) = account else { return Ok(false) };
    Ok(proxy.accounts.own(access.priority()).await?.as_ref() == Some(account))
}

/// Never a denial, which the tool would take for EC2's verdict on its own permissions.
fn unchecked(error: CloudError) -> Ec2Error {
    let advice = if error.kind == Kind::Denied { "; the gateway needs sts:GetAccessKeyInfo" } else { "" };
    let detail = format!("fleetgate could not find out whose key signed the request ({error}){advice}");
    Ec2Error::new(503, "Unavailable", detail)
}
