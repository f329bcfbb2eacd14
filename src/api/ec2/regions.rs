//! `DescribeRegions`, narrowed to the regions that this endpoint serves to the caller.
//!
//! Tools that are given no region call every region in the reply, and give up when one is refused.

use std::collections::BTreeMap;

use axum::response::Response;
use futures::future::try_join_all;
use roxmltree::Document;

use super::error::Ec2Error;
use super::xml;
use crate::api::access::Access;
use crate::api::current_request::note_failed_cloud;
use crate::cloud::CloudError;
use crate::error::Error;
use crate::flow::Reader;
use crate::flow::cache::{Provenance, Served};
use crate::model::ec2::Ec2Request;
use crate::service::{AwsServices, Cloud};

pub const ACTION: &str = "DescribeRegions";

/// The region that the request was signed for plays no part: a tool that asks this has had to guess one.
pub async fn describe(
    access: &Access,
    named_cloud: Option<&str>,
    query: &Ec2Request,
    reader_of: impl Fn(&Cloud) -> Reader,
) -> Result<Response, Ec2Error> {
    let names = match named_cloud {
        Some(name) => vec![name.to_owned()],
        None => one_cloud_per_region(access),
    };
    if names.is_empty() {
        return Err(Ec2Error::auth("This gateway has no AWS cloud for this client"));
    }
    // Each cloud speaks for its own region, which another cloud's account may not have enabled.
    let (names, reader_of) = (&names, &reader_of);
    let read = |name: String| async move {
        // A name outside the caller's scope fails here, and must not be noted.
        access.require_visible(&name)?;
        let region = async {
            let cloud = access.use_cloud(&name).await?;
            own_region(cloud.aws()?, query, reader_of(&cloud)).await
        };
        region.await.inspect_err(|_| note_failed_cloud(&name, names))
    };
    let regions = try_join_all(names.clone().into_iter().map(read)).await?;
    let provenance = regions.iter().map(|region| region.provenance).reduce(Provenance::and);
    let items: String = regions.into_iter().filter_map(|region| region.value).collect();
    Ok(xml::regions(&items, provenance))
}

fn one_cloud_per_region(access: &Access) -> Vec<String> {
    let mut by_region = BTreeMap::new();
    for cloud in access.visible_clouds() {
        if let Some(aws) = &cloud.connection.aws {
            by_region.entry(aws.region.clone()).or_insert_with(|| cloud.name().to_owned());
        }
    }
    by_region.into_values().collect()
}

/// The cloud's own region as EC2 wrote it, unless the request's filters leave it out.
async fn own_region(aws: &AwsServices, query: &Ec2Request, reader: Reader) -> Result<Served<Option<String>>, Error> {
    let reply = aws.forwarder.forward(ACTION, &query.parameters, reader).await?;
    let text = std::str::from_utf8(&reply.value).map_err(CloudError::unreadable)?;
    let document = Document::parse(text).map_err(CloudError::unreadable)?;
    let list = document.root_element().children().find(|node| node.has_tag_name("regionInfo"));
    let list = list.ok_or_else(|| CloudError::unreadable("it has no list of regions"))?;
    let own = list.children().find(|item| {
        item.children().any(|field| field.has_tag_name("regionName") && field.text() == Some(aws.region.as_str()))
    });
    Ok(Served { value: own.map(|item| text[item.range()].to_owned()), provenance: reply.provenance })
}
