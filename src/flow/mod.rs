//! Mechanisms that control the flow of calls. They know nothing of clouds or HTTP.

pub mod batch;
pub mod budget;
pub mod cache;
pub mod client_limit;
pub mod fair_queue;
mod freshness;
mod key_weight;
mod reader;
pub mod retry;
pub mod single_flight;
mod term;

pub use self::reader::Reader;
pub use self::term::Term;
