//! The key under which a request is counted. Every cached read needs one, so making it allocates nothing.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::{Asked, SEPARATOR};
use crate::status::callers_text::{MAX_BYTES, SEARCHED_BYTES, cut, products_in};

/// Past it, all are parsed again.
const MAX_USER_AGENTS: usize = 64;

/// Those of one client.
#[derive(Default)]
pub struct Keys {
    latest: String,
    /// Of each user agent. Finding them would take a twentieth of a cached read.
    products: HashMap<Box<[u8]>, String, RandomState>,
}

impl Keys {
    pub fn of(&mut self, asked: &Asked) -> &str {
        let key = &mut self.latest;
        key.clear();
        key.push(if asked.instances.is_some_and(|read| read.by_id) { 'i' } else { '-' });
        for part in [asked.cloud.unwrap_or_default(), asked.action, asked.filter_names] {
            key.push_str(cut(part, MAX_BYTES));
            key.push(SEPARATOR);
        }
        let user_agent = &asked.user_agent[..asked.user_agent.len().min(SEARCHED_BYTES)];
        if let Some(products) = self.products.get(user_agent) {
            key.push_str(products);
            return key;
        }
        if self.products.len() == MAX_USER_AGENTS {
            self.products.clear();
        }
        key.push_str(self.products.entry(user_agent.into()).or_insert(products_in(user_agent)));
        key
    }
}
