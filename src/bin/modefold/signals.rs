//! Handlers for Ctrl-C and SIGTERM, which remove unfinished output files before exiting.

use std::sync::atomic::{AtomicBool, Ordering};

use modefold::internal::Draft;

static IS_DEFERRED: AtomicBool = AtomicBool::new(false);
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn listen() -> anyhow::Result<()> {
    ctrlc::set_handler(|| {
        if WAS_INTERRUPTED.swap(true, Ordering::Relaxed) || !IS_DEFERRED.load(Ordering::Relaxed) {
            Draft::abandon_all(|| std::process::exit(130));
        }
    })?;
    #[cfg(unix)]
    {
        use signal_hook::{consts::SIGTERM, iterator::Signals, low_level};
        let mut signals = Signals::new([SIGTERM])?;
        std::thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                Draft::abandon_all(|| _ = low_level::emulate_default_handler(signal));
            }
        })?;
    }
    Ok(())
}

/// Makes the first Ctrl-C only set a flag, so that a solve can return its current estimate.
pub fn defer_first_interrupt() {
    IS_DEFERRED.store(true, Ordering::Relaxed);
}

pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Ordering::Relaxed)
}
