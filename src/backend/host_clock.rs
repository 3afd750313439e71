//! The CPU time that this process spends outside kernels, which no faster device would shorten.
//!
//! It stands still while any kernel runs. Reading the process's CPU time is a system call, and many
//! kernels take a microsecond. So it is read about once a millisecond, and shared out by the wall time that
//! was spent in and out of kernels meanwhile.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

const SAMPLE_EVERY: Duration = Duration::from_millis(1);

static RUNNING_KERNELS: AtomicUsize = AtomicUsize::new(0);
static HOST_NANOSECONDS: AtomicU64 = AtomicU64::new(0);
static SAMPLE: Mutex<Option<Sample>> = Mutex::new(None);

/// The last reading of the CPU time, and what has happened since.
struct Sample {
    cpu_time: Duration,
    taken: Instant,
    accounted_until: Instant,
    on_host: Duration,
}

/// Accounts for the time since the last call, which was spent wholly on the host or wholly in kernels.
fn account(was_on_host: bool, must_sample: bool) {
    // A kernel must not wait for the lock. If it is held, this interval is counted with the next.
    let Ok(mut sample) = SAMPLE.try_lock() else {
        return;
    };
    let now = Instant::now();
    if let Some(sample) = sample.as_mut() {
        if was_on_host {
            sample.on_host += now - sample.accounted_until;
        }
        sample.accounted_until = now;
        if !must_sample && now - sample.taken < SAMPLE_EVERY {
            return;
        }
    }
    let cpu_time = ProcessTime::try_now().map_or(Duration::ZERO, |time| time.as_duration());
    let fresh = Sample {
        cpu_time,
        taken: now,
        accounted_until: now,
        on_host: Duration::ZERO,
    };
    if let Some(old) = sample.replace(fresh) {
        let share = old.on_host.as_secs_f64() / (now - old.taken).as_secs_f64();
        let spent = cpu_time.saturating_sub(old.cpu_time).as_nanos() as f64;
        HOST_NANOSECONDS.fetch_add((share * spent) as u64, Relaxed);
    }
}

/// Reads the clock. Its origin is arbitrary, so only differences are meaningful.
pub(crate) fn seconds() -> f64 {
    account(RUNNING_KERNELS.load(Relaxed) == 0, true);
    HOST_NANOSECONDS.load(Relaxed) as f64 / 1e9
}

/// Stops the clock for as long as it lives.
pub(crate) struct Pause(());

pub(crate) fn pause() -> Pause {
    if RUNNING_KERNELS.fetch_add(1, Relaxed) == 0 {
        account(true, false);
    }
    Pause(())
}

impl Drop for Pause {
    fn drop(&mut self) {
        if RUNNING_KERNELS.fetch_sub(1, Relaxed) == 1 {
            account(false, false);
        }
    }
}
