//! What EC2's listings of images and reservations have in common.

use aws_sdk_ec2::types::{Filter, Tag};

use crate::model::image::Tags;

pub const PAGE_SIZE: i32 = 1000;

pub fn filter(name: impl Into<String>, value: &str) -> Filter {
    Filter::builder().name(name).values(value).build()
}

pub fn tags_of(tags: &[Tag]) -> Tags {
    let pair = |tag: &Tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned()));
    tags.iter().filter_map(pair).collect()
}
