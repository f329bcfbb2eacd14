//! A form that changes something, and the message that it leaves on the page that follows.

use std::sync::Arc;

use askama::Template;
use parking_lot::Mutex;

use super::{Address, FormData, Notice, Tone};

pub struct Form {
    pub action: Address,
    pub message: Option<Message>,
    /// What it was last sent with. Empty unless it led to this page.
    pub typed: FormData,
}

#[derive(Template)]
#[template(path = "parts/message.html")]
pub struct Message {
    pub notice: Notice,
    /// A page can stay open long after its form was sent.
    pub time: Option<String>,
}

impl Message {
    fn role(&self) -> &'static str {
        if self.notice.tone == Tone::Bad { "alert" } else { "status" }
    }
}

/// Holds a page's message until its form takes it. The frame is rendered later, and shows one that is left, so a
/// message is not lost when the page no longer has that form.
#[derive(Clone, Default)]
pub struct MessageSlot(Arc<Mutex<Option<Message>>>);

impl MessageSlot {
    pub fn put(&self, message: Message) {
        *self.0.lock() = Some(message);
    }

    pub fn take(&self) -> Option<Message> {
        self.0.lock().take()
    }

    /// Keeps its time.
    pub fn reword(&self, notice: Notice) {
        if let Some(message) = &mut *self.0.lock() {
            message.notice = notice;
        }
    }
}
