//! An instance's XML in a twelfth of its size: a zstd frame, with a dictionary that was trained on the
//! cloud's own records.

use std::cell::RefCell;
use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use parking_lot::Mutex;
use zstd::zstd_safe::{self, CCtx, CDict, DCtx, DDict};

use super::XmlError;

/// Higher levels gain under 5%, and take twice as long.
const LEVEL: i32 = 3;
/// More samples, or a larger dictionary, gain nothing.
const SAMPLES: usize = 100;
const DICTIONARY_BYTES: usize = 32 << 10;
const MAX_SAMPLE_BYTES: usize = 64 << 10;
/// The first records may all be alike, and a fleet changes. So each dictionary is trained on a sample
/// of this many times as many records as the last, up to `LONGEST_PERIOD`.
const PERIOD_GROWTH: usize = 32;
const LONGEST_PERIOD: usize = 400_000;
/// That of a whole reply. A frame from the database may claim any size.
const MAX_BYTES: u64 = 64 << 20;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub struct Dictionary {
    /// Each frame names it.
    pub id: u32,
    pub bytes: Box<[u8]>,
    prepared: DDict<'static>,
}

impl Dictionary {
    /// `None` if it is not one.
    pub fn new(bytes: Box<[u8]>) -> Option<Arc<Self>> {
        let id = zstd_safe::get_dict_id_from_dict(&bytes)?.get();
        Some(Arc::new(Self { id, prepared: DDict::try_create(&bytes)?, bytes }))
    }
}

#[derive(Clone)]
pub struct PackedXml {
    pub frame: Box<[u8]>,
    /// The first few records have none.
    pub dictionary: Option<Arc<Dictionary>>,
}

impl PackedXml {
    /// With the one of `dictionaries` that it names.
    pub fn from_frame(frame: Box<[u8]>, dictionaries: &[Arc<Dictionary>]) -> Self {
        let id = zstd_safe::get_dict_id_from_frame(&frame).map(u32::from);
        Self { frame, dictionary: dictionaries.iter().find(|dictionary| Some(dictionary.id) == id).cloned() }
    }

    pub fn append_to(&self, output: &mut Vec<u8>) -> Result<(), XmlError> {
        let length = zstd_safe::get_frame_content_size(&self.frame).ok().flatten().filter(|size| *size <= MAX_BYTES);
        output.reserve(length.ok_or_else(|| XmlError::new("it is not a compressed record"))? as usize);
        let mut end = Cursor::new(output);
        end.set_position(end.get_ref().len() as u64);
        let unpacked = DECOMPRESSOR.with_borrow_mut(|context| match &self.dictionary {
            Some(dictionary) => context.decompress_using_ddict(&mut end, &self.frame, &dictionary.prepared),
            None => context.decompress(&mut end, &self.frame),
        });
        unpacked.map(drop).map_err(|code| XmlError::new(zstd_safe::get_error_name(code)))
    }

    pub fn unpack(&self) -> Result<String, XmlError> {
        let mut xml = Vec::new();
        self.append_to(&mut xml)?;
        String::from_utf8(xml).map_err(XmlError::new)
    }
}

impl fmt::Debug for PackedXml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} packed bytes", self.frame.len())
    }
}

/// Compresses one cloud's records, and trains their dictionaries as it goes.
#[derive(Default)]
pub struct Packer {
    current: Mutex<Option<Arc<Encoder>>>,
    sampler: Mutex<Sampler>,
}

struct Encoder {
    dictionary: Arc<Dictionary>,
    prepared: CDict<'static>,
}

#[derive(Default)]
struct Sampler {
    /// How many records pass between two samples.
    gap: usize,
    passed: usize,
    samples: Vec<PackedXml>,
}

impl Packer {
    /// Now and then it trains a dictionary, which takes about 40 ms.
    pub fn pack(&self, xml: &str) -> Result<PackedXml, XmlError> {
        let encoder = self.current.lock().clone();
        let mut frame = Vec::with_capacity(zstd_safe::compress_bound(xml.len()));
        let compressed = COMPRESSOR.with_borrow_mut(|context| match &encoder {
            Some(encoder) => context.compress_using_cdict(&mut frame, xml.as_bytes(), &encoder.prepared),
            None => context.compress(&mut frame, xml.as_bytes(), LEVEL),
        });
        compressed.map_err(|code| XmlError::new(zstd_safe::get_error_name(code)))?;
        let packed = PackedXml { frame: frame[..].into(), dictionary: encoder.map(|it| it.dictionary.clone()) };
        let samples = if xml.len() <= MAX_SAMPLE_BYTES { self.sampler.lock().offer(&packed) } else { None };
        if let Some(dictionary) = samples.and_then(train) {
            self.pack_with(dictionary);
        }
        Ok(packed)
    }

    /// Goes on with a dictionary of an earlier run, in which `records` were packed.
    pub fn resume(&self, dictionary: Arc<Dictionary>, records: usize) {
        *self.sampler.lock() = Sampler::after(records);
        self.pack_with(dictionary);
    }

    fn pack_with(&self, dictionary: Arc<Dictionary>) {
        if let Some(prepared) = CDict::try_create(&dictionary.bytes, LEVEL) {
            *self.current.lock() = Some(Arc::new(Encoder { dictionary, prepared }));
        }
    }
}

impl Sampler {
    fn after(records: usize) -> Self {
        Self { gap: (records * PERIOD_GROWTH).min(LONGEST_PERIOD) / SAMPLES, ..Self::default() }
    }

    /// Returns the samples once there are enough.
    fn offer(&mut self, record: &PackedXml) -> Option<Vec<PackedXml>> {
        self.passed += 1;
        if self.passed > self.gap * self.samples.len() {
            self.samples.push(record.clone());
        }
        (self.samples.len() == SAMPLES).then(|| std::mem::replace(self, Self::after(self.passed)).samples)
    }
}

/// It fails for samples that are tiny, which need no dictionary.
fn train(samples: Vec<PackedXml>) -> Option<Arc<Dictionary>> {
    let samples = Vec::from_iter(samples.iter().filter_map(|sample| sample.unpack().ok()));
    Dictionary::new(zstd::dict::from_samples(&samples, DICTIONARY_BYTES).ok()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(number: usize) -> String {
        let fields = (0..40).map(|field| format!("<field{field}>é{}</field{field}>", field * 7919));
        format!("<item><id>{number}</id>{}</item>", String::from_iter(fields))
    }

    #[test]
    fn every_record_comes_back_from_its_frame_whichever_dictionary_it_met() {
        let packer = Packer::default();
        let packed = Vec::from_iter((0..3400).map(|number| packer.pack(&record(number)).unwrap()));
        let mut dictionaries = Vec::from_iter(packed.iter().filter_map(|record| record.dictionary.clone()));
        dictionaries.dedup_by_key(|dictionary| dictionary.id);
        assert_eq!(dictionaries.len(), 2);
        assert!(packed[SAMPLES].frame.len() * 2 < packed[0].frame.len());

        let mut output = b"head".to_vec();
        for stored in &packed {
            PackedXml::from_frame(stored.frame.clone(), &dictionaries).append_to(&mut output).unwrap();
        }
        assert!(output == format!("head{}", String::from_iter((0..3400).map(record))).as_bytes());
        assert!(PackedXml::from_frame(packed[SAMPLES].frame.clone(), &[]).unpack().is_err());
        assert!(PackedXml::from_frame(packed[0].frame[..20].into(), &[]).unpack().is_err());
    }
}
