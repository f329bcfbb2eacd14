//! Why an image won.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ImageId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Win {
    pub reason: WinReason,
    /// The rival that `reason` is about.
    pub over: Option<ImageId>,
}

/// The rule that decided. `not-deprecated`: a newer image matches too, but is deprecated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = ImageWinReason)]
pub enum WinReason {
    Pinned,
    OnlyMatch,
    NotDeprecated,
    Newest,
    GreaterName,
    LesserId,
}

impl Win {
    pub fn explanation(&self) -> String {
        let rival = self.over.as_ref().map_or("", ImageId::as_str);
        match self.reason {
            WinReason::Pinned => "a term names it by id, so it is kept whatever else matches".into(),
            WinReason::OnlyMatch => "the terms select no other image with these requirements".into(),
            WinReason::NotDeprecated => {
                format!("it is the newest that is not deprecated; {rival} is newer, but deprecated")
            }
            WinReason::Newest => format!("it is the newest with these requirements; the next best is {rival}"),
            WinReason::GreaterName => format!("{rival} was made in the same second, and its name sorts earlier"),
            WinReason::LesserId => format!("{rival} has the same name and age, and its id sorts later"),
        }
    }
}
