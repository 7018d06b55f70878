//! Restricts a worker to its granted paths with Landlock.

use std::{
    fs::{self, File},
    io,
    os::fd::IntoRawFd,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, LandlockStatus, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::fs::{CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, fstatfs, openat2};

use crate::{Confinement, Gap};

/// The oldest ABI that has every feature used here. A newer one would deny more, but only on some
/// kernels.
const LANDLOCK_ABI: ABI = ABI::V6;

/// The file system of Windows drives under WSL 2.
const V9FS_MAGIC: rustix::fs::FsWord = 0x0102_1997;

/// Descriptors that are held open start here, which leaves the low numbers to shell scripts.
const FIRST_HELD_DESCRIPTOR: i32 = 32;

pub fn restrict(
    confinement: &Confinement,
    library: Option<&Path>,
) -> Result<Vec<Gap>, RulesetError> {
    let withheld = AccessFs::MakeChar
        | AccessFs::MakeBlock
        | if confinement.programs {
            BitFlags::EMPTY
        } else {
            AccessFs::Execute.into()
        };
    let (read, write) = (
        AccessFs::from_read(LANDLOCK_ABI) & !withheld,
        AccessFs::from_all(LANDLOCK_ABI) & !withheld,
    );
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK_ABI))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(library, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(["/dev/null"], write))?;
    for (paths, access, left_out) in [
        (&confinement.read, read, &confinement.unreadable),
        (&confinement.write, write, &confinement.unwritable),
    ] {
        for path in paths {
            grant(&mut ruleset, path, access, left_out)?;
        }
    }
    Ok(match ruleset.restrict_self()?.landlock {
        LandlockStatus::Available {
            effective_abi: abi, ..
        } => [(ABI::V3, Gap::Truncation), (ABI::V6, Gap::Signals)]
            .into_iter()
            .filter(|(since, _)| abi < *since)
            .map(|(_, gap)| gap)
            .collect(),
        _ => vec![Gap::Files, Gap::Signals],
    })
}

/// Lets the calling thread create Unix sockets only under `folder`.
pub fn restrict_sockets_to(folder: &Path) -> io::Result<()> {
    let folder = PathBeneath::new(open_without_links(folder)?, AccessFs::MakeSock);
    let restrict = || {
        let ruleset = Ruleset::default().handle_access(AccessFs::MakeSock)?;
        ruleset.create()?.add_rule(folder)?.restrict_self()
    };
    match restrict().map_err(io::Error::other)?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

/// Landlock cannot leave something out of a rule. So a folder that holds a path to leave out can
/// only be listed, and each of its other entries gets a rule of its own.
fn grant(
    ruleset: &mut RulesetCreated,
    path: &Path,
    mut access: BitFlags<AccessFs>,
    left_out: &[PathBuf],
) -> Result<(), RulesetError> {
    let Ok(file) = open_without_links(path) else {
        return Ok(());
    };
    if left_out.iter().any(|hidden| path.starts_with(hidden)) {
        return Ok(());
    }
    hold_if_transient(&file);
    if !file.metadata().is_ok_and(|metadata| metadata.is_dir()) {
        access &= AccessFs::from_file(LANDLOCK_ABI);
    } else if left_out.iter().any(|hidden| hidden.starts_with(path)) {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            grant(ruleset, &entry.path(), access, left_out)?;
        }
        access = AccessFs::ReadDir.into();
    }
    ruleset.add_rule(PathBeneath::new(file, access)).map(drop)
}

/// On some file systems a path gets a new inode once nothing has it open, and the rule for the old
/// inode then grants nothing. Other paths are not held, so that their disks can be unmounted.
fn hold_if_transient(file: &File) {
    if fstatfs(file).is_ok_and(|on| [V9FS_MAGIC, PROC_SUPER_MAGIC].contains(&on.f_type))
        && let Ok(held) = rustix::io::fcntl_dupfd_cloexec(file, FIRST_HELD_DESCRIPTOR)
    {
        let _open_until_exit = held.into_raw_fd();
    }
}

/// The host has already resolved each granted path, so any symlink in it was put there after that
/// check.
fn open_without_links(path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}
