//! Starts a worker under a keeper on Linux.

use std::io;

use rustix::process::{self, Pid, Signal};

use crate::{
    Keeping,
    unix::keeper::{follow_host, limit_untrusted_code, supervise},
};

/// Forks. The parent becomes the keeper, and only the child returns. Call this before any thread
/// has started.
pub fn start_keeper(keeping: Keeping) -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    // SAFETY: the process has one thread, so the child may do anything.
    let forked = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        pid => Pid::from_raw(pid),
    };
    if let Some(worker) = forked {
        crate::name_this_thread(c"zmcp-keeper");
        follow_host(worker, keeping.grace);
        match supervise(worker, keeping.limits)? {}
    }
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    keeping
        .limits
        .inspect(|limits| limit_untrusted_code(limits));
    Ok(process::setpgid(None, None)?)
}

/// Returns `None`, since a forked worker has its instructions already.
pub fn start_from_keeper() -> io::Result<Option<String>> {
    Ok(None)
}
