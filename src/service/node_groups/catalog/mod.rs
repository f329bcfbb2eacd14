//! Which groups there are, and what was last seen of each.
//!
//! The catalog only reads the cloud, and knows nothing of the parts that are built on it. They hear
//! of its changes as [`Listener`]s. None of its locks is held across an await, so a fresh read
//! waits for no write and no refresh.

mod batch;
mod discovery;
mod entry;
mod fetch;
mod history;
mod instance_index;
mod launch_failures;
mod membership;
mod refresh;
mod registry;
mod save_and_restore;
mod serve_fresh_or_stale;

use std::sync::Arc;

use self::discovery::Discovery;
pub use self::entry::{CorrectedGroup, Entry, GroupRead, Snapshot};
use self::fetch::Fetcher;
pub use self::history::SizeSample;
use self::launch_failures::LaunchFailures;
pub use self::membership::{Membership, Registered};
use self::refresh::Refresher;
use self::registry::Registry;
pub use self::registry::{Event, Listener, MAX_GROUPS};
use self::save_and_restore::Saver;
use self::serve_fresh_or_stale::Serving;
pub use self::serve_fresh_or_stale::{AllGroups, STALE_LIMIT};
use super::context::CloudContext;

/// Each part uses only those above it.
pub struct Catalog {
    pub registry: Arc<Registry>,
    pub fetcher: Arc<Fetcher>,
    pub discovery: Arc<Discovery>,
    pub serving: Arc<Serving>,
    pub saver: Arc<Saver>,
    pub refresher: Arc<Refresher>,
    pub launch_failures: Arc<LaunchFailures>,
}

impl Catalog {
    pub fn new(context: &Arc<CloudContext>) -> Arc<Self> {
        let registry = Registry::new(context);
        let fetcher = Fetcher::new(context, &registry);
        let discovery = Discovery::new(context, &registry);
        let serving = Serving::new(context, &registry, &fetcher, &discovery);
        let saver = Saver::new(context, &registry, &discovery);
        let refresher = Refresher::new(context, &registry, &fetcher, &discovery, &saver);
        let launch_failures = LaunchFailures::new(context, &registry);
        Arc::new(Self { registry, fetcher, discovery, serving, saver, refresher, launch_failures })
    }

    pub fn start_background_work(&self) {
        self.refresher.start();
        self.saver.start();
        self.launch_failures.start();
    }
}
