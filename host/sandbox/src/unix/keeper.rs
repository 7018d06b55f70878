//! The keeper: a parent for a worker that may start programs.
//!
//! A program can leave its process group, and a killed host can end nothing. The keeper runs no
//! plugin code, inherits every orphan, and ends them all once the worker or the host has gone.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use rustix::{
    process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus},
    stdio,
};
use zmcp_common::os::wait_for_hang_up;

#[cfg(target_os = "linux")]
use crate::linux::descendants;

/// A file that untrusted code writes.
const MAX_FILE_SIZE: u64 = 256 << 20;

static HAS_EXCEEDED: AtomicBool = AtomicBool::new(false);

/// Forks, and returns only in the child. Call it before any thread has started. For untrusted code,
/// `total_memory` bounds all the processes together.
pub fn start_keeper(total_memory: Option<usize>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    // SAFETY: the process has one thread, so the child may do anything.
    let Some(worker) = Pid::from_raw(match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        pid => pid,
    }) else {
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        process::setpgid(None, None)?;
        if total_memory.is_some() {
            // The keeper and the server must get their turn. Either fails only where it is stricter already.
            let _ = process::nice(10);
            let _ = process::setrlimit(
                Resource::Fsize,
                Rlimit {
                    current: Some(MAX_FILE_SIZE),
                    maximum: Some(MAX_FILE_SIZE),
                },
            );
        }
        return Ok(());
    };
    crate::name_this_thread(c"zmcp-keeper");
    thread::spawn(move || {
        wait_for_hang_up(stdio::stdin()).map(|()| process::kill_process(worker, Signal::KILL))
    });
    #[cfg(target_os = "linux")]
    if let Some(memory) = total_memory {
        thread::spawn(move || {
            descendants::wait_for_excess(memory);
            HAS_EXCEEDED.store(true, SeqCst);
            process::kill_process_group(worker, Signal::KILL)
                .or(process::kill_process(worker, Signal::KILL))
        });
    }
    let status = loop {
        match rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))? {
            Some((pid, status)) if pid == worker => break status,
            _ => {}
        }
    };
    // The group at one stroke, which nothing can outrun by forking.
    let _ = process::kill_process_group(worker, Signal::KILL);
    #[cfg(target_os = "linux")]
    descendants::end_descendants();
    if HAS_EXCEEDED.load(SeqCst) {
        std::process::exit(crate::EXCEEDED_STATUS);
    }
    end_as(status)
}

/// The host learns how the worker ended from how the keeper does.
fn end_as(status: WaitStatus) -> ! {
    if let Some(signal) = status.terminating_signal() {
        // SAFETY: neither call touches memory, and the process is about to end.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.exit_status().unwrap_or(1))
}
