//! Repeats a background loop's work on the database until it succeeds, and remembers why it is failing.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::store::StoreError;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Each loop has its own, so that one's success hides no other's failure.
pub struct Retry {
    cloud: String,
    clock: Clock,
    error: Mutex<Option<String>>,
}

impl Retry {
    pub fn new(cloud: &str, clock: &Clock) -> Self {
        Self { cloud: cloud.to_owned(), clock: clock.clone(), error: Mutex::default() }
    }

    pub fn error(&self) -> Option<String> {
        self.error.lock().clone()
    }

    /// Only a first failure is logged, so that an outage is one line.
    pub async fn run<T, Attempt>(&self, attempt: impl Fn() -> Attempt) -> T
    where
        Attempt: Future<Output = Result<T, StoreError>>,
    {
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = attempt().await.map_err(|error| error.to_string());
            let earlier = std::mem::replace(&mut *self.error.lock(), outcome.as_ref().err().cloned());
            match outcome {
                Ok(done) => return done,
                Err(error) if earlier.is_none() => {
                    tracing::warn!(cloud = self.cloud, ?error, "instances or their history could not be saved yet");
                }
                Err(_) => {}
            }
            self.clock.sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
