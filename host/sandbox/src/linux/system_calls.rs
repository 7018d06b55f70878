//! Uses seccomp to deny a worker the system calls that its grants do not cover.

use libc::c_long;
use seccompiler::{
    BpfProgram, Error,
    SeccompCmpOp::{Eq, MaskedEq, Ne},
    sock_filter,
};

use super::{
    broker,
    filter::{Calls, chain, has_bits, lacks_bits},
};
use crate::{Confinement, Gap, Network};

/// These would bypass the other rules or give access to other processes.
const ALWAYS_DENIED: &[c_long] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_process_madvise,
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
    libc::SYS_mq_unlink,
];

/// The first two type into a terminal. The others change a file or a directory that is open only for
/// reading, as `chattr` does. Landlock does not cover them.
const DENIED_IOCTLS: &[u32] = &[
    libc::TIOCSTI as u32,
    libc::TIOCLINUX as u32,
    libc::FS_IOC_SETFLAGS as u32,
    libc::FS_IOC_SETVERSION as u32,
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x4004_7211, // FAT_IOCTL_SET_ATTRIBUTES
    0x5000_9401, // BTRFS_IOC_SNAP_CREATE
    0x5000_940e, // BTRFS_IOC_SUBVOL_CREATE
    0x5000_940f, // BTRFS_IOC_SNAP_DESTROY
    0x5000_9417, // BTRFS_IOC_SNAP_CREATE_V2
    0x5000_9418, // BTRFS_IOC_SUBVOL_CREATE_V2
    0x4008_941a, // BTRFS_IOC_SUBVOL_SETFLAGS
    0x5000_943f, // BTRFS_IOC_SNAP_DESTROY_V2
];

/// The number of `setxattrat`, the first call that is newer than those that the rules here know.
const FIRST_UNKNOWN_CALL: u32 = 463;

const ACCESS_MODE_3: i32 = libc::O_WRONLY | libc::O_RDWR;
const F_SETOWN_EX: i32 = 15;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;
const IOPRIO_WHO_PROCESS: i32 = 1;
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Builds the seccomp filter. `gaps` lists what Landlock could not enforce.
pub fn filter(
    confinement: &Confinement,
    has_broker: bool,
    gaps: &[Gap],
) -> Result<BpfProgram, Error> {
    let mut refused = Calls::default();
    refused.add(ALWAYS_DENIED);
    for &request in DENIED_IOCTLS {
        refused.add_if(&[libc::SYS_ioctl], &[(1, Eq, request as i32)]);
    }
    refused.add_if(&[libc::SYS_clone], &[has_bits(0, libc::CLONE_NEWUSER)]);
    // Access mode 3 opens a file for `ioctl` and attributes only, and Landlock lets that through.
    refused.add_if(&[libc::SYS_openat], &[has_bits(2, ACCESS_MODE_3)]);
    #[cfg(target_arch = "x86_64")]
    refused.add_if(&[libc::SYS_open], &[has_bits(1, ACCESS_MODE_3)]);
    // If the host died, a listener of the worker's own could answer in the broker's place.
    let new_listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32;
    refused.add_if(&[libc::SYS_seccomp], &[has_bits(1, new_listener)]);
    // A process group or a user may include the server.
    refused.add_if(
        &[libc::SYS_setpriority],
        &[(0, Ne, libc::PRIO_PROCESS as i32)],
    );
    refused.add_if(&[libc::SYS_ioprio_set], &[(0, Ne, IOPRIO_WHO_PROCESS)]);
    if confinement.network != Network::Any {
        refuse_sending_without_connecting(&mut refused);
    }
    if confinement.runs_untrusted_code {
        // This allocates memory that no limit counts.
        refused.add(&[libc::SYS_memfd_create]);
        // The keeper cannot measure a process that is not dumpable.
        let not_dumpable = [(0, Eq, libc::PR_SET_DUMPABLE), (1, Eq, 0)];
        refused.add_if(&[libc::SYS_prctl], &not_dumpable);
    }
    if !confinement.programs
        || confinement.is_single_process
        || confinement.runs_untrusted_code && gaps.contains(&Gap::Signals)
    {
        refuse_signals_to_others(&mut refused);
    }
    if !has_broker {
        refused.extend(broker::guarded_calls(confinement));
    }
    // Where the broker reports these, it also refuses them.
    if !(has_broker && confinement.reports_denials) {
        refused.extend(ungranted_calls(confinement));
    }
    let refusal = libc::SECCOMP_RET_ERRNO | libc::EACCES as u32;
    let filter = chain(unsupported_calls(confinement), refused.compile(refusal)?);
    if !has_broker {
        return Ok(filter);
    }
    let brokered = broker::brokered_calls(confinement).compile(libc::SECCOMP_RET_USER_NOTIF)?;
    Ok(chain(filter, brokered))
}

/// Returns the calls that `programs` or `network` would allow.
pub fn ungranted_calls(confinement: &Confinement) -> Calls {
    let mut calls = Calls::default();
    if !confinement.programs {
        calls.add(&[libc::SYS_execve, libc::SYS_execveat]);
    }
    if !confinement.programs || confinement.is_single_process {
        #[cfg(target_arch = "x86_64")]
        calls.add(&[libc::SYS_fork, libc::SYS_vfork]);
        calls.add_if(&[libc::SYS_clone], &[lacks_bits(0, libc::CLONE_THREAD)]);
    }
    if confinement.network == Network::Any {
        return calls;
    }
    // A stream socket can do nothing before `connect` or `listen`, and the broker judges those.
    let mut families = Vec::new();
    if confinement.programs {
        families.push(libc::AF_UNIX);
    }
    if confinement.network == Network::Proxy {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    let other_family: Vec<_> = families.iter().map(|&family| (0, Ne, family)).collect();
    calls.add_if(&[libc::SYS_socket], &other_family);
    for bit in [2, 4, 8] {
        calls.add_if(&[libc::SYS_socket], &[has_bits(1, bit)]);
    }
    calls.add_if(
        &[libc::SYS_socket],
        &[(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)],
    );
    calls
}

fn refuse_sending_without_connecting(refused: &mut Calls) {
    // A connected pair is no more than a pipe, but a datagram socket can still send to other
    // addresses.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        refused.add_if(
            &[libc::SYS_socketpair],
            &[(1, MaskedEq(SOCKET_TYPE_MASK), kind)],
        );
    }
    refused.add_if(&[libc::SYS_socketpair], &[(0, Ne, libc::AF_UNIX)]);
    // TCP Fast Open connects as it sends.
    let with_flags_last = [libc::SYS_sendto, libc::SYS_sendmmsg];
    refused.add_if(&with_flags_last, &[has_bits(3, libc::MSG_FASTOPEN)]);
    refused.add_if(&[libc::SYS_sendmsg], &[has_bits(2, libc::MSG_FASTOPEN)]);
}

/// Lets the worker signal only itself. This works even if Landlock is too old to restrict signals.
fn refuse_signals_to_others(refused: &mut Calls) {
    refused.add(&[
        libc::SYS_pidfd_send_signal,
        #[cfg(target_env = "gnu")]
        libc::SYS_tkill,
    ]);
    let signals = [
        libc::SYS_kill,
        libc::SYS_tgkill,
        libc::SYS_rt_sigqueueinfo,
        libc::SYS_rt_tgsigqueueinfo,
    ];
    refused.add_if(&signals, &[(0, Ne, std::process::id() as i32)]);
    for command in [libc::F_SETOWN, F_SETOWN_EX] {
        refused.add_if(&[libc::SYS_fcntl], &[(1, Eq, command)]);
    }
    for request in [FIOSETOWN, SIOCSPGRP] {
        refused.add_if(&[libc::SYS_ioctl], &[(1, Eq, request)]);
    }
}

/// Builds a filter that answers as an older kernel would, so that programs fall back to calls that
/// the other rules cover.
///
/// A filter cannot inspect the flags of `clone3` or `openat2`. Newer calls, and x86-64's x32 numbers above them,
/// include other ways to change a file's attributes. And `fallocate` can fill a disk faster than a
/// keeper notices.
fn unsupported_calls(confinement: &Confinement) -> BpfProgram {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let instruction = |code: u32, k, skip_if_false| sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let fail_if = |comparison, number, errno: i32| {
        [
            instruction(BPF_JMP | comparison, number, 1),
            instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        ]
    };
    let mut program = vec![instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    program.extend(fail_if(BPF_JGE, FIRST_UNKNOWN_CALL, libc::ENOSYS));
    program.extend(fail_if(BPF_JEQ, libc::SYS_clone3 as u32, libc::ENOSYS));
    program.extend(fail_if(BPF_JEQ, libc::SYS_openat2 as u32, libc::ENOSYS));
    if confinement.runs_untrusted_code {
        program.extend(fail_if(
            BPF_JEQ,
            libc::SYS_fallocate as u32,
            libc::EOPNOTSUPP,
        ));
    }
    program.push(instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    program
}
