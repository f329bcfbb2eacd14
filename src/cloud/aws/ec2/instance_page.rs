//! One DescribeInstances reply. Its token is known before its instances are read, so the next page
//! can be fetched meanwhile.

use std::sync::Arc;

use bytes::Bytes;
use memchr::memmem;

use crate::cloud::{CloudError, run_blocking};
use crate::model::instance::xml::{Document, Tree, XmlError};
use crate::model::instance::{Instance, ReadBy, Records};

const LIST: &str = "reservationSet";
/// The root, that list, a reservation and its `instancesSet` are around an instance.
const INSTANCE_DEPTH: usize = 4;

pub struct InstancePage {
    xml: Bytes,
    pub next_token: Option<String>,
}

impl InstancePage {
    /// Refuses a reply that is cut short, or is another document.
    pub(super) fn new(xml: Bytes) -> Result<Self, XmlError> {
        let list = memmem::find(&xml, b"<reservationSet>").zip(memmem::rfind(&xml, b"</reservationSet>"));
        let without_items = match list {
            Some((start, end)) if start < end => [&xml[..start], b"<reservationSet>", &xml[end..]].concat().into(),
            _ => xml.clone(),
        };
        let envelope = Tree::parse_outline(as_text(&without_items)?, INSTANCE_DEPTH)?;
        let root = envelope.root();
        if root.name() != "DescribeInstancesResponse" {
            return Err(XmlError::new("it is not a DescribeInstancesResponse"));
        }
        root.required(LIST)?;
        Ok(Self { next_token: root.text("nextToken")?, xml })
    }

    pub async fn read(self, records: Arc<Records>, read_by: ReadBy) -> Result<Vec<Arc<Instance>>, CloudError> {
        run_blocking(move || self.instances(&records, read_by)).await?.map_err(CloudError::unreadable)
    }

    fn instances(&self, records: &Records, read_by: ReadBy) -> Result<Vec<Arc<Instance>>, XmlError> {
        let mut instances = Vec::new();
        let mut document = String::new();
        let outline = Tree::parse_outline(as_text(&self.xml)?, INSTANCE_DEPTH)?;
        for reservation in outline.root().required(LIST)?.children() {
            for item in reservation.required("instancesSet")?.children() {
                document.clear();
                Document::write(reservation, item, &mut document);
                instances.push(records.record_of(&document, read_by)?);
            }
        }
        Ok(instances)
    }
}

fn as_text(xml: &[u8]) -> Result<&str, XmlError> {
    std::str::from_utf8(xml).map_err(XmlError::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = "<DescribeInstancesResponse xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\n \
        <reservationSet>\n  <item><reservationId>r-1</reservationId><instancesSet>\n\
        <item><instanceId>i-0000000a</instanceId><nextToken>not this</nextToken>\
        <instanceState><name>running</name></instanceState></item>\n</instancesSet>\
        <ownerId>1</ownerId></item>\n </reservationSet>\n</DescribeInstancesResponse>";

    fn page(xml: &str) -> Result<InstancePage, XmlError> {
        InstancePage::new(Bytes::copy_from_slice(xml.as_bytes()))
    }

    #[test]
    fn the_token_may_come_before_the_instances_or_after_them() {
        let token = "<nextToken>a&amp;b</nextToken>";
        let before = REPLY.replace("<reservationSet>", &format!("{token}<reservationSet>"));
        let after = REPLY.replace("</reservationSet>", &format!("</reservationSet>{token}"));
        for (xml, expected) in [(REPLY, None), (&before, Some("a&b")), (&after, Some("a&b"))] {
            let page = page(xml).unwrap();
            assert_eq!(page.next_token.as_deref(), expected);
            assert_eq!(page.instances(&Records::new(10), ReadBy::Crawl).unwrap().len(), 1);
        }
    }

    #[test]
    fn no_part_of_a_reply_and_no_other_document_is_data() {
        let others = ["<html><body>Sign in</body></html>", "<DescribeInstancesResponse/>"];
        for xml in (0..REPLY.len()).map(|end| &REPLY[..end]).chain(others) {
            assert!(page(xml).is_err(), "{xml}");
        }
        for (part, damaged) in
            [("</instanceState>", ""), ("i-0000000a", "a"), ("<name>running</name>", ""), ("item>", "other>")]
        {
            let page = page(&REPLY.replace(part, damaged)).unwrap();
            assert!(page.instances(&Records::new(10), ReadBy::Crawl).is_err(), "{part}");
        }
    }
}
