//! Carries the calls that the SDK makes to SSO and to the sign-in service.
//!
//! The SDK builds those clients itself, with no way to name an endpoint, and does not classify
//! their errors. Their requests carry a token and no signature over the host, so this connector can
//! send them to `endpoint` unchanged.

use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;

use crate::cloud::CloudError;
use crate::cloud::aws_sdk::error::kind_of;
use crate::cloud::aws_sdk::http::LimitedConnector;

#[derive(Clone, Debug)]
pub struct SignInConnector {
    pub inner: LimitedConnector,
    pub endpoint: Option<String>,
}

impl HttpConnector for SignInConnector {
    fn call(&self, mut request: HttpRequest) -> HttpConnectorFuture {
        let Self { inner, endpoint } = self.clone();
        HttpConnectorFuture::new(async move {
            if let Some(endpoint) = &endpoint {
                request.uri_mut().set_endpoint(endpoint).map_err(|error| ConnectorError::user(error.into()))?;
            }
            let response = inner.call(request).await?;
            if response.status().is_success() {
                Ok(response)
            } else {
                Err(ConnectorError::other(classify(&response).into(), None))
            }
        })
    }
}

fn classify(response: &HttpResponse) -> CloudError {
    let status = response.status().as_u16();
    // The code may be followed by a colon and a URL.
    let code = response.headers().get("x-amzn-errortype").and_then(|header| header.split(':').next());
    let error = CloudError::new(kind_of(code.unwrap_or_default(), status), format!("AWS answered {status}"));
    CloudError { code: code.map(str::to_owned), ..error }
}
