//! Which cloud a proxied request is for. Its host, its region and its key's account must all be that cloud's.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, header};

use crate::api::access::Access;
use crate::api::ec2::error::Ec2Error;
use crate::api::ec2::signature::Signature;
use crate::cloud::{CloudError, Kind};
use crate::service::proxy::Proxy;
use crate::service::{Cloud, CloudInUse};
use crate::text::quoted;

pub struct Destination {
    pub cloud: CloudInUse,
    pub proxy: Arc<Proxy>,
}

fn proxy_for<'a>(cloud: &'a Cloud, head: &Parts) -> Option<&'a Arc<Proxy>> {
    cloud.proxy.as_ref().filter(|proxy| proxy.serves_host(head.uri.host().unwrap_or_default()))
}

/// The caller's clouds that serve this host. Never empty.
pub fn candidates(access: &Access, head: &Parts) -> Result<Vec<Arc<Cloud>>, Ec2Error> {
    let host = head.uri.host().unwrap_or_default();
    let mut candidates = access.visible_clouds();
    candidates.retain(|cloud| proxy_for(cloud, head).is_some());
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

pub async fn choose(
    access: &Access,
    mut candidates: Vec<Arc<Cloud>>,
    head: &Parts,
    signature: &Signature<'_>,
) -> Result<Destination, Ec2Error> {
    candidates.retain(|cloud| cloud.connection.region == signature.region);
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
        let Some(proxy) = proxy_for(&candidate, head) else { continue };
        match is_in_account(access, proxy, signature.access_key, &mut account).await {
            Ok(true) => return hold(access, candidate.name(), head, signature, account).await,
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

/// Only the chosen cloud is waited for. A reload may have changed it meanwhile, so it is checked again.
async fn hold(
    access: &Access,
    name: &str,
    head: &Parts,
    signature: &Signature<'_>,
    mut account: Option<Option<String>>,
) -> Result<Destination, Ec2Error> {
    let changed =
        || Ec2Error::new(503, "Unavailable", format!("fleetgate cannot use the cloud `{name}` now; try again"));
    let cloud = access.use_cloud(name).await.map_err(|_| changed())?;
    cloud.aws()?;
    let proxy = proxy_for(&cloud, head).filter(|_| cloud.connection.region == signature.region);
    let proxy = proxy.cloned().ok_or_else(changed)?;
    if !is_in_account(access, &proxy, signature.access_key, &mut account).await.map_err(unchecked)? {
        return Err(changed());
    }
    Ok(Destination { cloud, proxy })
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
