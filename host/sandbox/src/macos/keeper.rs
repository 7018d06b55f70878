//! Starts a worker under a keeper on macOS.
//!
//! A process that has forked may not use the system's frameworks until it calls `exec`. So the keeper
//! starts this program again, and hands it the instructions that it has already read.

use std::{
    env,
    fmt::Display,
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::Pid,
};
use zmcp_common::os;

use crate::{
    Keeping,
    seatbelt::{Essentials, Profile},
    unix::keeper::{follow_host, limit_untrusted_code, supervise},
};

/// Not looked up in `PATH`, where another program could have its name.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// Holds the descriptor on which a worker gets its instructions from its keeper.
const CHANNEL: &str = "ZMCP_KEEPER_CHANNEL";

/// Makes this process the keeper, and so returns only an error.
pub fn start_keeper(keeping: Keeping) -> io::Result<()> {
    let (mut channel, workers_end) = UnixStream::pair()?;
    fcntl_setfd(&workers_end, FdFlags::empty())?;
    let mut command = command(&keeping)?;
    command.env(CHANNEL, workers_end.as_raw_fd().to_string());
    keeping
        .limits
        .inspect(|limits| limit_untrusted_code(limits));
    let failure = |reason: &dyn Display| match keeping.confinement {
        Some(_) => cannot_start(reason),
        None => io::Error::other(format!("its worker cannot start: {reason}")),
    };
    let mut worker = (command.process_group(0).spawn()).map_err(|error| failure(&error))?;
    drop(workers_end);
    follow_host(Pid::from_child(&worker), keeping.grace);
    let handed_over = (channel.write_all(keeping.start.as_bytes()))
        .and_then(|()| channel.shutdown(Shutdown::Write))
        .and_then(|()| channel.read_exact(&mut [0]));
    if handed_over.is_err() {
        let ending = crate::describe_exit(worker.wait()?);
        return Err(failure(&format!("the process {ending} as it started")));
    }
    match supervise(Pid::from_child(&worker), keeping.limits)? {}
}

/// In a worker that a keeper has started, returns its instructions. Call this before any thread has
/// started.
pub fn start_from_keeper() -> io::Result<Option<String>> {
    let Ok(descriptor) = env::var(CHANNEL) else {
        return Ok(None);
    };
    // SAFETY: there is no other thread, and the keeper has passed this descriptor for this purpose.
    let mut channel = unsafe {
        env::remove_var(CHANNEL);
        UnixStream::from_raw_fd(descriptor.parse().map_err(io::Error::other)?)
    };
    let start = io::read_to_string(&channel)?;
    channel.write_all(b"\n").map(|()| Some(start))
}

fn command(keeping: &Keeping) -> io::Result<Command> {
    let program = os::real_path(&env::current_exe()?);
    let mut command = Command::new(&program);
    if let Some(confinement) = keeping.confinement {
        let essentials = Essentials {
            program: &program,
            library: keeping.library,
            working_folder: &env::current_dir()?,
        };
        command = Command::new(SANDBOX_EXEC);
        (command.args(Profile::new(confinement, &essentials).into_arguments()))
            .arg("--")
            .arg(&program);
    }
    command.args(env::args_os().skip(1));
    Ok(command)
}

pub fn cannot_start(reason: impl Display) -> io::Error {
    io::Error::other(format!(
        "the macOS sandbox cannot start ({reason}), as when zmcp itself runs in a sandbox. To run it with all your own rights, set `sandbox = false` in its table in zmcp.toml"
    ))
}
