//! EC2's filter values: `*` matches any run of characters, `?` matches zero or one, and `\` escapes either or itself.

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
    rest: Vec<Token>,
}

impl Pattern {
    /// `None` for a backslash before anything else, whose meaning EC2 does not document.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut head, mut rest) = (String::new(), Vec::new());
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
        Some(Self { head, rest })
    }

    /// The one value that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<&str> {
        self.rest.is_empty().then_some(&self.head)
    }

    pub fn matches(&self, value: &str) -> bool {
        value.strip_prefix(&self.head).is_some_and(|value| match self.rest[..] {
            [] => value.is_empty(),
            [Token::AnyRun] => true,
            _ => self.rest_matches(value),
        })
    }

    /// Follows every way through the pattern at once, so no pattern takes more than its length times the value's.
    fn rest_matches(&self, value: &str) -> bool {
        let skip_wildcards = |reached: &mut [bool]| {
            for (position, token) in self.rest.iter().enumerate() {
                reached[position + 1] |= reached[position] && !matches!(token, Token::Char(_));
            }
        };
        let mut reached = vec![false; self.rest.len() + 1];
        reached[0] = true;
        skip_wildcards(&mut reached);
        for next in value.chars() {
            reached[self.rest.len()] = false;
            for (position, token) in self.rest.iter().enumerate().rev() {
                reached[position + 1] |=
                    reached[position] && (*token == Token::ZeroOrOne || *token == Token::Char(next));
                reached[position] &= *token == Token::AnyRun;
            }
            skip_wildcards(&mut reached);
            if !reached.contains(&true) {
                return false;
            }
        }
        reached[self.rest.len()]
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
    }

    #[test]
    fn an_undocumented_escape_is_left_to_ec2() {
        assert!(Pattern::parse(r"a\b").is_none());
        assert!(Pattern::parse(r"a\").is_none());
    }
}
