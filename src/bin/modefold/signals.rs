//! Ctrl-C and SIGTERM, after which no draft is left.

use std::sync::atomic::{AtomicBool, Ordering};

use modefold::internal::Draft;

static IS_PATIENT: AtomicBool = AtomicBool::new(false);
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn listen() -> anyhow::Result<()> {
    ctrlc::set_handler(|| {
        if WAS_INTERRUPTED.swap(true, Ordering::Relaxed) || !IS_PATIENT.load(Ordering::Relaxed) {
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

/// From here on a first Ctrl-C is only noted, so that a solve can end with its estimate so far.
pub fn be_patient() {
    IS_PATIENT.store(true, Ordering::Relaxed);
}

pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Ordering::Relaxed)
}
