//! Brings forward the reconciles that an event may concern.

use super::NodeClasses;
use super::selector::{Resolved, Selector};
use crate::model::image::ImageId;

impl NodeClasses {
    pub fn may_select(&self, image: &ImageId) -> bool {
        self.registry.lock().watches().any(|selector, resolved| may_select(selector, resolved, image))
    }

    pub fn reconcile_images_soon(&self, images: &[ImageId]) {
        self.reconcile_soon(|selector, resolved| images.iter().any(|image| may_select(selector, resolved, image)));
    }

    pub fn reconcile_reservations_soon(&self) {
        self.reconcile_soon(|selector, _| matches!(selector, Selector::Reservations(_)));
    }

    fn reconcile_soon(&self, is_concerned: impl Fn(&Selector, Option<&Resolved>) -> bool) {
        self.registry.lock().watches_mut().make_due_if(is_concerned);
        self.rescheduled.notify_one();
    }
}

/// Any image may be new to a search.
fn may_select(selector: &Selector, resolved: Option<&Resolved>, image: &ImageId) -> bool {
    let Selector::Images(selector) = selector else { return false };
    let has_won = match resolved {
        Some(Resolved::Images { winners, .. }) => winners.iter().any(|winner| winner.image.id == *image),
        _ => false,
    };
    has_won || !selector.searches.is_empty() || selector.pins.contains(image)
}
