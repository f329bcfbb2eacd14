//! What is reconciled is a selector, not a class, so classes with the same terms share every call.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::clock::Moment;
use crate::error::Error;
use crate::model::image::{Candidate, ClassSpec, ClassStatus, Finding, ImageSelector, PassedOver};
use crate::model::reservation::{ReservationId, ReservationSelector};
use crate::model::selection::SelectorError;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    Images(ImageSelector),
    Reservations(ReservationSelector),
}

impl Selector {
    pub fn all_of(spec: &ClassSpec) -> Result<Vec<Arc<Self>>, SelectorError> {
        let (images, reservations) = spec.selectors()?;
        let mut all = vec![Arc::new(Self::Images(images))];
        all.extend(reservations.map(Self::Reservations).map(Arc::new));
        Ok(all)
    }

    /// Whether the part of a status that this selector fills has no outcome yet.
    pub fn is_pending(&self, status: &ClassStatus) -> bool {
        match self {
            Self::Images(_) => status.images.is_pending(),
            Self::Reservations(_) => status.reservations.is_pending(),
        }
    }

    /// Empties the part of a status that this selector fills.
    pub fn reset(&self, status: &mut ClassStatus) {
        match self {
            Self::Images(_) => {
                status.images = Finding::default();
                status.passed_over = Arc::default();
                status.images_read_at = None;
            }
            Self::Reservations(_) => status.reservations = Finding::default(),
        }
    }
}

/// What a selector selects.
#[derive(Clone, Debug)]
pub enum Resolved {
    Images { winners: Vec<Candidate>, passed_over: Arc<PassedOver>, read_at: DateTime<Utc> },
    Reservations(Vec<ReservationId>),
}

/// How one reconcile ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub began: Moment,
    /// How old its data was when it began.
    pub age: Duration,
    pub result: Result<Resolved, Error>,
}

impl Outcome {
    pub fn apply(&self, selector: &Selector, status: &mut ClassStatus, now: DateTime<Utc>) {
        match (&self.result, selector) {
            (Ok(Resolved::Images { winners, passed_over, read_at }), _) => {
                status.images = Finding::of(winners.clone());
                status.passed_over = passed_over.clone();
                status.images_read_at = Some(*read_at);
            }
            (Ok(Resolved::Reservations(ids)), _) => status.reservations = Finding::of(ids.clone()),
            (Err(error), Selector::Images(_)) => status.images.fail(&error.detail, now),
            (Err(error), Selector::Reservations(_)) => status.reservations.fail(&error.detail, now),
        }
    }
}
