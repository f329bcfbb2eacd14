//! The key under which a request is counted. Every cached read needs one, so making it allocates nothing.

use std::cell::RefCell;
use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::{Asked, SEPARATOR};
use crate::status::callers_text::{MAX_BYTES, cut, products_in, searched_part};

/// How many user agents a thread remembers. With one more it forgets them all.
const MAX_USER_AGENTS: usize = 256;

thread_local! {
    /// Not shared, since a buffer that two cores write in turn must travel between them.
    static KEYS: RefCell<Keys> = RefCell::default();
}

#[derive(Default)]
struct Keys {
    latest: String,
    /// Of each user agent. Finding them would take a twentieth of a cached read.
    products: HashMap<Box<[u8]>, String, RandomState>,
}

/// `read` must ask for no other key.
pub fn with_key<T>(asked: &Asked, read: impl FnOnce(&str) -> T) -> T {
    KEYS.with_borrow_mut(|keys| read(keys.of(asked)))
}

impl Keys {
    fn of(&mut self, asked: &Asked) -> &str {
        let key = &mut self.latest;
        key.clear();
        key.push(if asked.instances.is_some_and(|read| read.by_id) { 'i' } else { '-' });
        for part in [asked.cloud.unwrap_or_default(), asked.action, asked.filter_names] {
            key.push_str(cut(part, MAX_BYTES));
            key.push(SEPARATOR);
        }
        let user_agent = searched_part(asked.user_agent);
        if user_agent.is_empty() {
            return key;
        }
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
