//! What the handlers of every door can reach.

use std::sync::Arc;

use super::cursors::Cursors;
use super::snapshot::Snapshot;
use super::wait::Waiters;
use crate::auth::Auth;
use crate::service::Fleet;
use crate::service::search::SearchResult;
use crate::status::Status;

pub type AppState = Arc<App>;

pub struct App {
    pub fleet: Arc<Fleet>,
    pub auth: Arc<Auth>,
    pub status: Arc<Status>,
    /// Whether the listener speaks TLS.
    pub tls: bool,
    pub waiters: Waiters,
    /// Of the lists that are served as JSON.
    pub(super) cursors: Cursors<Snapshot>,
    /// Of the dashboard's searches.
    pub(super) searches: Cursors<Snapshot<SearchResult>>,
}

impl App {
    pub fn new(fleet: Arc<Fleet>, auth: Arc<Auth>, tls: bool) -> AppState {
        let status = Status::start(&fleet, &auth);
        Arc::new(Self {
            fleet,
            auth,
            status,
            tls,
            waiters: Waiters::default(),
            cursors: Cursors::default(),
            searches: Cursors::default(),
        })
    }
}
