//! Which system calls go to the broker, and what their arguments mean.

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use seccompiler::SeccompCmpOp::{Eq, Ne};

use super::caller::Target;
use crate::{
    Confinement, Denial, Network,
    linux::{
        filter::{Calls, lacks_bits},
        system_calls::ungranted_calls,
    },
};

/// The libc crate lacks this number on some architectures. It is the same on all of them.
const FCHMODAT2: c_long = 452;
/// The libc crate lacks this one on Arm.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

/// Landlock does not cover these.
const METADATA: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    libc::SYS_getxattr,
    libc::SYS_lgetxattr,
    libc::SYS_listxattr,
    libc::SYS_llistxattr,
];

/// Each of these takes the id of any process as its first argument, or 0 for the caller.
const TUNING: &[c_long] = &[
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setattr,
    libc::SYS_prlimit64,
    libc::SYS_migrate_pages,
    libc::SYS_move_pages,
];

const PATHS: &[c_long] = &[
    libc::SYS_openat,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_truncate,
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    libc::SYS_execve,
];

/// Calls that newer architectures have only in their `at` forms.
#[cfg(target_arch = "x86_64")]
mod older {
    use libc::*;

    pub const METADATA: &[c_long] = &[
        SYS_chmod,
        SYS_chown,
        SYS_lchown,
        SYS_utime,
        SYS_utimes,
        SYS_futimesat,
    ];
    pub const PRIVATE_FILES: &[c_long] = &[SYS_open, SYS_link, SYS_unlink];
    pub const PATHS: &[c_long] = &[
        SYS_access,
        SYS_creat,
        SYS_mkdir,
        SYS_rmdir,
        SYS_symlink,
        SYS_rename,
    ];
}

#[cfg(not(target_arch = "x86_64"))]
mod older {
    pub const METADATA: &[libc::c_long] = &[];
    pub const PRIVATE_FILES: &[libc::c_long] = &[];
    pub const PATHS: &[libc::c_long] = &[];
}

pub enum Call {
    /// A use of a path that Landlock covers.
    Path(PathUse),
    Change(Target, Change),
    ReadAttributes(Target, AttributeQuery),
    Connect(SocketAddress),
    Bind(SocketAddress),
    Listen(i32),
    /// A change to the scheduling or the limits of this process.
    Tune(i32),
    Ungranted(Denial),
    Unknown,
}

pub enum PathUse {
    Open {
        file: Target,
        flags: i32,
        mode: u32,
    },
    Link {
        from: Target,
        to: Target,
    },
    Rename {
        from: Target,
        to: Target,
    },
    /// A test of whether the file exists.
    Look(Target),
    Create(Target),
    Remove(Target),
}

/// The fields of type `u64` are addresses in the caller's memory.
pub enum Change {
    Mode(u32),
    Owner {
        user: u32,
        group: u32,
    },
    Times(u64, TimeFormat),
    SetAttribute {
        name: u64,
        value: u64,
        size: usize,
        flags: u32,
    },
    RemoveAttribute {
        name: u64,
    },
}

#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub enum TimeFormat {
    Nanoseconds,
    Microseconds,
    Seconds,
}

pub struct AttributeQuery {
    /// Without a name, the call lists the names.
    pub name: Option<u64>,
    pub buffer: u64,
    pub size: usize,
}

pub struct SocketAddress {
    pub descriptor: i32,
    pub address: u64,
    pub length: usize,
}

/// Returns the calls that are safe only if the broker checks them. Without one, they are refused.
pub fn guarded_calls(confinement: &Confinement) -> Calls {
    let mut calls = Calls::default();
    calls.add(METADATA);
    calls.add(older::METADATA);
    calls.add_if(TUNING, &[(0, Ne, 0)]);
    calls.add_if(
        &[libc::SYS_setpriority, libc::SYS_ioprio_set],
        &[(1, Ne, 0)],
    );
    if confinement.network != Network::Any {
        calls.add(&[libc::SYS_connect, libc::SYS_bind, libc::SYS_listen]);
    }
    calls
}

pub fn brokered_calls(confinement: &Confinement) -> Calls {
    let mut calls = guarded_calls(confinement);
    if confinement.programs || confinement.reports_denials {
        // A filter cannot read a path, but these conditions spare the calls that walk a tree.
        let by_full_path = (0, Eq, AT_FDCWD);
        let is_no_folder = lacks_bits(2, libc::O_DIRECTORY | libc::O_PATH);
        calls.add_if(&[libc::SYS_openat], &[by_full_path.clone(), is_no_folder]);
        calls.add_if(&[libc::SYS_linkat, libc::SYS_unlinkat], &[by_full_path]);
        calls.add(older::PRIVATE_FILES);
    }
    if confinement.reports_denials {
        calls.add(PATHS);
        calls.add(older::PATHS);
        calls.extend(ungranted_calls(confinement));
    }
    calls
}

impl Call {
    pub fn decode(call: &libc::seccomp_data, confinement: &Confinement) -> Self {
        use Change::{Mode, RemoveAttribute, Times};
        use PathUse::{Create, Link, Look, Open, Remove, Rename};

        let [a, b, c, d, e, _] = call.args;
        let at = |start: u64, path, flags: u64| Target {
            start: start as i32,
            path: Some(path),
            flags: flags as i32,
        };
        let path = |path| at(AT_FDCWD as u64, path, 0);
        let link = |path| at(AT_FDCWD as u64, path, AT_SYMLINK_NOFOLLOW as u64);
        let descriptor = |start| Target {
            path: None,
            ..at(start, 0, 0)
        };
        let at_or_descriptor = |flags| {
            if b == 0 {
                descriptor(a)
            } else {
                at(a, b, flags)
            }
        };
        let open = |file, flags: u64, mode: u64| {
            Self::Path(Open {
                file,
                flags: flags as i32,
                mode: mode as u32,
            })
        };
        let owner = |user: u64, group: u64| Change::Owner {
            user: user as u32,
            group: group as u32,
        };
        let set_attribute = Change::SetAttribute {
            name: b,
            value: c,
            size: d as usize,
            flags: e as u32,
        };
        let get_attribute = AttributeQuery {
            name: Some(b),
            buffer: c,
            size: d as usize,
        };
        let list_attributes = AttributeQuery {
            name: None,
            buffer: b,
            size: c as usize,
        };
        let socket = SocketAddress {
            descriptor: a as i32,
            address: b,
            length: c as u32 as usize,
        };

        match c_long::from(call.nr) {
            libc::SYS_socket => Self::Ungranted(Denial::Socket),
            libc::SYS_clone | libc::SYS_execveat => Self::Ungranted(Denial::Programs),
            libc::SYS_execve if !confinement.programs => Self::Ungranted(Denial::Programs),

            libc::SYS_execve => open(path(a), libc::O_RDONLY as u64, 0),
            libc::SYS_truncate => open(path(a), libc::O_WRONLY as u64, 0),
            libc::SYS_openat => open(at(a, b, 0), c, d),
            libc::SYS_linkat => Self::Path(Link {
                from: at(a, b, 0),
                to: at(c, d, 0),
            }),
            RENAMEAT | libc::SYS_renameat2 => Self::Path(Rename {
                from: at(a, b, 0),
                to: at(c, d, 0),
            }),
            libc::SYS_mkdirat | libc::SYS_mknodat => Self::Path(Create(at(a, b, 0))),
            libc::SYS_faccessat | libc::SYS_faccessat2 => Self::Path(Look(at(a, b, 0))),
            libc::SYS_symlinkat => Self::Path(Create(at(b, c, 0))),
            libc::SYS_unlinkat => Self::Path(Remove(at(a, b, 0))),

            libc::SYS_fchmod => Self::Change(descriptor(a), Mode(b as u32)),
            libc::SYS_fchmodat => Self::Change(at(a, b, 0), Mode(c as u32)),
            FCHMODAT2 => Self::Change(at(a, b, d), Mode(c as u32)),
            libc::SYS_fchown => Self::Change(descriptor(a), owner(b, c)),
            libc::SYS_fchownat => Self::Change(at(a, b, e), owner(c, d)),
            libc::SYS_utimensat => {
                Self::Change(at_or_descriptor(d), Times(c, TimeFormat::Nanoseconds))
            }
            libc::SYS_setxattr => Self::Change(path(a), set_attribute),
            libc::SYS_lsetxattr => Self::Change(link(a), set_attribute),
            libc::SYS_fsetxattr => Self::Change(descriptor(a), set_attribute),
            libc::SYS_removexattr => Self::Change(path(a), RemoveAttribute { name: b }),
            libc::SYS_lremovexattr => Self::Change(link(a), RemoveAttribute { name: b }),
            libc::SYS_fremovexattr => Self::Change(descriptor(a), RemoveAttribute { name: b }),
            libc::SYS_getxattr => Self::ReadAttributes(path(a), get_attribute),
            libc::SYS_lgetxattr => Self::ReadAttributes(link(a), get_attribute),
            libc::SYS_listxattr => Self::ReadAttributes(path(a), list_attributes),
            libc::SYS_llistxattr => Self::ReadAttributes(link(a), list_attributes),

            libc::SYS_connect => Self::Connect(socket),
            libc::SYS_bind => Self::Bind(socket),
            libc::SYS_listen => Self::Listen(a as i32),

            libc::SYS_setpriority | libc::SYS_ioprio_set => Self::Tune(b as i32),
            number if TUNING.contains(&number) => Self::Tune(a as i32),

            #[cfg(target_arch = "x86_64")]
            number => match number {
                libc::SYS_fork | libc::SYS_vfork => Self::Ungranted(Denial::Programs),
                libc::SYS_open => open(path(a), b, c),
                libc::SYS_creat => open(
                    path(a),
                    (libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC) as u64,
                    b,
                ),
                libc::SYS_link => Self::Path(Link {
                    from: path(a),
                    to: path(b),
                }),
                libc::SYS_rename => Self::Path(Rename {
                    from: path(a),
                    to: path(b),
                }),
                libc::SYS_access => Self::Path(Look(path(a))),
                libc::SYS_mkdir => Self::Path(Create(path(a))),
                libc::SYS_symlink => Self::Path(Create(path(b))),
                libc::SYS_unlink | libc::SYS_rmdir => Self::Path(Remove(path(a))),
                libc::SYS_chmod => Self::Change(path(a), Mode(b as u32)),
                libc::SYS_chown => Self::Change(path(a), owner(b, c)),
                libc::SYS_lchown => Self::Change(link(a), owner(b, c)),
                libc::SYS_utime => Self::Change(path(a), Times(b, TimeFormat::Seconds)),
                libc::SYS_utimes => Self::Change(path(a), Times(b, TimeFormat::Microseconds)),
                libc::SYS_futimesat => {
                    Self::Change(at_or_descriptor(0), Times(c, TimeFormat::Microseconds))
                }
                _ => Self::Unknown,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => Self::Unknown,
        }
    }
}
