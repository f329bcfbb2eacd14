//! Images from EC2, and the SSM parameters that point to them.
//!
//! A parameter may hold anything, so its value is returned only if it is an image id.

use std::sync::Arc;

use aws_sdk_ec2::types::{self, Filter};
use chrono::DateTime;

use super::listing::{PAGE_SIZE, filter, tags_of};
use crate::cloud::aws_sdk::{Sdk, classify};
use crate::cloud::paging::{Listing, Pager};
use crate::cloud::{Action, CloudError, Connection, Kind, Upstream};
use crate::flow::budget::Priority;
use crate::model::image::{Image, ImageId, ImageQuery, TagSelector};

const DESCRIBE_IMAGES: Action = Action::optional("DescribeImages");
const GET_PARAMETER: Action = Action::optional("GetParameter");

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter {
    Image(ImageId),
    NotAnImageId,
    Missing,
}

#[derive(Clone)]
pub struct ImageClient {
    upstream: Arc<Upstream>,
    sdk: Sdk,
}

impl ImageClient {
    pub fn new(connection: &Connection, sdk: &Sdk) -> Self {
        Self { upstream: connection.upstream.clone(), sdk: sdk.clone() }
    }

    /// Available images, deprecated ones included.
    pub async fn describe(
        &self,
        query: &ImageQuery,
        max_items: usize,
        priority: Priority,
    ) -> Result<Listing<Image>, CloudError> {
        let mut request = self.sdk.ec2.describe_images().include_deprecated(true).max_results(PAGE_SIZE);
        let mut filters = vec![filter("state", "available")];
        let mut wanted_tags = &TagSelector::default();
        match query {
            // As a filter, because one unknown id in the id list fails the whole call.
            ImageQuery::Ids(ids) => {
                let ids = ids.iter().map(ImageId::to_string).collect();
                filters.push(Filter::builder().name("image-id").set_values(Some(ids)).build());
            }
            ImageQuery::Matching { name, owners, tags } => {
                filters.extend(name.as_deref().map(|name| filter("name", name)));
                filters.extend(tags.filters().map(|(name, value)| filter(name, value)));
                request = request.set_owners(Some(owners.clone()).filter(|owners| !owners.is_empty()));
                wanted_tags = tags;
            }
        }
        let request = request.set_filters(Some(filters));
        let fetch = |token| async {
            let page = request.clone().set_next_token(token).send().await.map_err(classify)?;
            let images = page.images.ok_or_else(|| CloudError::unreadable("it has no list of images"))?;
            let wanted = images.into_iter().filter(|image| wanted_tags.finds_its_keys_in(&tags_of(image.tags())));
            Ok((wanted.map(image).collect::<Result<_, _>>()?, page.next_token))
        };
        Pager::new(&self.upstream, &DESCRIBE_IMAGES, priority).read_up_to(max_items, fetch).await
    }

    /// Never asks for decryption, so a secret is not even fetched.
    pub async fn parameter(&self, name: &str, priority: Priority) -> Result<Parameter, CloudError> {
        let call = || async {
            let reply = self.sdk.ssm.get_parameter().name(name).send().await.map_err(classify)?;
            let value = reply.parameter.and_then(|parameter| parameter.value);
            value.ok_or_else(|| CloudError::unreadable("it has no parameter value"))
        };
        match self.upstream.read(&GET_PARAMETER, priority, call).await {
            Ok(value) => Ok(ImageId::parse(&value).map_or(Parameter::NotAnImageId, Parameter::Image)),
            Err(error) if error.kind == Kind::NotFound => Ok(Parameter::Missing),
            Err(error) => Err(error),
        }
    }
}

fn image(image: types::Image) -> Result<Image, CloudError> {
    let id = ImageId::parse(image.image_id().unwrap_or_default()).map_err(CloudError::unreadable)?;
    let time = |text: Option<&str>| {
        let parsed = text.filter(|text| !text.is_empty()).map(DateTime::parse_from_rfc3339).transpose();
        let parsed = parsed.map_err(|cause| CloudError::unreadable(format_args!("a date of {id}: {cause}")))?;
        Ok::<_, CloudError>(parsed.map(|time| time.to_utc()))
    };
    Ok(Image {
        created_at: time(image.creation_date())?,
        deprecated_at: time(image.deprecation_time())?,
        architecture: image.architecture.map(|architecture| architecture.as_str().to_owned()).unwrap_or_default(),
        name: image.name.unwrap_or_default(),
        owner_id: image.owner_id,
        id,
    })
}
