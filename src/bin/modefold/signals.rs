//! Handlers for Ctrl-C, SIGTERM and SIGHUP, which remove unfinished output files before exiting.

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
        use signal_hook::{
            consts::{SIGHUP, SIGTERM},
            iterator::Signals,
            low_level,
        };
        let mut signals = Signals::new(
            [SIGTERM]
                .into_iter()
                .chain(hangup_ends_process().then_some(SIGHUP)),
        )?;
        std::thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                Draft::abandon_all(|| _ = low_level::emulate_default_handler(signal));
            }
        })?;
    }
    Ok(())
}

/// Under `nohup` SIGHUP is ignored, which a handler would undo. Only Linux tells that without `unsafe`.
#[cfg(unix)]
fn hangup_ends_process() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored.is_some_and(|mask| u64::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & 1 == 0))
}

/// Makes the first Ctrl-C only set a flag, so that a solve can return its current estimate.
pub fn defer_first_interrupt() {
    IS_DEFERRED.store(true, Ordering::Relaxed);
}

pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Ordering::Relaxed)
}
