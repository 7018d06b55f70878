//! Gives programs their own part of `/proc` and a `/dev/shm` of their own. Landlock could grant only
//! the whole of either, which would expose other processes' command lines and shared memory.

use std::{
    ffi::OsString,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, Mode, OFlags},
    io::Errno,
};

use super::{
    Session,
    caller::{Caller, Target},
    calls::PathUse,
    listener::Answer,
};

/// The files in `/proc/PID` that describe only that process, and hold none of its data.
const PROCESS_FILES: [&str; 10] = [
    "cmdline",
    "comm",
    "io",
    "limits",
    "maps",
    "smaps",
    "smaps_rollup",
    "stat",
    "statm",
    "status",
];

impl Session {
    /// Returns `None` if the call is about any other file.
    pub(super) fn use_private_file(
        &self,
        caller: &Caller,
        usage: &PathUse,
    ) -> Option<Result<Answer, Errno>> {
        let path = |target: &Target| caller.read_path(target.path?).ok();
        let done = |()| Answer::Return(0);
        match usage {
            PathUse::Open { file, flags, mode } if self.confinement.programs => {
                let flags = OFlags::from_bits_retain(*flags as u32);
                let opened = self.open_private_file(caller, &path(file)?, flags, *mode)?;
                let number =
                    opened.and_then(|file| caller.give(file, flags.contains(OFlags::CLOEXEC)));
                Some(number.map(|number| Answer::Return(number.into())))
            }
            PathUse::Link { from, to } => {
                let (folder, from) = self.in_shared_memory(&path(from)?)?;
                let (_, to) = self.in_shared_memory(&path(to)?)?;
                Some(fs::linkat(folder, from, folder, to, AtFlags::empty()).map(done))
            }
            PathUse::Remove(file) => {
                let (folder, name) = self.in_shared_memory(&path(file)?)?;
                Some(fs::unlinkat(folder, name, AtFlags::empty()).map(done))
            }
            _ => None,
        }
    }

    fn open_private_file(
        &self,
        caller: &Caller,
        path: &Path,
        flags: OFlags,
        mode: u32,
    ) -> Option<Result<OwnedFd, Errno>> {
        if let Some((folder, name)) = self.in_shared_memory(path) {
            let asked =
                OFlags::ACCMODE | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC | OFlags::APPEND;
            // The worker can write to this folder, so the entry may be a link or a named pipe.
            let flags = flags & asked | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            return Some(fs::openat(
                folder,
                name,
                flags,
                Mode::from_bits_truncate(mode & 0o777),
            ));
        }
        let file = self
            .process_file(caller, path)
            .filter(|_| !flags.intersects(OFlags::ACCMODE))?;
        Some(fs::open(
            file,
            OFlags::RDONLY | OFlags::CLOEXEC,
            Mode::empty(),
        ))
    }

    /// Returns the private folder and the file's name, unless the real file is granted.
    fn in_shared_memory(&self, path: &Path) -> Option<(&OwnedFd, OsString)> {
        let is_redirected = path.parent()? == "/dev/shm" && !self.confinement.may_read(path);
        let folder = self.shared_memory.as_ref().filter(|_| is_redirected)?;
        Some((folder, path.file_name()?.to_owned()))
    }

    /// Returns the broker's path for a file that describes a process in this sandbox.
    fn process_file(&self, caller: &Caller, path: &Path) -> Option<PathBuf> {
        let (process, name) = path.to_str()?.strip_prefix("/proc/")?.split_once('/')?;
        if !PROCESS_FILES.contains(&name) {
            return None;
        }
        let id = match process {
            "self" => caller.process()?,
            "thread-self" => caller.thread(),
            id => (id.parse().ok()).filter(|&id| caller.is_in_sandbox(id, self.root))?,
        };
        Some(format!("/proc/{id}/{name}").into())
    }
}
