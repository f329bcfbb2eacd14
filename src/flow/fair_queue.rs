//! A queue that takes turns between its senders, so that one sender's flood delays only itself.

use std::collections::VecDeque;

/// Whose turn an item uses: one lane per client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u32);

impl Lane {
    /// For work done on behalf of many clients, or of none.
    pub const SHARED: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Holds only lanes that are not empty. Lanes are as few as the configured clients, so a scan finds
/// one.
#[derive(Debug)]
pub struct FairQueue<T>(VecDeque<(Lane, VecDeque<T>)>);

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> FairQueue<T> {
    pub fn push_back(&mut self, lane: Lane, item: T) {
        self.lane(lane).push_back(item);
    }

    pub fn push_front(&mut self, lane: Lane, item: T) {
        self.lane(lane).push_front(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        let (lane, mut items) = self.0.pop_front()?;
        let item = items.pop_front();
        if !items.is_empty() {
            self.0.push_back((lane, items));
        }
        item
    }

    pub fn next_lane(&self) -> Option<Lane> {
        self.0.front().map(|(lane, _)| *lane)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain_mut(|(_, items)| {
            items.retain(&mut keep);
            !items.is_empty()
        });
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, items)| items.len()).sum()
    }

    pub fn len_of(&self, lane: Lane) -> usize {
        self.0.iter().find(|(owner, _)| *owner == lane).map_or(0, |(_, items)| items.len())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn lane(&mut self, lane: Lane) -> &mut VecDeque<T> {
        let position = self.0.iter().position(|(owner, _)| *owner == lane).unwrap_or_else(|| {
            self.0.push_back((lane, VecDeque::new()));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }
}
