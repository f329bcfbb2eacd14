//! Signed calls to OKE and Compute, through the budget. A read may be retried; a write never is.

use std::sync::Arc;

use anyhow::{Context, bail};
use reqwest::{Method, Url};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;

use super::credentials::Credentials;
use super::error::classify;
use super::signer::SignedParts;
use crate::clock::Clock;
use crate::cloud::credential_files::Reloading;
use crate::cloud::http::{Response, Transport, secret_header};
use crate::cloud::paging::Pager;
use crate::cloud::upstream::note_request_id;
use crate::cloud::{Action, CallOptions, CloudError, Connection, Upstream, WriteConditions};
use crate::text::quoted;

/// For any one read. Pools are read one by one, so every retry is multiplied by their number.
const MAX_ATTEMPTS: u32 = 3;

pub struct Request {
    action: Action,
    url: Url,
}

impl Request {
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }
}

/// What a write adds to its request.
pub struct Change<'a> {
    pub method: Method,
    pub body: Option<String>,
    pub if_match: Option<&'a str>,
}

pub struct Api {
    transport: Transport,
    credentials: Reloading<Credentials>,
    oke: Url,
    compute: Url,
    upstream: Arc<Upstream>,
    clock: Clock,
}

impl Api {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        let Connection { settings, environment, clock, upstream, .. } = connection.clone();
        let endpoint = settings.endpoint.clone();
        let credentials = Reloading::new(clock.clone(), move || Credentials::load(&settings, &environment))?;
        let Credentials { region, tenancy, .. } = &*credentials.current();
        let realm = tenancy.split('.').nth(2).unwrap_or_default();
        let [oke, compute] = match endpoint {
            Some(endpoint) => [endpoint.clone(), endpoint],
            None => public_endpoints(region, realm)?,
        };
        let base = |url: String| Url::parse(&url).with_context(|| quoted(&url));
        let oke = base(format!("{oke}/20180222"))?;
        let compute = base(format!("{compute}/20160918"))?;
        Ok(Self { transport: Transport::new(connection)?, credentials, oke, compute, upstream, clock })
    }

    pub fn oke(&self, action: &'static str, path: &[&str]) -> Request {
        Request { action: Action::in_bucket(action, "containerengine"), url: join_path(&self.oke, path) }
    }

    pub fn compute(&self, action: &'static str, path: &[&str]) -> Request {
        Request { action: Action::in_bucket(action, "compute"), url: join_path(&self.compute, path) }
    }

    pub fn tenancy(&self) -> String {
        self.credentials.current().tenancy.clone()
    }

    pub async fn read<T: DeserializeOwned>(&self, request: &Request, options: CallOptions) -> Result<T, CloudError> {
        Ok(self.read_with_header(request, "etag", options).await?.0)
    }

    pub async fn read_with_header<T: DeserializeOwned>(
        &self,
        request: &Request,
        header: &str,
        options: CallOptions,
    ) -> Result<(T, Option<String>), CloudError> {
        self.upstream.read(&request.action, few_attempts(options), || self.get(&request.url, header)).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        request: &Request,
        options: CallOptions,
    ) -> Result<Vec<T>, CloudError> {
        let fetch = |token: Option<String>| async move {
            let mut url = request.url.clone();
            if let Some(token) = token {
                url.query_pairs_mut().append_pair("page", &token);
            }
            self.get(&url, "opc-next-page").await
        };
        Pager::new(&self.upstream, &request.action, few_attempts(options)).read_all(fetch).await
    }

    /// One attempt, which gives the body and one header.
    /// A body that cannot be read fails the attempt.
    async fn get<T: DeserializeOwned>(&self, url: &Url, header: &str) -> Result<(T, Option<String>), CloudError> {
        let response = self.call(url, &Change { method: Method::GET, body: None, if_match: None }).await?;
        let identified = |error| CloudError { request_id: response.header("opc-request-id"), ..error };
        Ok((response.json().map_err(identified)?, response.header(header)))
    }

    pub async fn write(
        &self,
        request: &Request,
        change: Change<'_>,
        conditions: WriteConditions<'_>,
    ) -> Result<Response, CloudError> {
        let call = async {
            let response = self.call(&request.url, &change).await?;
            // An accepted write has no body, so only this tells OCI's reply from a proxy's page.
            if response.header("opc-work-request-id").is_none() {
                let error = CloudError::unreadable("it names no work request");
                return Err(CloudError {
                    status: Some(response.status),
                    request_id: response.header("opc-request-id"),
                    ..error
                });
            }
            Ok(response)
        };
        self.upstream.write(&request.action, conditions, call).await
    }

    async fn call(&self, url: &Url, Change { method, body, if_match }: &Change<'_>) -> Result<Response, CloudError> {
        let credentials = self.credentials.latest().await;
        let parts = SignedParts::new(method, url, self.clock.now(), body.as_deref().map(str::as_bytes));
        let authorization = parts.authorization(credentials.key_id.expose_secret(), &credentials.key)?;
        let mut request = self
            .transport
            .request(method.clone(), url.clone())
            .header("accept", "application/json")
            .header("authorization", secret_header(&authorization)?);
        for (name, value) in parts.headers().chain(if_match.map(|etag| ("if-match", etag))) {
            request = request.header(name, value);
        }
        if let Some(body) = body {
            request = request.body(body.clone());
        }
        let response = self.transport.send(request).await?;
        if let Some(id) = response.header("opc-request-id") {
            note_request_id(&id);
        }
        if (200..300).contains(&response.status) { Ok(response) } else { Err(classify(&response)) }
    }
}

fn few_attempts(options: CallOptions) -> CallOptions {
    options.with_attempts(options.attempts_up_to(MAX_ATTEMPTS))
}

/// Each segment is escaped, so an id cannot reach another path.
fn join_path(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.extend(path);
    }
    url
}

/// The endpoints of OKE and Compute. An unknown realm's domain is never guessed, because the guess
/// might belong to a stranger.
fn public_endpoints(region: &str, realm: &str) -> anyhow::Result<[String; 2]> {
    let domain = match realm.strip_prefix("oc").and_then(|number| number.parse::<u32>().ok()) {
        Some(1) => "oraclecloud.com".to_owned(),
        Some(2 | 3) => "oraclegovcloud.com".to_owned(),
        Some(4) => "oraclegovcloud.uk".to_owned(),
        Some(19) => "oraclecloud.eu".to_owned(),
        Some(n @ (8..=10 | 14 | 15 | 20 | 21 | 23 | 24 | 26 | 29 | 35 | 42 | 51 | 52)) => format!("oraclecloud{n}.com"),
        _ => bail!("the tenancy's realm {} has no known hosts; set `endpoint`", quoted(realm)),
    };
    Ok([format!("https://containerengine.{region}.oci.{domain}"), format!("https://iaas.{region}.{domain}")])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_realm_chooses_the_domain() {
        let expected =
            ["https://containerengine.us-ashburn-1.oci.oraclecloud.com", "https://iaas.us-ashburn-1.oraclecloud.com"];
        assert_eq!(public_endpoints("us-ashburn-1", "oc1").unwrap(), expected);
        assert_eq!(public_endpoints("eu-madrid-2", "oc19").unwrap()[1], "https://iaas.eu-madrid-2.oraclecloud.eu");
        assert_eq!(public_endpoints("ap-chiyoda-1", "oc8").unwrap()[1], "https://iaas.ap-chiyoda-1.oraclecloud8.com");
        assert!(public_endpoints("xx-new-1", "oc999").unwrap_err().to_string().contains("set `endpoint`"));
    }

    #[test]
    fn an_id_stays_one_segment() {
        let url = join_path(&"http://127.0.0.1/20180222".parse().unwrap(), &["nodePools", "a/../b?c#d"]);
        assert_eq!(url.as_str(), "http://127.0.0.1/20180222/nodePools/a%2F..%2Fb%3Fc%23d");
    }
}
