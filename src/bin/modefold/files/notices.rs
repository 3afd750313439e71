//! Warnings that arise as files are read and written, which join the run's report.

use std::sync::{Mutex, MutexGuard, PoisonError};

static NOTICES: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn notices() -> MutexGuard<'static, Vec<String>> {
    NOTICES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn add(warning: String) {
    let mut notices = notices();
    if !notices.contains(&warning) {
        notices.push(warning);
    }
}

pub fn take() -> Vec<String> {
    std::mem::take(&mut notices())
}
