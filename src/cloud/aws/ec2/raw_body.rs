//! Takes a successful reply's bytes away from the SDK.
//!
//! The SDK drops fields that it does not know and cannot write XML back, so its parse would be
//! wasted work. It still builds, signs and sends the request, and reads any error.

use std::sync::{Arc, OnceLock};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextMut;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use bytes::Bytes;
use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use super::{Buffers, MAX_REPLY_BYTES};

/// What the SDK parses in place of the real body.
const STAND_IN: &[u8] = b"<DescribeInstancesResponse></DescribeInstancesResponse>";

#[derive(Clone, Debug, Default)]
pub struct RawBody {
    buffers: Buffers,
    received: Arc<OnceLock<Bytes>>,
}

impl RawBody {
    pub fn new(buffers: &Buffers) -> Self {
        Self { buffers: buffers.clone(), received: Arc::default() }
    }

    pub fn bytes(&self) -> Bytes {
        self.received.get().cloned().unwrap_or_default()
    }
}

impl Intercept for RawBody {
    fn name(&self) -> &'static str {
        "RawBody"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        if !response.status().is_success() {
            return Ok(());
        }
        let mut real = response.take_body();
        // A page is megabytes, and collecting its frames first would hold it twice.
        let length = response.headers().get("content-length").and_then(|length| length.parse().ok());
        let mut whole = self.buffers.take(length.unwrap_or(0).min(MAX_REPLY_BYTES));
        let Self { buffers, received } = self.clone();
        let divert = async move {
            while let Some(frame) = real.frame().await {
                whole.extend_from_slice(&frame?.into_data().unwrap_or_default());
            }
            let _ = received.set(buffers.lend(whole));
            Ok::<_, BoxError>(Frame::data(Bytes::from_static(STAND_IN)))
        };
        response.headers_mut().remove("content-length");
        *response.body_mut() = SdkBody::from_body_1_x(StreamBody::new(stream::once(divert)));
        Ok(())
    }
}
