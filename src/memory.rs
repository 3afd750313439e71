//! The host memory that this process may use.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Error, Result};

/// Jobs below this many bytes are not worth asking the system about.
const ALWAYS_FITS: f64 = 16e6;
/// The address space that a thread takes when it first works: the allocator's arena and a stack, or a
/// buffer for matrix products.
#[cfg(unix)]
const THREAD_SPACE: u64 = 72 << 20;
/// Address space is reserved for at most this many pool threads that have not yet worked.
#[cfg(unix)]
const MOST_LATE_THREADS: usize = 8;

/// Refuses `needed` bytes that do not fit beside what the process holds, such as the job's input.
pub(crate) fn admit_bytes(what: impl FnOnce() -> String, needed: f64) -> Result<()> {
    if needed < ALWAYS_FITS {
        return Ok(());
    }
    let mut limits = limits().unwrap_or_default().into_iter();
    let refusal = limits.find_map(|[held, limit]| {
        let (needed, available) = (needed + held as f64, limit as f64);
        (limit > 0 && needed > available).then_some((needed, available))
    });
    refusal.map_or(Ok(()), |(needed, available)| {
        Err(Error::TooLarge {
            what: what(),
            needed,
            available,
        })
    })
}

/// Returns `[bytes in use, limit]` for the machine or the cgroup, then for each limit of `ulimit`.
fn limits() -> Option<Vec<[u64; 2]>> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let wanted = ProcessRefreshKind::nothing().with_memory().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    let process = system.process(pid)?;
    let groups = process.cgroup_limits().or_else(|| system.cgroup_limits());
    let resident = groups.map_or(system.total_memory(), |limits| limits.total_memory);
    let limits = [[process.memory(), resident]].into_iter();
    #[cfg(unix)]
    let limits = {
        use rustix::process::{Resource, getrlimit};
        let late = 1 + rayon::current_num_threads().min(MOST_LATE_THREADS) as u64;
        let held = [
            (Resource::As, process.virtual_memory() + late * THREAD_SPACE),
            (Resource::Data, process.memory()),
        ];
        limits.chain(
            held.into_iter()
                .filter_map(|(resource, held)| Some([held, getrlimit(resource).current?])),
        )
    };
    Some(limits.collect())
}
