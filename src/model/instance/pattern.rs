//! EC2's filter values: `*` matches any run of characters, `?` matches zero or one, and `\` escapes
//! either or itself.

use std::collections::BTreeMap;

use memchr::memmem;

/// EC2's longest filter value.
pub const MAX_CHARACTERS: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token {
    Char(char),
    AnyRun,
    ZeroOrOne,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    /// What comes before the first wildcard. It rejects most values without the slower match.
    head: String,
    rest: Rest,
}

#[derive(Clone, Debug)]
enum Rest {
    Nothing,
    /// Its only wildcard is `*`, as in nearly all that people write. The last part ends the value.
    AfterRuns(Vec<String>),
    Other(Box<Automaton>),
}

impl Pattern {
    /// `None` for a backslash before anything else, whose meaning EC2 does not document, and past
    /// EC2's longest value.
    pub fn parse(text: &str) -> Option<Self> {
        let mut head = String::new();
        let mut rest = Vec::new();
        let mut chars = text.chars();
        while let Some(next) = chars.next() {
            let token = match next {
                '*' => Token::AnyRun,
                '?' => Token::ZeroOrOne,
                '\\' => Token::Char(chars.next().filter(|escaped| matches!(escaped, '*' | '?' | '\\'))?),
                plain => Token::Char(plain),
            };
            match token {
                Token::Char(plain) if rest.is_empty() => head.push(plain),
                _ => rest.push(token),
            }
        }
        let rest = match rest[..] {
            [] => Rest::Nothing,
            _ if rest.len() > MAX_CHARACTERS => return None,
            _ if !rest.contains(&Token::ZeroOrOne) => {
                let plain = |token: &Token| if let Token::Char(plain) = token { Some(*plain) } else { None };
                let parts = rest[1..].split(|token| *token == Token::AnyRun);
                Rest::AfterRuns(parts.map(|part| part.iter().filter_map(plain).collect()).collect())
            }
            _ => Rest::Other(Box::new(Automaton::new(&rest))),
        };
        Some(Self { head, rest })
    }

    /// The one value that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<&str> {
        matches!(self.rest, Rest::Nothing).then_some(&self.head)
    }

    /// Roughly how long it takes to try on an instance, in comparisons of two short strings.
    pub fn cost(&self) -> usize {
        match &self.rest {
            Rest::Nothing => 1,
            Rest::AfterRuns(parts) => 1 + 10 * (parts.len() - 1),
            Rest::Other(_) => 50,
        }
    }

    pub fn matches(&self, value: &str) -> bool {
        // Comparing with an empty `String` is slow in glibc, since its pointer leads nowhere.
        let rest = if self.head.is_empty() { Some(value) } else { value.strip_prefix(&self.head) };
        rest.is_some_and(|value| match &self.rest {
            Rest::Nothing => value.is_empty(),
            Rest::AfterRuns(parts) => has_in_order(value, parts),
            Rest::Other(automaton) => automaton.matches(value),
        })
    }
}

/// Taking each part as early as it comes leaves the most room for the others.
fn has_in_order(value: &str, parts: &[String]) -> bool {
    let Some((last, earlier)) = parts.split_last() else { return true };
    let before_last = if last.is_empty() { Some(value) } else { value.strip_suffix(last.as_str()) };
    let Some(before_last) = before_last else { return false };
    let mut rest = before_last.as_bytes();
    earlier.iter().all(|part| memmem::find(rest, part.as_bytes()).map(|at| rest = &rest[at + part.len()..]).is_some())
}

const WORD_BITS: usize = u64::BITS as usize;
const WORDS: usize = (MAX_CHARACTERS + 1).div_ceil(WORD_BITS);

/// One bit for the position before each token, and one for the end. The lowest word comes first.
type Positions = [u64; WORDS];

/// Follows every way through a pattern at once. Each character of a value takes the same few word
/// operations, however long the pattern is and however many wildcards it has.
#[derive(Clone, Debug, Default)]
struct Automaton {
    chars: BTreeMap<char, Positions>,
    any_run: Positions,
    zero_or_one: Positions,
    end: usize,
}

impl Automaton {
    fn new(tokens: &[Token]) -> Self {
        let mut automaton = Self { end: tokens.len(), ..Self::default() };
        for (position, token) in tokens.iter().enumerate() {
            let positions = match token {
                Token::Char(plain) => automaton.chars.entry(*plain).or_default(),
                Token::AnyRun => &mut automaton.any_run,
                Token::ZeroOrOne => &mut automaton.zero_or_one,
            };
            positions[position / WORD_BITS] |= 1 << (position % WORD_BITS);
        }
        automaton
    }

    fn matches(&self, value: &str) -> bool {
        let mut reached = Positions::default();
        reached[0] = 1;
        self.skip_wildcards(&mut reached);
        for next in value.chars() {
            self.consume(next, &mut reached);
            self.skip_wildcards(&mut reached);
        }
        reached[self.end / WORD_BITS] & (1 << (self.end % WORD_BITS)) != 0
    }

    /// A position moves on if its token takes the character, and stays if its token is `*`.
    fn consume(&self, next: char, reached: &mut Positions) {
        let takes_it = self.chars.get(&next).copied().unwrap_or_default();
        let mut carry = 0;
        for word in 0..WORDS {
            let moving = reached[word] & (takes_it[word] | self.zero_or_one[word]);
            reached[word] = (moving << 1) | carry | (reached[word] & self.any_run[word]);
            carry = moving >> (WORD_BITS - 1);
        }
    }

    /// A wildcard may match nothing. Adding a reached bit to a run of wildcard bits carries it
    /// through to the run's end.
    fn skip_wildcards(&self, reached: &mut Positions) {
        let mut carry = false;
        for (word, reached) in reached.iter_mut().enumerate() {
            let wildcards = self.any_run[word] | self.zero_or_one[word];
            let sum;
            (sum, carry) = wildcards.carrying_add(*reached & wildcards, carry);
            *reached |= sum ^ wildcards;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[char], value: &[char]) -> bool {
        match pattern {
            [] => value.is_empty(),
            ['*', rest @ ..] => (0..=value.len()).any(|taken| by_definition(rest, &value[taken..])),
            ['?', rest @ ..] => (0..=value.len().min(1)).any(|taken| by_definition(rest, &value[taken..])),
            ['\\', plain, rest @ ..] | [plain, rest @ ..] => {
                value.first() == Some(plain) && by_definition(rest, &value[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, ..crate::seeded() })]

        #[test]
        fn matching_follows_the_definition(pattern in r"([aé*?]|\\[*?\\]){0,6}", value in r"[aaé*?\\]{0,5}") {
            let chars = |text: &str| text.chars().collect::<Vec<_>>();
            prop_assert_eq!(Pattern::parse(&pattern).unwrap().matches(&value), by_definition(&chars(&pattern), &chars(&value)));
        }

        #[test]
        fn matching_holds_across_the_automatons_words(pattern in "[aé*?]{0,8}", value in "[aaé]{0,5}", offset in 56..64usize, word in 0..3usize) {
            let chars = |text: &str| text.chars().collect::<Vec<_>>();
            let padding = "x".repeat(word * WORD_BITS + offset);
            let padded = Pattern::parse(&format!("?-{padding}{pattern}")).unwrap();
            prop_assert_eq!(padded.matches(&format!("-{padding}{value}")), by_definition(&chars(&pattern), &chars(&value)));
        }
    }

    #[test]
    fn the_longest_pattern_fits() {
        let optional = Pattern::parse(&"?".repeat(MAX_CHARACTERS)).unwrap();
        assert_eq!([0, 255, 256].map(|length| optional.matches(&"a".repeat(length))), [true, true, false]);
    }

    #[test]
    fn an_undocumented_escape_is_left_to_ec2() {
        assert!(Pattern::parse(r"a\b").is_none());
        assert!(Pattern::parse(r"a\").is_none());
    }
}
