//! An instance's XML as EC2 sent it: taken apart, compressed, and read for its details.

mod document;
mod packed;
mod tree;

pub use self::document::Document;
pub use self::packed::{Dictionary, PackedXml, Packer};
pub use self::tree::{Element, Tree};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct XmlError(String);

impl XmlError {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}
