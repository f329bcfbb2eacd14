//! What a form leaves for the page that follows it.
//!
//! That page's address holds only a random id. A result is shown to the client that sent the form, on the page that it
//! was made for, so no link can make a page say anything else.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::view::{Address, Notice, RESULT};
use crate::model::operation::{KEY_LIFETIME, Operation};

/// Past it, that client's least recently shown result goes; no client can push out another's.
const MAX_PER_CLIENT: usize = 32;

#[derive(Clone, Default)]
pub struct FormResult {
    /// The name of the form that the notice and the fields belong to. Empty for none.
    pub form: String,
    /// Encoded, since parsed fields can take many times the room.
    pub fields: Bytes,
    pub notice: Option<Notice>,
    pub subject: Option<Subject>,
}

#[derive(Clone)]
pub enum Subject {
    /// The id of the write that the notice reports. Its outcome may change later.
    Write(String),
    /// A dry run, and the page that cancelling leads to.
    Preview { planned: Arc<Operation>, back: Address },
    /// A preview that has been confirmed, and the page that says what came of it.
    Confirmed(Address),
}

impl From<Notice> for FormResult {
    /// For the top of the page. The form is blank again.
    fn from(notice: Notice) -> Self {
        Self { notice: Some(notice), ..Self::default() }
    }
}

struct Entry {
    /// With the result's id.
    address: String,
    made_at: DateTime<Utc>,
    result: FormResult,
}

/// In memory only. A standby passes whole requests on, so a form and its page reach the same replica.
#[derive(Default)]
pub struct FormResults {
    /// The least recently shown first.
    by_client: Mutex<HashMap<String, VecDeque<Entry>>>,
}

impl FormResults {
    /// Returns the address at which `page` shows it.
    pub fn keep(&self, client: &str, page: &Address, result: FormResult, now: DateTime<Utc>) -> Address {
        let address = page.clone().with(RESULT, format!("{:032x}", fastrand::u128(..)));
        let mut by_client = self.by_client.lock();
        by_client.retain(|_, entries| {
            entries.retain(|entry| entry.is_current(now));
            !entries.is_empty()
        });
        let own = by_client.entry(client.to_owned()).or_default();
        if own.len() == MAX_PER_CLIENT {
            own.pop_front();
        }
        own.push_back(Entry { address: address.to_string(), made_at: now, result });
        address
    }

    /// Also returns when it was made.
    pub fn find(&self, client: &str, address: &Address, now: DateTime<Utc>) -> Option<(FormResult, DateTime<Utc>)> {
        self.with_entry(client, address, |entry| entry.is_current(now).then(|| (entry.result.clone(), entry.made_at)))?
    }

    pub fn replace(&self, client: &str, address: &Address, result: FormResult) {
        self.with_entry(client, address, |entry| entry.result = result);
    }

    fn with_entry<T>(&self, client: &str, address: &Address, visit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let address = address.to_string();
        let mut by_client = self.by_client.lock();
        let own = by_client.get_mut(client)?;
        let mut entry = own.remove(own.iter().position(|entry| entry.address == address)?)?;
        let seen = visit(&mut entry);
        own.push_back(entry);
        Some(seen)
    }
}

impl Entry {
    /// A preview must not outlast its key, which keeps its confirmation from being applied twice.
    fn is_current(&self, now: DateTime<Utc>) -> bool {
        now - self.made_at < KEY_LIFETIME
    }
}
