//! Writes the entries of [`Attributes`](super::Attributes) in a few bytes each.
//!
//! An entry that many instances have becomes a word, and is written as that word's number. Most
//! others differ only in their digits, as ids and addresses do. Their shape becomes a word, and the
//! digits follow its number, two to a byte. Any other entry is written out.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Stands for a digit in a shape. XML cannot hold it, so no value from EC2 does.
const DIGIT: u8 = 2;
const MAX_SHAPE_BYTES: usize = u128::BITS as usize;
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";
/// In the place of a word's number: the entry follows, and then `END`.
const WRITTEN_OUT: u16 = u16::MAX;
const END: u8 = 0;
/// How often a text must come to become a word. The few instances of one launch are not enough.
const MIN_SIGHTINGS: u8 = 4;
/// Texts that are being counted. All are forgotten when there are more.
const MAX_CANDIDATES: usize = 100_000;

/// Only ever added to, so it is read without a lock.
#[derive(Debug, Default)]
pub struct Words(boxcar::Vec<Word>);

#[derive(Debug)]
struct Word {
    text: Box<str>,
    /// A bit for each byte of `text` that stands for a digit.
    digit_places: u128,
    digit_bytes: u8,
}

/// One entry as it was written.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Its value may lack its digits. What comes before the value never does.
    shape: &'a [u8],
    digit_places: u128,
    digits: &'a [u8],
}

/// Room for an entry with its digits.
pub type Buffer = [u8; MAX_SHAPE_BYTES];

impl Words {
    /// `code` is what the vocabulary of these words wrote.
    pub fn entries<'a>(&'a self, mut code: &'a [u8]) -> impl Iterator<Item = Entry<'a>> {
        std::iter::from_fn(move || {
            let (number, rest) = code.split_first_chunk()?;
            let number = u16::from_le_bytes(*number);
            if number == WRITTEN_OUT {
                let end = memchr::memchr(END, rest)?;
                code = &rest[end + 1..];
                return Some(Entry { shape: &rest[..end], digit_places: 0, digits: &[] });
            }
            let word = self.0.get(number.into())?;
            let digits;
            (digits, code) = rest.split_at_checked(word.digit_bytes.into())?;
            Some(Entry { shape: word.text.as_bytes(), digit_places: word.digit_places, digits })
        })
    }
}

impl<'a> Entry<'a> {
    pub fn starts_with(self, prefix: &[u8]) -> bool {
        // Most differ in their first or second byte, sooner than a call to `memcmp` begins.
        self.shape.len() >= prefix.len() && self.shape.iter().zip(prefix).all(|(own, wanted)| own == wanted)
    }

    pub fn bytes(self, buffer: &'a mut Buffer) -> &'a [u8] {
        if self.digits.is_empty() {
            return self.shape;
        }
        let text = &mut buffer[..self.shape.len()];
        text.copy_from_slice(self.shape);
        let mut places = self.digit_places;
        for digit in self.digits.iter().flat_map(|pair| [pair & 0xf, pair >> 4]) {
            // The last byte may hold only one.
            if let Some(place) = text.get_mut(places.trailing_zeros() as usize) {
                *place = HEX_DIGITS[usize::from(digit)];
            }
            places &= places.wrapping_sub(1);
        }
        text
    }
}

/// The entries of one instance, before they are written.
pub struct Entries {
    /// One after another.
    text: String,
    places: Vec<Place>,
}

struct Place {
    entry: Range<usize>,
    value_start: usize,
    may_repeat: bool,
}

impl Default for Entries {
    fn default() -> Self {
        Self { text: String::with_capacity(2048), places: Vec::with_capacity(64) }
    }
}

impl Entries {
    /// Unless the value `may_repeat`, only the entry's shape can be a word.
    pub fn push(&mut self, write_prefix: impl FnOnce(&mut String), value: &str, may_repeat: bool) {
        let start = self.text.len();
        write_prefix(&mut self.text);
        let value_start = self.text.len() - start;
        self.text.push_str(value);
        self.places.push(Place { entry: start..self.text.len(), value_start, may_repeat });
    }
}

#[derive(Default)]
pub struct Vocabulary {
    words: Arc<Words>,
    numbers: HashTable<u16>,
    /// By hash. A collision only makes a word early.
    sightings: HashMap<u32, u8, RandomState>,
    hasher: RandomState,
    shape: Vec<u8>,
    digits: Vec<u8>,
}

impl Vocabulary {
    /// Returns the code, and the words that it needs. A full vocabulary starts again, and its words last as long as
    /// the records that use them.
    pub(super) fn write(&mut self, entries: &Entries) -> (Box<[u8]>, Arc<Words>) {
        if self.is_full() {
            *self = Self::default();
        }
        let text_of = |place: &Place| &entries.text.as_bytes()[place.entry.clone()];
        self.prefetch(entries.places.iter().filter(|place| place.may_repeat).map(text_of));
        let mut code = Vec::with_capacity(512);
        entries.places.iter().for_each(|place| self.write_entry(text_of(place), place, &mut code));
        (code[..].into(), self.words.clone())
    }

    /// Finding a word is four waits for memory, one after another. This takes each step for all texts, so that they overlap.
    fn prefetch<'a>(&self, texts: impl Iterator<Item = &'a [u8]>) {
        let hashes = Vec::from_iter(texts.map(|text| self.hasher.hash_one(text)));
        let numbers = Vec::from_iter(hashes.into_iter().filter_map(|hash| self.numbers.find(hash, |_| true)));
        let words = Vec::from_iter(numbers.into_iter().filter_map(|number| self.words.0.get(usize::from(*number))));
        for word in words {
            std::hint::black_box(word.text.as_bytes().first().copied());
        }
    }

    fn write_entry(&mut self, entry: &[u8], &Place { value_start, may_repeat, .. }: &Place, code: &mut Vec<u8>) {
        if may_repeat && let Some(number) = self.number_of(entry) {
            return code.extend(number.to_le_bytes());
        }
        let mut shape = std::mem::take(&mut self.shape);
        entry.clone_into(&mut shape);
        take_digits(&mut shape[value_start..], &mut self.digits);
        let has_own_shape = shape.len() <= MAX_SHAPE_BYTES && !(may_repeat && self.digits.is_empty());
        match has_own_shape.then(|| self.number_of(&shape)).flatten() {
            Some(number) => code.extend(number.to_le_bytes().iter().chain(&self.digits)),
            None => code.extend(WRITTEN_OUT.to_le_bytes().iter().chain(entry).chain(&[END])),
        }
        self.shape = shape;
    }

    /// Counts a sighting of a text that is not a word yet.
    fn number_of(&mut self, text: &[u8]) -> Option<u16> {
        let hash = self.hasher.hash_one(text);
        let text_of = |number: &u16| self.words.0[usize::from(*number)].text.as_bytes();
        if let Some(number) = self.numbers.find(hash, |number| text_of(number) == text) {
            return Some(*number);
        }
        if self.sightings.len() == MAX_CANDIDATES {
            self.sightings.clear();
        }
        let sightings = self.sightings.entry(hash as u32).or_default();
        *sightings = sightings.saturating_add(1);
        if *sightings < MIN_SIGHTINGS || self.is_full() {
            return None;
        }
        let digit_places = text.iter().rfold(0u128, |later, byte| later << 1 | u128::from(*byte == DIGIT));
        let digit_bytes = digit_places.count_ones().div_ceil(2) as u8;
        let number =
            self.words.0.push(Word { text: std::str::from_utf8(text).ok()?.into(), digit_places, digit_bytes }) as u16;
        self.numbers.insert_unique(hash, number, |number| self.hasher.hash_one(text_of(number)));
        Some(number)
    }

    fn is_full(&self) -> bool {
        self.numbers.len() == usize::from(WRITTEN_OUT)
    }
}

/// Moves the numbers in `value`, decimal or hexadecimal, to `digits`.
fn take_digits(value: &mut [u8], digits: &mut Vec<u8>) {
    let is_number = |run: &[u8]| {
        run.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) && run.iter().any(u8::is_ascii_digit)
    };
    let numbers = value.split_mut(|byte| !byte.is_ascii_alphanumeric()).filter(|run| is_number(run));
    digits.clear();
    for (index, byte) in numbers.flatten().enumerate() {
        let digit = if byte.is_ascii_digit() { *byte - b'0' } else { *byte - b'a' + 10 };
        match digits.last_mut() {
            Some(half_full) if index % 2 == 1 => *half_full |= digit << 4,
            _ => digits.push(digit),
        }
        *byte = DIGIT;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each entry's prefix is its first letter.
    fn write<'a>(
        vocabulary: &mut Vocabulary,
        texts: impl IntoIterator<Item = (&'a str, bool)>,
    ) -> (Box<[u8]>, Arc<Words>) {
        let mut entries = Entries::default();
        for (text, may_repeat) in texts {
            entries.push(|prefix| prefix.push_str(&text[..1]), &text[1..], may_repeat);
        }
        vocabulary.write(&entries)
    }

    fn read((code, words): &(Box<[u8]>, Arc<Words>)) -> Vec<String> {
        words.entries(code).map(|entry| String::from_utf8(entry.bytes(&mut [0; _]).to_vec()).unwrap()).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_entry_comes_back(entries in prop::collection::vec(("[k1][019afA.é-]{0,4}", any::<bool>()), 0..200)) {
            let written = write(&mut Vocabulary::default(), entries.iter().map(|(entry, may_repeat)| (&**entry, *may_repeat)));
            prop_assert_eq!(read(&written), Vec::from_iter(entries.into_iter().map(|(entry, _)| entry)));
        }
    }

    #[test]
    fn digits_come_back_at_the_very_end_of_the_longest_shape_and_past_it() {
        let entries =
            Vec::from_iter((120..135).flat_map(|length| (0..9).map(move |n| format!("{}-{n}", "k".repeat(length)))));
        assert_eq!(read(&write(&mut Vocabulary::default(), entries.iter().map(|entry| (&**entry, true)))), entries);
    }

    #[test]
    fn a_repeated_entry_takes_two_bytes_and_a_new_host_name_eight() {
        let mut vocabulary = Vocabulary::default();
        let mut length = |entry: &str| write(&mut vocabulary, [(entry, true)]).0.len();
        assert_eq!([(); 4].map(|()| length("brunning")), [11, 11, 11, 2]);
        assert_eq!([1, 2, 3, 4].map(|host| length(&format!("jip-10-0-12-10{host}.ec2.internal"))), [31, 31, 31, 8]);
    }

    #[test]
    fn a_full_vocabulary_starts_again_and_earlier_records_stay_readable() {
        let mut vocabulary = Vocabulary::default();
        let entries = Vec::from_iter((0..u32::from(WRITTEN_OUT) + 10).map(|number| format!("kz{number}")));
        let written = Vec::from_iter(entries.iter().map(|entry| write(&mut vocabulary, [(&**entry, true); 4])));
        assert_eq!(vocabulary.numbers.len(), 10);
        assert!(written.iter().zip(&entries).all(|(written, entry)| read(written) == [entry.as_str(); 4]));
    }
}
