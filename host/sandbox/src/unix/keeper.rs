//! The keeper: a supervisor process for a worker that may start programs.
//!
//! A program can leave its process group, and a host that was killed cannot clean up. So the
//! keeper, which runs no plugin code, kills them all once the worker or the host has exited. Only on
//! Linux can it adopt orphans, and so find those that have left the group.

use std::{convert::Infallible, io, thread, time::Duration};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus};
use zmcp_common::os::wait_until_stdin_is_abandoned;

use crate::CallLimits;
#[cfg(target_os = "linux")]
use crate::linux::{descendants, monitor};

/// Applies to this process and to those that it starts.
pub fn limit_untrusted_code(limits: &CallLimits) {
    // Lower the priority, so that the server is not starved. Each of these calls fails only if its
    // setting is already stricter.
    let _ = process::nice(10);
    // Linux's monitor names the limit, so leave it room to notice first.
    let size = Some(limits.disk.saturating_mul(2));
    let _ = process::setrlimit(
        Resource::Fsize,
        Rlimit {
            current: size,
            maximum: size,
        },
    );
}

/// Starts a thread that ends the worker, which leads a process group, once the host has closed its stdin.
pub fn follow_host(worker: Pid, grace: Duration) {
    thread::spawn(move || {
        wait_until_stdin_is_abandoned().map(|()| {
            if !grace.is_zero() {
                thread::sleep(grace);
                let _ = process::kill_process_group(worker, Signal::TERM);
                thread::sleep(grace);
            }
            process::kill_process(worker, Signal::KILL)
        })
    });
}

/// Waits for the worker, ends its programs, and exits as it did.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn supervise(worker: Pid, limits: Option<&CallLimits>) -> io::Result<Infallible> {
    #[cfg(target_os = "linux")]
    let exceeded = limits.map(|limits| monitor::start(worker, limits.clone()));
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
