//! Which images win. The result depends on the set of images and the time, never on their order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::requirement::requirements;
use super::{Image, ImageId, Requirement, Variant, Win, WinReason};

/// An image that a term selected.
#[derive(Clone, Copy, Debug)]
pub struct SelectedImage<'a> {
    pub image: &'a Image,
    pub variant: Variant,
    pub pinned: bool,
}

/// An image with one set of requirements. An image that serves two variants is two candidates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub image: Image,
    pub requirements: Vec<Requirement>,
    pub deprecated: bool,
    pub pinned: bool,
    /// `None` for a loser, and for a winner that an earlier release stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub win: Option<Win>,
}

/// The first rule on which a candidate lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = ImageLossReason)]
pub enum Loss {
    UnsupportedArchitecture,
    Deprecated,
    Older,
    LesserName,
    GreaterId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loser {
    pub candidate: Candidate,
    pub reason: Loss,
    pub lost_to: Option<ImageId>,
}

/// Both lists are ordered newest first, then by id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    pub winners: Vec<Candidate>,
    pub losers: Vec<Loser>,
}

/// The best image for each set of requirements wins, and so does every pinned one.
pub fn choose<'a>(selected: impl IntoIterator<Item = SelectedImage<'a>>, now: DateTime<Utc>) -> Choice {
    let mut by_requirements: BTreeMap<Vec<Requirement>, BTreeMap<&ImageId, Candidate>> = BTreeMap::new();
    for SelectedImage { image, variant, pinned } in selected {
        let requirements = requirements(&image.architecture, variant).unwrap_or_default();
        let deprecated = image.deprecated_at.is_some_and(|at| at <= now);
        let candidate = by_requirements
            .entry(requirements.clone())
            .or_default()
            .entry(&image.id)
            .or_insert_with(|| Candidate { image: image.clone(), requirements, deprecated, pinned, win: None });
        candidate.pinned |= pinned;
        // Two listings of different ages may disagree about one image.
        candidate.deprecated |= deprecated;
        candidate.image.deprecated_at = candidate.image.deprecated_at.into_iter().chain(image.deprecated_at).min();
    }
    let mut choice = Choice::default();
    for rivals in by_requirements.into_values() {
        let Some(best) = rivals.values().max_by(|a, b| a.rank().cmp(&b.rank())).cloned() else { continue };
        let best_win = best.win_over(rivals.values().filter(|rival| rival.image.id != best.image.id));
        for candidate in rivals.into_values() {
            if candidate.requirements.is_empty() {
                choice.losers.push(Loser { candidate, reason: Loss::UnsupportedArchitecture, lost_to: None });
            } else if candidate.pinned {
                let win = Win { reason: WinReason::Pinned, over: None };
                choice.winners.push(Candidate { win: Some(win), ..candidate });
            } else if candidate.image.id == best.image.id {
                choice.winners.push(Candidate { win: Some(best_win.clone()), ..candidate });
            } else {
                let reason = candidate.loss_against(&best);
                choice.losers.push(Loser { candidate, reason, lost_to: Some(best.image.id.clone()) });
            }
        }
    }
    choice.winners.sort_by(|a, b| a.display_order().cmp(&b.display_order()));
    choice.losers.sort_by(|a, b| a.candidate.display_order().cmp(&b.candidate.display_order()));
    choice
}

impl Candidate {
    /// In whole seconds. An image without a date is older than any other.
    fn created(&self) -> Option<i64> {
        self.image.created_at.map(|at| at.timestamp())
    }

    /// The greatest wins.
    fn rank(&self) -> impl Ord {
        (!self.deprecated, self.created(), &self.image.name, Reverse(&self.image.id))
    }

    fn display_order(&self) -> impl Ord {
        (Reverse(self.created()), &self.image.id, &self.requirements)
    }

    /// A newer rival is named before a closer one, since that is the image that people expect to win.
    fn win_over<'a>(&self, rivals: impl Iterator<Item = &'a Self> + Clone) -> Win {
        let over = |reason, rival: &Self| Win { reason, over: Some(rival.image.id.clone()) };
        let newest = rivals.clone().max_by_key(|rival| rival.created());
        if let Some(newer) = newest.filter(|newest| newest.created() > self.created()) {
            return over(WinReason::NotDeprecated, newer);
        }
        let Some(next_best) = rivals.max_by(|a, b| a.rank().cmp(&b.rank())) else {
            return Win { reason: WinReason::OnlyMatch, over: None };
        };
        match next_best.loss_against(self) {
            Loss::LesserName => over(WinReason::GreaterName, next_best),
            Loss::GreaterId => over(WinReason::LesserId, next_best),
            Loss::Older | Loss::Deprecated | Loss::UnsupportedArchitecture => over(WinReason::Newest, next_best),
        }
    }

    fn loss_against(&self, best: &Self) -> Loss {
        if self.deprecated != best.deprecated {
            Loss::Deprecated
        } else if self.created() != best.created() {
            Loss::Older
        } else if self.image.name != best.image.name {
            Loss::LesserName
        } else {
            Loss::GreaterId
        }
    }
}

impl Loser {
    pub fn explanation(&self) -> String {
        let winner = self.lost_to.as_ref().map_or("", ImageId::as_str);
        match self.reason {
            Loss::UnsupportedArchitecture => "its architecture is neither x86_64 nor arm64".into(),
            Loss::Deprecated => format!("it is deprecated and {winner} is not"),
            Loss::Older => format!("{winner} is newer"),
            Loss::LesserName => format!("{winner} was made in the same second and its name sorts later"),
            Loss::GreaterId => format!("{winner} has the same name and age, and its id sorts first"),
        }
    }
}
