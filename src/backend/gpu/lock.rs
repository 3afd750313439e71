//! Locking that ignores poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing behind the GPU backend's locks is left half changed by a panic.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
