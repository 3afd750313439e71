//! A cache of values that stay on a backend from one fit to the next.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::Result;

/// One value of each type. A type that names its backend is therefore kept once for each.
#[derive(Default)]
pub(super) struct Resident(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Resident {
    pub fn get<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let held = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = held()
            .iter()
            .find_map(|value| value.clone().downcast().ok());
        // `make` may use rayon, whose waiting threads run other jobs that may come here. Holding the lock
        // would deadlock.
        known.map_or_else(
            || {
                make()
                    .map(Arc::new)
                    .inspect(|made| held().push(made.clone()))
            },
            Ok,
        )
    }
}
