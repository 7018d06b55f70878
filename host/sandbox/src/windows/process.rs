//! Starts and ends workers, and listens for shutdown signals.
//!
//! A job object replaces the keeper process of Unix: when the only process with a handle to the job
//! exits, Windows kills every process that it started.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::windows::{
        ffi::OsStringExt,
        io::{AsRawHandle, HandleOrNull, OwnedHandle},
    },
    path::{Path, PathBuf},
    process::ExitStatus,
    ptr,
    sync::LazyLock,
};

use tokio::{
    process::Command,
    signal::windows::{self, CtrlBreak, CtrlC, CtrlClose},
};
use windows_sys::Win32::{
    Foundation::{
        HANDLE_FLAG_INHERIT, STATUS_ACCESS_VIOLATION, STATUS_STACK_BUFFER_OVERRUN,
        STATUS_STACK_OVERFLOW, SetHandleInformation,
    },
    Storage::FileSystem::GetFinalPathNameByHandleW,
    System::{
        Diagnostics::Debug::{SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode},
        JobObjects::*,
        Threading::{
            CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetCurrentProcess, OpenProcess,
            PROCESS_TERMINATE, TerminateProcess,
        },
    },
};

use super::check;
use crate::Gap;

/// The environment variables that any program needs. None of them holds a secret.
pub const PLAIN_VARIABLES: &[&str] = &[
    "PATH",
    "PATHEXT",
    "SystemRoot",
    "SystemDrive",
    "ComSpec",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramFiles",
];
pub const TEMPORARY_VARIABLES: &[&str] = &["TEMP", "TMP"];
pub const HOME_VARIABLES: &[&str] = &["HOME", "USERPROFILE"];

/// Without these, a program cannot open a socket or start another.
const SYSTEM_VARIABLES: [&str; 4] = ["ComSpec", "PATHEXT", "SystemDrive", "SystemRoot"];

/// The job object that contains this process, and therefore every process that it starts.
static JOB: LazyLock<Option<OwnedHandle>> = LazyLock::new(|| {
    // SAFETY: both arguments may be null, and the new handle is owned by nothing else.
    let job = OwnedHandle::try_from(unsafe {
        HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null()))
    })
    .ok()?;
    set_limits(&job, None).ok()?;
    // SAFETY: both handles are open.
    check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), GetCurrentProcess()) }).ok()?;
    Some(job)
});

fn set_limits(job: &OwnedHandle, memory: Option<u64>) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
        JobMemoryLimit: memory.unwrap_or(0) as usize,
        ..Default::default()
    };
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | memory.map_or(0, |_| JOB_OBJECT_LIMIT_JOB_MEMORY);
    // SAFETY: the pointer and the size are those of the structure that the class names.
    check(unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        )
    })
}

/// Returns the minimal environment that a desktop client is sure to pass to a server.
pub fn desktop_environment() -> Vec<(OsString, OsString)> {
    PLAIN_VARIABLES
        .iter()
        .filter_map(|name| Some((name.into(), env::var_os(name)?)))
        .collect()
}

/// A command for a program that a user has named. The system alone would not find `npx.cmd`.
pub fn user_command(program: &OsStr, path: Option<&OsStr>) -> Command {
    Command::new(which::which_in(program, path, ".").unwrap_or_else(|_| program.into()))
}

/// A command that runs this program again, with only the variables that Windows itself needs.
pub fn worker_command(_library: Option<&File>) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.env_clear().envs(
        SYSTEM_VARIABLES
            .iter()
            .filter_map(|name| Some((name, env::var_os(name)?))),
    );
    detach_from_terminal(&mut command);
    Ok(command)
}

/// Keeps Ctrl-C and this process's own streams from a child, and makes the child end with this process.
pub(crate) fn detach_from_terminal(command: &mut Command) {
    LazyLock::force(&JOB);
    // A child gets every inheritable handle, and could write to the client through these.
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    for stream in [
        input.as_raw_handle(),
        output.as_raw_handle(),
        errors.as_raw_handle(),
    ] {
        // SAFETY: it only clears a flag, and fails if the stream is closed.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
}

/// The caller must still hold the child's handle, so that its process id cannot have been reused.
pub fn kill_group(leader: u32) {
    // SAFETY: the handle is new, and is used only while it is owned.
    unsafe {
        if let Ok(process) = OwnedHandle::try_from(HandleOrNull::from_raw_handle(OpenProcess(
            PROCESS_TERMINATE,
            0,
            leader,
        ))) {
            TerminateProcess(process.as_raw_handle(), 1);
        }
    }
}

/// Kills the process, because a program without a console cannot be asked to stop.
pub fn ask_group_to_stop(leader: u32) {
    kill_group(leader);
}

pub fn user_name() -> Option<OsString> {
    env::var_os("USERNAME")
}

pub fn remove_folder(folder: &Path) -> io::Result<()> {
    std::fs::remove_dir_all(folder)
}

/// Disables error dialogs, since a crash would otherwise wait for someone to close one.
pub fn prepare_worker(_library: Option<&Path>, _: Option<&crate::Confinement>) -> io::Result<()> {
    // SAFETY: it only sets a flag of this process.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
    Ok(())
}

/// Returns `None`, since a worker is its own keeper.
pub fn start_from_keeper() -> io::Result<Option<String>> {
    Ok(None)
}

pub fn start_keeper(_: crate::Keeping) -> io::Result<()> {
    JOB.as_ref()
        .map(drop)
        .ok_or_else(|| io::Error::other("cannot create a job object"))
}

/// Runs a program in this worker's job, and exits as it does. Returns only if it cannot be started.
pub fn become_program(mut command: std::process::Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// Limits the total memory of this process and all the processes that it starts.
pub fn limit_memory(bytes: u64, _ceiling: u64) -> Result<(), Gap> {
    set_limits(JOB.as_ref().ok_or(Gap::Memory)?, Some(bytes)).map_err(|_| Gap::Memory)
}

/// Ends this worker at once, running none of the plugin's destructors, which might hang.
pub fn end_this_worker() -> ! {
    // SAFETY: it touches no memory.
    unsafe { TerminateProcess(GetCurrentProcess(), 1) };
    std::process::abort()
}

/// Describes how a process ended, as a phrase such as "exited with status 1".
pub fn describe_exit(status: ExitStatus) -> String {
    match status.code().unwrap_or_default() {
        STATUS_ACCESS_VIOLATION => "crashed with an access violation".to_owned(),
        STATUS_STACK_OVERFLOW => "crashed with a stack overflow".to_owned(),
        STATUS_STACK_BUFFER_OVERRUN => "aborted".to_owned(),
        code => format!("exited with status {code}"),
    }
}

/// Listens for shutdown signals, from the moment that it is created.
pub struct StopSignals(CtrlBreak, CtrlClose, Option<CtrlC>);

impl StopSignals {
    pub fn terminate_or_ctrl_c() -> io::Result<Self> {
        Ok(Self(
            windows::ctrl_break()?,
            windows::ctrl_close()?,
            Some(windows::ctrl_c()?),
        ))
    }

    /// For a program that handles Ctrl-C itself.
    pub fn terminate_or_hang_up() -> io::Result<Self> {
        Ok(Self(windows::ctrl_break()?, windows::ctrl_close()?, None))
    }

    pub async fn next(&mut self) {
        let Self(ctrl_break, close, ctrl_c) = self;
        tokio::select! {
            _ = ctrl_break.recv() => {}
            _ = close.recv() => {}
            Some(()) = async { ctrl_c.as_mut()?.recv().await } => {}
        }
    }
}

/// Returns the path by which a worker can load a library that the host holds open.
pub fn library_path(file: &File) -> io::Result<PathBuf> {
    let mut path = vec![0; 1 << 15];
    // SAFETY: the handle is open, and the buffer is as long as it is said to be.
    let length = unsafe {
        GetFinalPathNameByHandleW(
            file.as_raw_handle(),
            path.as_mut_ptr(),
            path.len() as u32,
            0,
        )
    };
    let path = path.get(..length as usize).filter(|path| !path.is_empty());
    Ok(OsString::from_wide(path.ok_or_else(io::Error::last_os_error)?).into())
}

/// Does nothing: a debugger may attach anyway, and a crash is not reported.
pub fn allow_debugging(_report: fn(&str, &std::backtrace::Backtrace)) {}

pub fn enlarge_signal_stack() {}

pub fn as_others_see(library: &Path) -> PathBuf {
    library.to_owned()
}
