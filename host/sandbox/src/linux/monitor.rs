//! Watches all the processes of one call of untrusted code, and ends them at the call's limits.
//!
//! The kernel's own limits apply to each process or file separately, and limits on a whole tree take
//! privileges. So the keeper measures, and code can exceed a limit for the time between two checks.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{self, Pid, Signal};

use super::{
    descendants::{Process, descendants, end_programs},
    procfs::{field, fields},
};
use crate::{CallLimits, Exceeded, MAX_PROCESSES, unix::folders};

const CHECK_INTERVAL: Duration = Duration::from_millis(25);

/// How long the worker has to report on its programs once they have been killed.
const REPORT_TIME: Duration = Duration::from_secs(1);

/// Starts the threads that watch. The returned cell is set before any process is killed.
pub fn start(worker: Pid, limits: CallLimits) -> Arc<OnceLock<Exceeded>> {
    let exceeded = Arc::new(OnceLock::new());
    let (verdict, started) = (exceeded.clone(), Instant::now());
    thread::spawn(move || {
        // Most calls end before their first check.
        thread::sleep(CHECK_INTERVAL);
        if let Some(folder) = limits.folder.clone() {
            // A large folder takes long to measure, which must not delay the other checks.
            let verdict = verdict.clone();
            thread::spawn(move || verdict.set(wait_until_full(&folder, limits.disk)));
        }
        while verdict.get().is_none() {
            match check_processes(&limits, started) {
                Some(limit) => _ = verdict.set(limit),
                None => thread::sleep(CHECK_INTERVAL),
            }
        }
        let ended = Instant::now();
        while ended.elapsed() < REPORT_TIME {
            end_programs(worker);
            thread::sleep(CHECK_INTERVAL);
        }
        process::kill_process(worker, Signal::KILL)
    });
    exceeded
}

fn check_processes(limits: &CallLimits, started: Instant) -> Option<Exceeded> {
    if limits.time.is_some_and(|time| started.elapsed() > time) {
        return Some(Exceeded::Time);
    }
    let (all, memory) = (descendants()?, limits.memory as u64);
    let total = |measure: fn(&Process) -> u64| all.iter().map(measure).sum::<u64>();
    if all.len() > MAX_PROCESSES {
        Some(Exceeded::Processes)
    // The exact figure is slow to get, and is never the larger one.
    } else if total(|each| each.resident_bytes) > memory && total(share_of_memory) > memory {
        Some(Exceeded::Memory)
    } else if bytes_written(&all) > limits.disk {
        Some(Exceeded::Disk)
    } else {
        None
    }
}

/// Divides each page among the processes that share it.
fn share_of_memory(process: &Process) -> u64 {
    let in_proc = |name| format!("/proc/{}/{name}", process.pid);
    let kibibytes = field(in_proc("smaps_rollup").as_ref(), "Pss:", 10)
        // A process that has just exited has neither figure.
        .or_else(|| field(in_proc("status").as_ref(), "VmRSS:", 10));
    kibibytes.unwrap_or(0) << 10
}

/// Unlike the size of the call's folder, this includes granted folders, and deleted files that are
/// still open. When a parent waits for its child, Linux adds the child's figures to the parent's.
fn bytes_written(descendants: &[Process]) -> u64 {
    let (mut written, mut cancelled) = (0u64, 0);
    for pid in [process::getpid()]
        .into_iter()
        .chain(descendants.iter().map(|each| each.pid))
    {
        let names = ["write_bytes:", "cancelled_write_bytes:"];
        let own = fields(format!("/proc/{pid}/io").as_ref(), names, 10).unwrap_or_default();
        written += own[0];
        cancelled += own[1];
    }
    written.saturating_sub(cancelled)
}

fn wait_until_full(folder: &Path, max_bytes: u64) -> Exceeded {
    loop {
        let started = Instant::now();
        match folders::check_size(folder, max_bytes) {
            Ok(()) => thread::sleep(CHECK_INTERVAL.max(2 * started.elapsed())),
            Err(limit) => return limit,
        }
    }
}
