//! Errors that several parts give. Each names the cause and what to do.

use crate::cloud::{CloudError, Kind};
use crate::error::{Code, Error, Remedy};
use crate::text::quoted;

pub fn not_listed() -> CloudError {
    CloudError::new(Kind::NotFound, "the cloud does not list it")
}

pub fn queue_full() -> CloudError {
    CloudError::new(Kind::Overloaded, "too many lookups of this client are waiting")
}

pub fn unregistered(id: &str) -> Error {
    let advice = "add it to `node_groups` in the settings or tag it for discovery";
    let detail = format!("node group {} is not registered; {advice}", quoted(id));
    Error::new(Code::NotFound, detail).with_remedy(Remedy::RegisterGroup)
}

/// For a caller that may not be the group's owner, so without the cloud's message, which can describe the group.
pub fn tags_unknown(cause: CloudError) -> CloudError {
    let message = "a node group cannot be read, so it is not known whether it has this client's tags";
    CloudError { message: message.to_owned(), ..cause }
}

pub fn not_read_yet() -> CloudError {
    CloudError::new(Kind::Unavailable, "not every node group has been read, so this client's are not all known")
}

pub fn read_failed(id: &str, error: CloudError) -> Error {
    if error.kind != Kind::NotFound {
        return error.into();
    }
    let advice = "check its id, the account and the region";
    let detail = format!("node group {} was not found ({error}); {advice}", quoted(id));
    Error { cloud: Some(Box::new(error)), ..Error::new(Code::NotFound, detail) }
}

pub fn unreadable_registration(id: &str) -> Error {
    let detail = format!(
        "row {} of the table `registrations` cannot be read, so the group's bounds are not known; \
         register the group again, or unregister it",
        quoted(id)
    );
    Error::new(Code::StorageUnavailable, detail)
}
