//! Refuses a successful reply that is not one whole document.
//!
//! The SDK's parsers stop quietly where the input does, so a reply that was cut short would read as
//! a shorter list.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use roxmltree::Document;

#[derive(Debug)]
pub struct WholeResponse;

impl Intercept for WholeResponse {
    fn name(&self) -> &'static str {
        "WholeResponse"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        match response.body().bytes().filter(|_| response.status().is_success()) {
            Some(json @ [b'{', ..]) => drop(serde_json::from_slice::<serde::de::IgnoredAny>(json)?),
            Some(xml) => drop(parse_response(xml, "Response")?),
            None => {}
        }
        Ok(())
    }
}

/// The root element's name must end with `root`. That of a proxy's error page does not.
pub fn parse_response<'a>(xml: &'a [u8], root: &str) -> Result<Document<'a>, BoxError> {
    let document = Document::parse(std::str::from_utf8(xml)?)?;
    if !document.root_element().tag_name().name().ends_with(root) {
        return Err(format!("it is not a {root}").into());
    }
    Ok(document)
}
