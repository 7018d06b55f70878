//! The keeper: a supervisor process for a worker that may start programs.
//!
//! A program can leave its process group, and a host that was killed cannot clean up. So the
//! keeper, which runs no plugin code, adopts every orphan and kills them all once the worker or the
//! host has exited.

use std::{io, thread, time::Duration};

use rustix::{
    process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus},
    stdio,
};
use zmcp_common::os::wait_for_hang_up;

use crate::CallLimits;
#[cfg(target_os = "linux")]
use crate::linux::{descendants, monitor};

/// Forks. The parent becomes the keeper, and only the child returns. Call this before any thread
/// has started. Untrusted code has `limits`. Once its stdin is closed, the worker has `grace` to exit,
/// and as long again after SIGTERM.
pub fn start_keeper(limits: Option<CallLimits>, grace: Duration) -> io::Result<()> {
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
        if let Some(limits) = &limits {
            // Lower the priority, so that the keeper and the server are not starved. Each of these
            // calls fails only if its setting is already stricter.
            let _ = process::nice(10);
            // The monitor names the limit, so leave it room to notice first.
            let size = Some(limits.disk.saturating_mul(2));
            let _ = process::setrlimit(
                Resource::Fsize,
                Rlimit {
                    current: size,
                    maximum: size,
                },
            );
        }
        return Ok(());
    };
    crate::name_this_thread(c"zmcp-keeper");
    thread::spawn(move || {
        wait_for_hang_up(stdio::stdin()).map(|()| {
            if !grace.is_zero() {
                thread::sleep(grace);
                let _ = process::kill_process_group(worker, Signal::TERM);
                thread::sleep(grace);
            }
            process::kill_process(worker, Signal::KILL)
        })
    });
    #[cfg(target_os = "linux")]
    let exceeded = limits.map(|limits| monitor::start(worker, limits));
    let status = loop {
        match rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))? {
            Some((pid, status)) if pid == worker => break status,
            _ => {}
        }
    };
    // Kill the whole group atomically, so that no process can escape by forking.
    let _ = process::kill_process_group(worker, Signal::KILL);
    #[cfg(target_os = "linux")]
    {
        descendants::end_descendants();
        if let Some(limit) = exceeded.and_then(|exceeded| exceeded.get().copied()) {
            std::process::exit(limit as i32);
        }
    }
    exit_like_worker(status)
}

/// Exits with the worker's status or signal, which is how the host learns why the worker ended.
fn exit_like_worker(status: WaitStatus) -> ! {
    if let Some(signal) = status.terminating_signal() {
        // SAFETY: neither call touches memory, and the process is about to end.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.exit_status().unwrap_or(1))
}
