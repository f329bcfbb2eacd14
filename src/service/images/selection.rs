//! Matches what the cloud answered to the terms that asked for it.

use crate::cloud::aws::images::Parameter;
use crate::model::image::TermProblemReason::{ParameterImageNotFound, ParameterNotAnImageId, ParameterNotFound};
use crate::model::image::{Image, ImageId, ImageQuery, ImageSelector, SelectedImage, TermProblem, Variant};

/// The images that terms lead to, and why some terms lead to none.
#[derive(Default)]
pub struct Selection<'a> {
    pub images: Vec<SelectedImage<'a>>,
    /// The messages of the ids and parameters that led to no image at all.
    pub skipped: Vec<String>,
    pub term_problems: Vec<TermProblem>,
}

impl<'a> Selection<'a> {
    /// Of the pins and the parameters. `values` are in the order of the selector's parameters.
    pub fn by_id(selector: &ImageSelector, values: &[&Parameter], images: &'a [Image]) -> Self {
        let find = |id: &ImageId| images.iter().find(|image| image.id == *id);
        let mut selection = Self::default();
        for id in &selector.pins {
            match find(id) {
                Some(image) => selection.add(image, &[Variant::Unspecified], true),
                None => selection.skip(TermProblem::image_not_found(id)),
            }
        }
        for ((name, variants), value) in selector.parameters.iter().zip(values) {
            let image = match value {
                Parameter::Image(id) => {
                    find(id).ok_or((ParameterImageNotFound, "names no image that is available to this account"))
                }
                Parameter::NotAnImageId => Err((ParameterNotAnImageId, "does not hold an image id")),
                Parameter::Missing => Err((ParameterNotFound, "does not exist")),
            };
            match image {
                Ok(image) => selection.add(image, variants, false),
                Err((reason, what_is_wrong)) => selection.skip(TermProblem::of_parameter(name, reason, what_is_wrong)),
            }
        }
        if let Some(alias) = &selector.alias
            && values.iter().all(|value| **value == Parameter::Missing)
        {
            selection.term_problems = vec![TermProblem::alias_not_published(alias)];
        }
        selection
    }

    pub fn add_search(&mut self, query: &ImageQuery, found: &'a [Image]) {
        let selected = |image| SelectedImage { image, variant: Variant::Unspecified, pinned: false };
        self.images.extend(found.iter().map(selected));
        if let ImageQuery::Matching { name, owners, tags } = query {
            self.term_problems.extend(TermProblem::of_search(name.as_deref(), owners, tags, found));
        }
    }

    fn add<'v>(&mut self, image: &'a Image, variants: impl IntoIterator<Item = &'v Variant>, pinned: bool) {
        self.images.extend(variants.into_iter().map(|&variant| SelectedImage { image, variant, pinned }));
        let problem = TermProblem::of_architecture(image);
        self.term_problems.extend(problem.filter(|problem| !self.term_problems.contains(problem)));
    }

    fn skip(&mut self, problem: TermProblem) {
        self.skipped.push(problem.message.clone());
        self.term_problems.push(problem);
    }
}
