//! Measures and removes a folder that a worker has filled. The worker may have made a subfolder
//! unreadable, or nested folders more deeply than a path or a stack can go.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    path::Path,
};

use rustix::{
    fs::{Access, AtFlags, CWD, Dir, Mode, OFlags, accessat, openat, renameat, unlinkat},
    io::Errno,
    path::Arg,
};

use crate::MAX_FOLDER_DEPTH;

/// Removes a folder and everything in it, without following any link.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    let name = folder.into_c_str()?;
    let (root, mut moved) = (open_folder(CWD, &name, Access::WRITE_OK)?, 0);
    loop {
        let moved_before = moved;
        empty(
            open_folder(root.fd()?, c".", Access::WRITE_OK)?,
            root.fd()?,
            0,
            &mut moved,
        );
        if moved == moved_before {
            return std::fs::remove_dir(folder);
        }
    }
}

/// Moves what is too deep into `root`, for the next pass. It goes on after an error, so that as
/// much as possible is removed.
fn empty(mut folder: Dir, root: BorrowedFd, depth: usize, moved: &mut u64) {
    while let Some(name) = next_name(&mut folder) {
        let Ok(parent) = folder.fd() else { return };
        if unlinkat(parent, &name, AtFlags::empty()).is_ok() {
            continue;
        }
        let Ok(inner) = open_folder(parent, &name, Access::WRITE_OK) else {
            continue;
        };
        if depth < MAX_FOLDER_DEPTH {
            empty(inner, root, depth + 1, moved);
            let _ = unlinkat(parent, &name, AtFlags::REMOVEDIR);
            continue;
        }
        // The worker may have taken some of these names.
        for number in *moved + 1.. {
            match renameat(parent, &name, root, format!("deep-{number}")) {
                Err(Errno::NOTEMPTY | Errno::EXIST | Errno::NOTDIR) => continue,
                Ok(()) => *moved = number,
                Err(_) => {}
            }
            break;
        }
    }
}

/// Fails if the folder holds more than `max_bytes`, or too many or too deeply nested entries.
#[cfg(target_os = "linux")]
pub fn check_size(folder: &Path, max_bytes: u64) -> Result<(), crate::Exceeded> {
    use rustix::fs::{FileType, statat};

    use crate::{Exceeded, MAX_FILES};

    fn subtract(
        mut folder: Dir,
        depth: usize,
        bytes: &mut u64,
        files: &mut u64,
    ) -> Result<(), Exceeded> {
        while let Some(name) = next_name(&mut folder) {
            let Ok(parent) = folder.fd() else { break };
            let Ok(entry) = statat(parent, &name, AtFlags::SYMLINK_NOFOLLOW) else {
                continue;
            };
            let is_folder = FileType::from_raw_mode(entry.st_mode).is_dir();
            #[allow(
                clippy::useless_conversion,
                reason = "its width depends on the architecture"
            )]
            let links = u64::from(if is_folder { 1 } else { entry.st_nlink.max(1) });
            let size = entry.st_blocks as u64 * 512 / links;
            *bytes = bytes.checked_sub(size).ok_or(Exceeded::Disk)?;
            *files = (files.checked_sub(1).filter(|_| depth <= MAX_FOLDER_DEPTH))
                .ok_or(Exceeded::Files)?;
            if is_folder && let Ok(inner) = open_folder(parent, &name, Access::empty()) {
                subtract(inner, depth + 1, bytes, files)?;
            }
        }
        Ok(())
    }

    let (mut bytes, mut files) = (max_bytes, MAX_FILES);
    match folder.into_with_c_str(|name| open_folder(CWD, name, Access::empty())) {
        Ok(folder) => subtract(folder, 0, &mut bytes, &mut files),
        Err(_) => Ok(()),
    }
}

fn next_name(folder: &mut Dir) -> Option<CString> {
    let mut names = folder
        .map_while(Result::ok)
        .map(|entry| entry.file_name().to_owned());
    names.find(|name| ![c".", c".."].contains(&name.as_c_str()))
}

/// Opens a folder to list it. If its mode forbids that or `also`, the owner's access is restored.
fn open_folder(parent: impl AsFd, name: &CStr, also: Access) -> Result<Dir, Errno> {
    let needed = Access::READ_OK | Access::EXEC_OK | also;
    if accessat(&parent, name, needed, AtFlags::empty()) == Err(Errno::ACCESS) {
        // rustix lacks this flag, which keeps a link that was just swapped in from being followed.
        // SAFETY: `name` is a C string.
        unsafe {
            libc::fchmodat(
                parent.as_fd().as_raw_fd(),
                name.as_ptr(),
                0o700,
                libc::AT_SYMLINK_NOFOLLOW,
            )
        };
    }
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Dir::new(openat(parent, name, flags, Mode::empty())?)
}
