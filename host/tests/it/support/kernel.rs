//! Runs zmcp as if the kernel lacked a feature.

use std::{collections::BTreeMap, os::unix::process::CommandExt, process::Command};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Home;

pub fn without_landlock(home: &Home) -> Command {
    faking(home, libc::SYS_landlock_create_ruleset, libc::ENOSYS)
}

/// Runs zmcp with one system call stubbed out to return `errno`. Zero means success.
pub fn faking(home: &Home, call: libc::c_long, errno: i32) -> Command {
    faking_if(home, call, Vec::new(), errno)
}

/// As under WSL 2 with mirrored networking, which has taken the one seccomp listener for itself.
pub fn without_user_notification(home: &Home) -> Command {
    let flag = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let asks = SeccompCondition::new(
        1,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::MaskedEq(flag),
        flag,
    );
    let rule = SeccompRule::new(vec![asks.unwrap()]).unwrap();
    faking_if(home, libc::SYS_seccomp, vec![rule], libc::EBUSY)
}

fn faking_if(home: &Home, call: libc::c_long, rules: Vec<SeccompRule>, errno: i32) -> Command {
    let (missing, arch) = (
        SeccompAction::Errno(errno as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let calls = BTreeMap::from([(call, rules)]);
    let filter: BpfProgram = SeccompFilter::new(calls, SeccompAction::Allow, missing, arch)
        .unwrap()
        .try_into()
        .unwrap();
    let mut command = home.command();
    // SAFETY: applying a filter is two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error())
        })
    };
    command
}
