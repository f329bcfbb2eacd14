//! An inventory that cannot be saved. Answers stay as they are, but the history falls behind.

use super::{Concern, Severity};
use crate::status::CloudStatus;

pub fn concern(cloud: &CloudStatus) -> Option<Concern> {
    cloud.summary.inventory.as_ref()?.save_error.as_ref()?;
    let text = format!("the instances of {} and their history cannot be saved", cloud.name());
    Some(Concern { status: Severity::Degraded, clouds: vec![cloud.name().to_owned()], text })
}
