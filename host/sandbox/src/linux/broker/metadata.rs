//! Modes, owners, times and extended attributes. A worker may change them where it may write, and
//! read extended attributes where it may read.

use std::path::Path;

use rustix::{
    fs::{self, AtFlags, CWD, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags},
    io::Errno,
};

use super::{
    REFUSED, Session,
    caller::{Caller, Target},
    calls::{AttributeQuery, Change, TimeFormat},
    listener::Answer,
};
use crate::Denial;

/// Linux's limit on an attribute's value, and on a list of names.
const MAX_ATTRIBUTE_SIZE: usize = 64 << 10;

impl Session {
    pub(super) fn change_metadata(
        &self,
        caller: &Caller,
        target: Target,
        change: Change,
    ) -> Result<Answer, Errno> {
        let file = caller.pin(target)?;
        // The host must stay able to open the private folder, in order to remove it after a crash.
        if self.confinement.own_folder.as_ref() == Some(&file.location) {
            return Err(REFUSED);
        } else if !self.confinement.may_write(&file.location) {
            if self.confinement.reports_denials && file.location.is_absolute() {
                let (path, needs) = (file.location.clone(), file.location);
                self.deny(Denial::Write { path, needs });
            }
            return Err(REFUSED);
        }
        let handle = file.handle();
        match change {
            Change::Mode(mode) => {
                let mut mode = Mode::from_bits_truncate(mode);
                // Such a program would give this user's rights to whoever runs it.
                if !Path::new(&handle).is_dir() {
                    mode -= Mode::SUID | Mode::SGID;
                }
                fs::chmod(handle, mode)
            }
            Change::Owner { user, group } => {
                let given = |id: u32| (id != u32::MAX).then_some(id);
                fs::chown(
                    handle,
                    given(user).map(Uid::from_raw),
                    given(group).map(Gid::from_raw),
                )
            }
            Change::Times(address, format) => {
                let times = read_times(caller, address, format)?;
                fs::utimensat(CWD, handle, &times, AtFlags::empty())
            }
            Change::SetAttribute { size, .. } if size > MAX_ATTRIBUTE_SIZE => Err(Errno::TOOBIG),
            Change::SetAttribute {
                name,
                value,
                size,
                flags,
            } => fs::setxattr(
                handle,
                caller.read_path(name)?,
                &caller.read_bytes(value, size)?,
                XattrFlags::from_bits_retain(flags),
            ),
            Change::RemoveAttribute { name } => fs::removexattr(handle, caller.read_path(name)?),
        }?;
        Ok(Answer::Return(0))
    }

    pub(super) fn read_attributes(
        &self,
        caller: &Caller,
        target: Target,
        query: AttributeQuery,
    ) -> Result<Answer, Errno> {
        let file = caller.pin(target)?;
        let name = query.name.map(|name| caller.read_path(name)).transpose()?;
        if !self.confinement.may_read(&file.location) && file.location != *"/dev/null" {
            // `ls -la` asks for the access list and the label of `..`, and reports any other error.
            let is_the_systems =
                name.is_some_and(|name| !name.to_string_lossy().starts_with("user."));
            return Err(if is_the_systems {
                Errno::NOTSUP
            } else {
                REFUSED
            });
        }
        let mut buffer = vec![0u8; query.size.min(MAX_ATTRIBUTE_SIZE)];
        let length = match name {
            Some(name) => fs::getxattr(file.handle(), name, &mut buffer[..]),
            None => fs::listxattr(file.handle(), &mut buffer[..]),
        }?;
        // With no buffer, the call asks only for the length.
        if let Some(found @ [_, ..]) = buffer.get(..length) {
            caller.write_bytes(query.buffer, found)?;
        }
        Ok(Answer::Return(length as i64))
    }
}

/// Reads an access time and a modification time. A null address means the current time.
fn read_times(caller: &Caller, address: u64, format: TimeFormat) -> Result<Timestamps, Errno> {
    let read = |count: usize| {
        let bytes = caller.read_bytes(address, count * size_of::<i64>())?;
        let words = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes);
        Ok::<Vec<i64>, Errno>(words.collect())
    };
    let [access, modification] = match format {
        _ if address == 0 => [(0, fs::UTIME_NOW); 2],
        TimeFormat::Nanoseconds => {
            read(4).map(|words| [0, 2].map(|at| (words[at], words[at + 1])))?
        }
        TimeFormat::Microseconds => {
            read(4).map(|words| [0, 2].map(|at| (words[at], words[at + 1].saturating_mul(1000))))?
        }
        TimeFormat::Seconds => read(2).map(|words| [(words[0], 0), (words[1], 0)])?,
    }
    .map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
    Ok(Timestamps {
        last_access: access,
        last_modification: modification,
    })
}
