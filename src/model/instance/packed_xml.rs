//! An instance's XML in a fraction of its size.
//!
//! Instances differ in a few values, so each is compressed against another's XML. That keeps a
//! fleet small enough to be held twice, as it is when a crawl finds that every record changed.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Debug)]
pub struct PackedXml {
    packed: Box<[u8]>,
    length: usize,
    template: Arc<[u8]>,
}

impl PackedXml {
    pub fn append_to(&self, output: &mut Vec<u8>) {
        let start = output.len();
        output.resize(start + self.length, 0);
        lz4_flex::block::decompress_into_with_dict(&self.packed, &mut output[start..], &self.template)
            .expect("it was packed here, against this template");
    }

    pub fn bytes(&self) -> usize {
        self.packed.len()
    }

    pub fn equals(&self, xml: &str) -> bool {
        if self.length != xml.len() {
            return false;
        }
        let mut own = Vec::new();
        self.append_to(&mut own);
        own == xml.as_bytes()
    }
}

/// Holds the template that records share.
#[derive(Debug, Default)]
pub struct Packer(Mutex<Arc<[u8]>>);

impl Packer {
    pub fn pack(&self, xml: &str) -> PackedXml {
        let template = {
            let mut template = self.0.lock();
            // A much larger record has sections that the template lacks. The margin keeps templates
            // few.
            if xml.len() > template.len() + template.len() / 4 {
                *template = xml.as_bytes().into();
            }
            template.clone()
        };
        let packed = lz4_flex::block::compress_with_dict(xml.as_bytes(), &template);
        PackedXml { packed: packed.as_slice().into(), length: xml.len(), template }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn every_record_comes_back_whichever_template_it_met(
            parts in prop::collection::vec(("[<a>é/]{0,40}", prop_oneof![0..4usize, Just(3000)]), 1..6)
        ) {
            let packer = Packer::default();
            let records = Vec::from_iter(parts.iter().map(|(text, times)| text.repeat(*times)));
            let packed = Vec::from_iter(records.iter().map(|record| packer.pack(record)));
            let mut output = Vec::new();
            packed.iter().for_each(|record| record.append_to(&mut output));
            prop_assert!(output == records.concat().as_bytes());
        }
    }
}
