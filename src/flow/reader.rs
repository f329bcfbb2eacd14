//! Who a read is for, as far as caches and budgets care.

use super::budget::Priority;
use super::fair_queue::Lane;
use super::freshness::Freshness;

/// How fresh an answer must be, and how urgent a call for it is.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub freshness: Freshness,
    pub priority: Priority,
}

impl Reader {
    /// How a write reads whatever it needs besides its own fresh read.
    pub const WRITER: Self = Self { freshness: Freshness::ANY, priority: Priority::Write };

    /// A client that waits for the answer.
    pub fn client(lane: Lane, freshness: Freshness) -> Self {
        Self { freshness, priority: Priority::Read(lane) }
    }

    /// The gateway itself, with nobody waiting.
    pub fn background(freshness: Freshness) -> Self {
        Self { freshness, priority: Priority::Background }
    }

    pub fn with_freshness(self, freshness: Freshness) -> Self {
        Self { freshness, ..self }
    }

    pub fn lane(self) -> Lane {
        match self.priority {
            Priority::Read(lane) => lane,
            Priority::Write | Priority::Background => Lane::SHARED,
        }
    }
}
