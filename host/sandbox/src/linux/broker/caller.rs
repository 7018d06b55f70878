//! The thread whose call the broker is answering: its memory, its descriptors and its paths.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{ffi::OsStringExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, fcntl_setfl, open, openat2},
    io::Errno,
};

use super::{
    REFUSED,
    listener::{Listener, errno},
};
use crate::linux::procfs::field;

/// No page is smaller, so a read that stays within one such block cannot fail halfway.
const BLOCK: usize = 4096;
const MAX_ANCESTORS: usize = 256;

pub struct Caller<'a> {
    listener: &'a Listener,
    call_id: u64,
    thread: i32,
}

/// A file as a system call names it.
#[derive(Clone, Copy)]
pub struct Target {
    /// A descriptor, or `AT_FDCWD`.
    pub start: i32,
    /// The address of a path from `start`. Without one, the file is `start` itself.
    pub path: Option<u64>,
    /// `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub flags: i32,
}

/// A file that the broker holds, so that the caller can no longer swap it for another.
pub struct Pinned {
    file: OwnedFd,
    /// Its canonical path. For a pipe or a socket, this is not absolute.
    pub location: PathBuf,
}

impl Pinned {
    /// A path by which the broker reaches exactly this file, even if it is a symlink.
    pub fn handle(&self) -> String {
        handle_of(&self.file)
    }
}

fn handle_of(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

impl<'a> Caller<'a> {
    pub fn new(listener: &'a Listener, notification: &libc::seccomp_notif) -> Self {
        Self {
            listener,
            call_id: notification.id,
            thread: notification.pid as i32,
        }
    }

    pub fn read_bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0u8; length];
        let [local, remote] =
            [bytes.as_mut_ptr().cast(), address as *mut _].map(|iov_base| libc::iovec {
                iov_base,
                iov_len: length,
            });
        // SAFETY: the kernel writes at most `length` bytes, into `bytes`.
        match unsafe { libc::process_vm_readv(self.thread, &local, 1, &remote, 1, 0) } {
            read if read == length as isize => self.confirm_waiting().map(|()| bytes),
            -1 if errno(std::io::Error::last_os_error()) != Errno::FAULT => Err(REFUSED),
            _ => Err(Errno::FAULT),
        }
    }

    pub fn read_path(&self, mut address: u64) -> Result<PathBuf, Errno> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let block = self.read_bytes(address, BLOCK - address as usize % BLOCK)?;
            let text = block.split(|&byte| byte == 0).next().unwrap_or_default();
            path.extend(text);
            if text.len() < block.len() {
                return Ok(OsString::from_vec(path).into());
            }
            address = address.wrapping_add(block.len() as u64);
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        // The open file stays bound to one process, so checking after opening leaves no race.
        let memory = File::options().write(true).open(self.in_proc("mem"));
        self.confirm_waiting()?;
        (memory.map_err(errno)?.write_all_at(bytes, address)).map_err(|_| Errno::FAULT)
    }

    pub fn pin(&self, target: Target) -> Result<Pinned, Errno> {
        let path = target.path.map(|path| self.read_path(path)).transpose()?;
        let is_empty = path
            .as_ref()
            .is_some_and(|path| path.as_os_str().is_empty());
        if is_empty && target.flags & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT);
        }
        let follows_link = target.flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        self.pin_path(target.start, &path.unwrap_or_default(), follows_link)
    }

    /// Finds the file that `path` names for the caller. An empty path names `start` itself.
    pub fn pin_path(&self, start: i32, path: &Path, follows_link: bool) -> Result<Pinned, Errno> {
        let (start, path) = through_descriptor(path).unwrap_or((start, path));
        let pinning = OFlags::PATH | OFlags::CLOEXEC;
        let open_start = || match start {
            libc::AT_FDCWD => open(self.in_proc("cwd"), pinning, Mode::empty()),
            _ => open(self.descriptor(start), pinning, Mode::empty()).map_err(|_| Errno::BADF),
        };
        let flags = if follows_link {
            pinning
        } else {
            pinning | OFlags::NOFOLLOW
        };
        // Any other link in `/proc` would lead to the broker's files and not to the caller's.
        let resolve = ResolveFlags::NO_MAGICLINKS;
        let file = if path.as_os_str().is_empty() {
            open_start()?
        } else if path.is_absolute() {
            openat2(CWD, path, flags, Mode::empty(), resolve)?
        } else {
            openat2(open_start()?, path, flags, Mode::empty(), resolve)?
        };
        let location = fs::read_link(handle_of(&file)).map_err(errno)?;
        self.confirm_waiting()?;
        Ok(Pinned { file, location })
    }

    /// A path by which the broker reaches what the caller has open as `number`.
    pub fn descriptor(&self, number: i32) -> PathBuf {
        self.in_proc(&format!("fd/{number}"))
    }

    /// Opens `file` in the caller, and returns the caller's number for it.
    pub fn give(&self, file: impl AsFd, closes_on_exec: bool) -> Result<i32, Errno> {
        self.listener.give(self.call_id, file, None, closes_on_exec)
    }

    /// Puts `file` in the place of one of the caller's descriptors, with that descriptor's flags.
    pub fn replace(&self, number: i32, file: impl AsFd) -> Result<(), Errno> {
        let flags = field(&self.in_proc(&format!("fdinfo/{number}")), "flags:", 8);
        let flags = OFlags::from_bits_retain(flags.ok_or(Errno::BADF)? as u32);
        fcntl_setfl(&file, flags & OFlags::NONBLOCK)?;
        let closes_on_exec = flags.contains(OFlags::CLOEXEC);
        (self
            .listener
            .give(self.call_id, file, Some(number), closes_on_exec))
        .map(drop)
    }

    pub fn thread(&self) -> i32 {
        self.thread
    }

    pub fn process(&self) -> Option<i32> {
        status_field(self.thread, "Tgid:")
    }

    /// Whether a process or thread is part of the caller's process, or a descendant of `root`.
    pub fn is_in_sandbox(&self, id: i32, root: i32) -> bool {
        let parent = |&child: &i32| status_field(child, "PPid:");
        let ancestors = std::iter::successors(parent(&id), parent);
        self.in_proc(&format!("task/{id}")).exists()
            || ancestors
                .take(MAX_ANCESTORS)
                .any(|ancestor| ancestor == root)
    }

    /// If the caller has been killed, what was just read may have come from another process.
    fn confirm_waiting(&self) -> Result<(), Errno> {
        self.listener.confirm_waiting(self.call_id)
    }

    fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }
}

/// Splits a path such as `/proc/self/fd/3/name`, with which the C library implements `lchmod`.
pub fn through_descriptor(path: &Path) -> Option<(i32, &Path)> {
    let mut prefixes = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"].into_iter();
    let mut rest = prefixes
        .find_map(|prefix| path.strip_prefix(prefix).ok())?
        .iter();
    Some((rest.next()?.to_str()?.parse().ok()?, rest.as_path()))
}

fn status_field(id: i32, name: &str) -> Option<i32> {
    field(format!("/proc/{id}/status").as_ref(), name, 10)?
        .try_into()
        .ok()
}
