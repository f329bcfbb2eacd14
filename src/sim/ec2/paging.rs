//! EC2's pages. A token holds a position, so a listing survives changes between its pages.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Ec2Switches;
use crate::sim::params::Params;
use crate::sim::wire::Refusal;

pub struct Page {
    /// The lowest position on this page.
    pub start: u64,
    size: usize,
    endless: bool,
}

impl Page {
    /// `id_list` is the parameter that cannot be combined with `MaxResults`, if the call has it.
    pub fn parse(
        params: &Params,
        sizes: RangeInclusive<usize>,
        id_list: Option<&str>,
        switches: &Ec2Switches,
    ) -> Result<Self, Refusal> {
        if let (Some(list), Some(_)) = (id_list, params.get("MaxResults")) {
            let message = format!("The parameter {list} cannot be used with the parameter maxResults");
            return Err(Refusal::new("InvalidParameterCombination", message));
        }
        let size = match params.number("MaxResults", sizes, "InvalidParameterValue")? {
            Some(asked) => Some(switches.short_pages.map_or(asked, |short| short.min(asked))),
            None => switches.forced_page_size,
        };
        let (start, follows_empty_page) = match params.get("NextToken").filter(|token| !token.is_empty()) {
            Some(token) => decode(token).ok_or_else(|| {
                Refusal::new("InvalidParameterValue", format!("Invalid value '{token}' for nextToken"))
            })?,
            None => (0, false),
        };
        let size = match size {
            Some(_) if switches.empty_pages && !follows_empty_page => 0,
            Some(size) => size.max(1),
            None => usize::MAX,
        };
        Ok(Self { start, size, endless: switches.short_pages == Some(0) })
    }

    /// This page of `items`, which come by rising position, and the token for the next.
    pub fn cut<T>(&self, items: impl Iterator<Item = (u64, T)>) -> (Vec<T>, Option<String>) {
        if self.endless {
            return (Vec::new(), Some(encode(self.start + 1, true)));
        }
        let mut items = items.skip_while(|(position, _)| *position < self.start);
        let page = items.by_ref().take(self.size).map(|(_, item)| item).collect();
        let token = items.next().map(|(position, _)| encode(position, self.size == 0));
        (page, token)
    }
}

fn encode(position: u64, follows_empty_page: bool) -> String {
    STANDARD.encode(format!("page:{position}:{follows_empty_page}"))
}

fn decode(token: &str) -> Option<(u64, bool)> {
    let text = String::from_utf8(STANDARD.decode(token).ok()?).ok()?;
    let (position, follows_empty_page) = text.strip_prefix("page:")?.split_once(':')?;
    Some((position.parse().ok()?, follows_empty_page.parse().ok()?))
}
