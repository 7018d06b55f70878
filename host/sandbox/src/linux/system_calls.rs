//! Uses seccomp to deny a worker the system calls that its grants do not cover.

use std::{collections::BTreeMap, env::consts::ARCH};

use libc::c_long;
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen,
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, apply_filter, sock_filter,
};

use crate::{Confinement, Gap};

/// A condition on a system call's argument: its index, the comparison and the value to compare
/// with.
type Condition = (u8, SeccompCmpOp, i32);

/// These would bypass the other rules or give access to other processes.
const ALWAYS_DENIED: &[c_long] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
];

const ONLY_WITH_PROGRAMS: &[c_long] = &[
    libc::SYS_execve,
    libc::SYS_execveat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_fork,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_vfork,
];

/// Landlock does not stop these from changing the metadata of any file that the user owns. The last
/// one, `memfd_create`, allocates memory that no limit counts.
const NOT_FOR_UNTRUSTED_CODE: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
    FILE_SETATTR,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    libc::SYS_memfd_create,
];

// These numbers are too new for the libc crate. They are the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

const F_SETOWN_EX: i32 = 15;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;

/// Installs the seccomp filters. `gaps` lists what Landlock could not enforce.
pub fn restrict(confinement: &Confinement, gaps: &[Gap]) -> Result<(), Error> {
    let own_pid = std::process::id() as i32;
    // A call is denied if all the conditions in any one of its entries hold.
    let mut refused: Vec<(c_long, Vec<Condition>)> = ALWAYS_DENIED
        .iter()
        .map(|&call| (call, Vec::new()))
        .collect();
    refused.push((libc::SYS_prlimit64, vec![(0, Ne, 0)]));
    refused.push((
        libc::SYS_clone,
        vec![(0, MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)],
    ));
    if !confinement.network {
        refused.push((libc::SYS_socket, Vec::new()));
        // A connected pair is no more than a pipe, but a datagram socket can still send to other
        // addresses.
        refused.push((
            libc::SYS_socketpair,
            vec![(1, MaskedEq(0xe), libc::SOCK_DGRAM)],
        ));
        refused.push((libc::SYS_socketpair, vec![(0, Ne, libc::AF_UNIX)]));
    }
    if !confinement.programs {
        refused.extend(ONLY_WITH_PROGRAMS.iter().map(|&call| (call, Vec::new())));
        refused.push((
            libc::SYS_clone,
            vec![(0, MaskedEq(libc::CLONE_THREAD as u64), 0)],
        ));
    }
    if confinement.runs_untrusted_code {
        refused.extend(
            NOT_FOR_UNTRUSTED_CODE
                .iter()
                .map(|&call| (call, Vec::new())),
        );
        // Allow only a null path, which sets the times of an already open file, as `touch` does.
        refused.push((libc::SYS_utimensat, vec![(1, Ne, 0)]));
    }
    // Let the worker signal only itself. This works even if Landlock is too old to restrict
    // signals.
    if !confinement.programs || confinement.runs_untrusted_code && gaps.contains(&Gap::Signals) {
        refused.extend(
            [
                libc::SYS_pidfd_send_signal,
                #[cfg(target_env = "gnu")]
                libc::SYS_tkill,
            ]
            .map(|call| (call, Vec::new())),
        );
        let signals = [
            libc::SYS_kill,
            libc::SYS_tgkill,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
        ];
        refused.extend(signals.map(|call| (call, vec![(0, Ne, own_pid)])));
        refused.extend(
            [libc::F_SETOWN, F_SETOWN_EX].map(|command| (libc::SYS_fcntl, vec![(1, Eq, command)])),
        );
        refused.extend(
            [FIOSETOWN, SIOCSPGRP].map(|request| (libc::SYS_ioctl, vec![(1, Eq, request)])),
        );
    }
    apply_filter(&compile(refused)?)?;
    apply_filter(&enosys_filter())
}

fn compile(refused: Vec<(c_long, Vec<Condition>)>) -> Result<BpfProgram, Error> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for (call, checks) in refused {
        let condition = |(index, comparison, value): Condition| {
            // The argument of `utimensat` is a pointer, so compare all 64 bits.
            let length = if call == libc::SYS_utimensat {
                SeccompCmpArgLen::Qword
            } else {
                SeccompCmpArgLen::Dword
            };
            SeccompCondition::new(index, length, comparison, value as u64)
        };
        let conditions: Vec<_> = checks
            .into_iter()
            .map(condition)
            .collect::<Result<_, _>>()?;
        let rules = rules.entry(call).or_default();
        if !conditions.is_empty() {
            rules.push(SeccompRule::new(conditions)?);
        }
    }
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refuse, ARCH.try_into()?)?.try_into()?)
}

/// Builds a filter that returns `ENOSYS` for two ways around the main filter: `clone3`, whose flags
/// a filter cannot inspect, and x86-64's x32 system call numbers. libc falls back from `clone3` to
/// `clone`.
fn enosys_filter() -> BpfProgram {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const X32: u32 = 0x4000_0000;
    let instruction = |code: u32, k, skip_if_true| sock_filter {
        code: code as u16,
        jt: skip_if_true,
        jf: 0,
        k,
    };
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JGE, X32, 2),
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_clone3 as u32, 1),
        instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ]
}
