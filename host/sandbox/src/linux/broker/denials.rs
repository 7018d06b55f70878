//! Works out whether Landlock is about to refuse a use of a path, since Landlock tells only a
//! privileged process what it has refused. This decides nothing: the call goes on either way.

use std::path::PathBuf;

use rustix::{fs::OFlags, io::Errno};

use super::{
    Session,
    caller::{Caller, Target, through_descriptor},
    calls::PathUse,
};
use crate::Denial;

/// `/dev/null` is always allowed. Shells and the C library try the others whether or not they are
/// needed, and a lookup that does matter is reported as a socket or a host.
const UNREPORTED: [&str; 8] = [
    "/dev/null",
    "/dev/tty",
    "/proc/filesystems",
    "/etc/gai.conf",
    "/etc/host.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
];

/// A path that the caller has given, with the descriptor that it starts from.
struct Named<'a> {
    caller: &'a Caller<'a>,
    start: i32,
    path: PathBuf,
}

impl Session {
    pub(super) fn predict_denial(&self, caller: &Caller, usage: &PathUse) {
        let named = |target: &Target| {
            let path = caller.read_path(target.path?).ok()?;
            // What is open already, such as the plugin's own library, needs no grant.
            let start = target.start;
            through_descriptor(&path).is_none().then_some(Named {
                caller,
                start,
                path,
            })
        };
        // A call that fails anyway, such as `mkdir` of a folder that exists, is not a denial.
        let create = |target| self.entry_denial(&named(target).filter(|new| !new.exists())?);
        let remove = |target| self.entry_denial(&named(target).filter(Named::exists)?);
        let predict = || match usage {
            PathUse::Open { file, flags, .. } => self.open_denial(&named(file)?, *flags as u32),
            PathUse::Look(file) => {
                self.missing_own_file(&named(file).filter(|file| !file.exists())?)
            }
            PathUse::Create(target) => create(target),
            PathUse::Remove(target) => remove(target),
            PathUse::Link { from, to } => create(to).or_else(|| remove(from)),
            PathUse::Rename { from, to } => remove(from).or_else(|| self.entry_denial(&named(to)?)),
        };
        if let Some(denial) = predict() {
            self.deny(denial);
        }
    }

    fn open_denial(&self, named: &Named, flags: u32) -> Option<Denial> {
        let flags = OFlags::from_bits_retain(flags);
        let path = match named.caller.pin_path(named.start, &named.path, true) {
            _ if flags.contains(OFlags::PATH) => return None,
            Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => return self.entry_denial(named),
            Err(Errno::NOENT) => return self.missing_own_file(named),
            // `/proc/self` has led to the broker's own folder.
            Ok(_) if named.path.starts_with("/proc/self") => named.path.clone(),
            pinned => pinned.ok()?.location,
        };
        if UNREPORTED
            .iter()
            .any(|file| named.path == **file || path == **file)
        {
            None
        } else if flags.intersects(OFlags::ACCMODE | OFlags::TRUNC) {
            let needs = path.clone();
            (!self.confinement.may_write(&path)).then_some(Denial::Write { path, needs })
        } else {
            (!self.confinement.may_read(&path)).then_some(Denial::Read(path))
        }
    }

    fn missing_own_file(&self, named: &Named) -> Option<Denial> {
        let inside = named
            .path
            .strip_prefix(self.confinement.own_folder.as_ref()?)
            .ok()?;
        Some(Denial::Missing(inside.to_owned()))
    }

    /// Adding or removing an entry needs write access to its folder.
    fn entry_denial(
        &self,
        Named {
            caller,
            start,
            path,
        }: &Named,
    ) -> Option<Denial> {
        let folder = caller.pin_path(*start, path.parent()?, true).ok()?.location;
        (!self.confinement.may_write(&folder)).then_some(Denial::Write {
            path: folder.join(path.file_name()?),
            needs: folder,
        })
    }
}

impl Named<'_> {
    fn exists(&self) -> bool {
        self.caller.pin_path(self.start, &self.path, false).is_ok()
    }
}
