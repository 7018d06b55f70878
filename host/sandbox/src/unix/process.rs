//! Starts and ends workers, and listens for shutdown signals.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, RawFd},
        unix::process::ExitStatusExt,
    },
    path::{Path, PathBuf},
    process::ExitStatus,
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{self, Pid, Resource, Rlimit, Signal},
};
use tokio::{
    process::Command,
    signal::unix::{self, SignalKind},
};

use crate::{Confinement, Gap};

/// The environment variables that any program needs. None of them holds a secret.
pub const PLAIN_VARIABLES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR", "TZ",
];

pub const TEMPORARY_VARIABLES: &[&str] = &["TMPDIR"];
pub const HOME_VARIABLES: &[&str] = &["HOME"];

/// Returns the minimal environment that a desktop client is sure to pass to a server.
pub fn desktop_environment() -> Vec<(OsString, OsString)> {
    [("PATH".into(), "/usr/bin:/bin".into())]
        .into_iter()
        .chain(env::var_os("HOME").map(|home| ("HOME".into(), home)))
        .collect()
}

/// Returns the name of the user that this process runs as. A desktop client may not set `USER`.
pub fn user_name() -> Option<OsString> {
    uzers::get_current_username()
}

/// A command for a program that a user has named.
pub fn user_command(program: &OsStr, _path: Option<&OsStr>) -> Command {
    Command::new(program)
}

/// A command that runs this program again as the leader of a new process group, with `library`
/// open and no environment. `library` must stay open until the command is spawned.
pub fn worker_command(library: Option<&File>) -> io::Result<Command> {
    // On Linux this is the running program even after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        env::current_exe()?
    };
    let mut command = Command::new(program);
    command.arg0("zmcp").process_group(0).env_clear();
    if let Some(library) = library {
        pass_descriptor(&mut command, library.as_raw_fd());
    }
    Ok(command)
}

/// Has the child inherit a descriptor, which must stay open until the command is spawned.
pub(crate) fn pass_descriptor(command: &mut Command, descriptor: RawFd) {
    // SAFETY: `fcntl` may be called between fork and exec, and the caller keeps the descriptor open.
    unsafe {
        command.pre_exec(move || {
            Ok(fcntl_setfd(
                BorrowedFd::borrow_raw(descriptor),
                FdFlags::empty(),
            )?)
        });
    }
}

/// Gives a child its own process group, so that Ctrl-C does not reach it and the whole group can be
/// killed. On Linux the child also gets SIGTERM when the calling thread exits.
pub(crate) fn detach_from_terminal(command: &mut Command) {
    command.process_group(0);
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            Ok(process::set_parent_process_death_signal(Some(
                Signal::TERM,
            ))?)
        });
    }
}

/// Kills a process group's leader and every process that is still in the group.
pub fn kill_group(leader: u32) {
    signal_group(leader, Signal::KILL);
}

pub fn ask_group_to_stop(leader: u32) {
    signal_group(leader, Signal::TERM);
}

fn signal_group(leader: u32, signal: Signal) {
    if let Some(leader) = i32::try_from(leader).ok().and_then(Pid::from_raw) {
        // This fails only if every process in the group has exited.
        let _ = process::kill_process_group(leader, signal);
    }
}

/// Prepares a new worker. Closes the descriptors inherited from the server's own parent, which no
/// sandbox would revoke, and disables core dumps, which would contain the arguments of calls.
pub fn prepare_worker(library: Option<&Path>, confinement: Option<&Confinement>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(io::Error::other(
            "a thread was started before `serve_as_worker_if_asked`",
        ));
    }
    // The worker was started as `/proc/self/exe`, and would otherwise be listed as `exe`.
    crate::name_this_thread(c"zmcp-worker");
    let open: Vec<PathBuf> = fs::read_dir(super::DESCRIPTORS)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| Some(path.as_path()) != library)
        .collect();
    let broker_channel = confinement.and_then(|confinement| confinement.broker_channel);
    for descriptor in open
        .iter()
        .filter_map(|path| path.file_name()?.to_str()?.parse::<i32>().ok())
        .filter(|&fd| fd > 2 && Some(fd) != broker_channel)
    {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    Ok(process::setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    )?)
}

/// Limits the private memory that this process may allocate. The limit can later be raised again up
/// to `ceiling`.
pub fn limit_memory(bytes: u64, ceiling: u64) -> Result<(), Gap> {
    // Other systems accept the limit but do not apply it to `mmap`.
    if !cfg!(target_os = "linux") {
        return Err(Gap::Memory);
    }
    // Unlike `RLIMIT_AS`, `RLIMIT_DATA` does not count address space that is only reserved.
    let ceiling = process::getrlimit(Resource::Data)
        .maximum
        .map_or(ceiling, |inherited| inherited.min(ceiling));
    process::setrlimit(
        Resource::Data,
        Rlimit {
            current: Some(bytes.min(ceiling)),
            maximum: Some(ceiling),
        },
    )
    .map_err(|_| Gap::Memory)
}

/// Turns this worker into another program. Returns only if that cannot be started.
pub fn become_program(mut command: std::process::Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

/// Ends this worker at once, running none of the plugin's destructors, which might hang.
pub fn end_this_worker() -> ! {
    // SAFETY: it touches no memory.
    unsafe { libc::_exit(1) }
}

/// Describes how a process ended, as a phrase such as "exited with status 1".
pub fn describe_exit(status: ExitStatus) -> String {
    match (status.signal(), status.code()) {
        (Some(libc::SIGSEGV), _) => "crashed with a segmentation fault (SIGSEGV)".to_owned(),
        (Some(libc::SIGABRT), _) => "aborted (SIGABRT)".to_owned(),
        (Some(libc::SIGKILL), _) => "was killed (SIGKILL)".to_owned(),
        (_, Some(code)) => format!("exited with status {code}"),
        _ => format!("was ended by {status}"),
    }
}

/// Listens for shutdown signals, from the moment that it is created.
pub struct StopSignals([unix::Signal; 2]);

impl StopSignals {
    pub fn terminate_or_ctrl_c() -> io::Result<Self> {
        Self::with(SignalKind::interrupt())
    }

    /// For a program that handles Ctrl-C itself.
    pub fn terminate_or_hang_up() -> io::Result<Self> {
        Self::with(SignalKind::hangup())
    }

    fn with(other: SignalKind) -> io::Result<Self> {
        Ok(Self([
            unix::signal(SignalKind::terminate())?,
            unix::signal(other)?,
        ]))
    }

    pub async fn next(&mut self) {
        let [terminate, other] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = other.recv() => {}
        }
    }
}

/// Returns the path by which a worker can load a library that the host holds open.
#[cfg(target_os = "linux")]
pub fn library_path(file: &File) -> io::Result<PathBuf> {
    Ok(Path::new(super::DESCRIPTORS).join(std::os::fd::AsRawFd::as_raw_fd(file).to_string()))
}

#[cfg(target_os = "macos")]
pub fn library_path(file: &File) -> io::Result<PathBuf> {
    Ok(
        <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(
            rustix::fs::getpath(file)?.into_bytes(),
        )
        .into(),
    )
}
