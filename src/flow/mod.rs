//! Mechanisms that control the flow of calls. They know nothing of clouds or HTTP.

pub mod batch;
pub mod budget;
pub mod cache;
pub mod client_limit;
pub mod fair_queue;
mod reader;

pub use self::reader::Reader;
