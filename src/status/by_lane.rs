//! One value for each client. Each has a lock of its own, so that no client waits for another.

use parking_lot::{Mutex, MutexGuard};

use crate::flow::fair_queue::Lane;

#[derive(Default)]
pub struct ByLane<T>(boxcar::Vec<Mutex<T>>);

impl<T: Default> ByLane<T> {
    pub fn lock(&self, lane: Lane) -> MutexGuard<'_, T> {
        loop {
            match self.0.get(lane.index()) {
                Some(value) => return value.lock(),
                // A race only adds a value that no lane has yet.
                None => self.0.push(Mutex::default()),
            };
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Lane, &Mutex<T>)> {
        self.0.iter().map(|(index, value)| (Lane(index as u32), value))
    }
}
