//! Nothing outside a plugin's own folders can be changed.

use std::{
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::PathBuf,
};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::*;
use crate::support::{LATEST, Ran, assert_mentions, faking, without_user_notification};

fn private_file(home: &Home, name: &str) -> PathBuf {
    let file = home.write(name, "key").path(name);
    fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    file
}

/// Any change to a file's metadata also changes this time.
fn changed_at(path: &Path) -> (i64, i64) {
    path.metadata()
        .map(|of| (of.ctime(), of.ctime_nsec()))
        .unwrap()
}

/// Runs each Python expression, and returns those that did not raise `PermissionError`.
fn allowed(client: &mut Client, setup: &str, expressions: &[&str]) -> Vec<String> {
    let code = format!(
        "import ctypes, fcntl, os, resource, socket
libc = ctypes.CDLL(None, use_errno=True)
def syscall(*arguments):
    if libc.syscall(*arguments) < 0: raise OSError(ctypes.get_errno(), 'failed')
{setup}
for expression in {}:
    try: eval(expression)
    except PermissionError: continue
    print(expression)",
        json!(expressions)
    );
    shell(client, &python(&code))
        .unwrap()
        .lines()
        .map(Into::into)
        .collect()
}

#[test]
fn a_plugin_changes_modes_owners_and_times_only_where_it_may_write() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let [outside, readable, writable] =
        ["../id_rsa", "resources/a", "work/a"].map(|name| private_file(&home, name));
    symlink(&outside, home.path("work/link")).unwrap();
    let before = [&outside, &readable].map(|file| changed_at(file));
    let mut client = home.configure(&["plugins.faulty.write = ['work']"]).serve();
    for action in ["chmod", "chown", "touch"] {
        for refused in [
            &outside,
            &readable,
            &home.path("work/link"),
            &home.path("work/.."),
        ] {
            assert!(
                !may(&mut client, action, refused.display()),
                "{action} {refused:?}"
            );
        }
        assert!(may(&mut client, action, writable.display()), "{action}");
    }
    assert!(may(&mut client, "copy", readable.display()));
    assert_eq!([&outside, &readable].map(|file| changed_at(file)), before);
    let changed = writable.metadata().unwrap();
    assert_eq!((changed.mode() & 0o777, changed.mtime()), (0o666, 0));
}

#[test]
fn programs_change_no_metadata_outside_and_read_no_attribute_there() {
    require_the_sandbox!();
    if !machine_runs("python3 -V") {
        return;
    }
    for home in both_kinds_of_plugin("read = ['resources']") {
        let [outside, readable] =
            ["../id_rsa", "resources/a"].map(|name| private_file(&home, name));
        for file in [&outside, &readable] {
            setxattr(file, "user.note", b"private", XattrFlags::empty()).unwrap();
        }
        let before = [&outside, &readable].map(|file| changed_at(file));
        let mut client = home.serve();
        let changes = [
            "os.chmod(path, 0o666)",
            "os.chown(path, -1, os.getgid())",
            "os.utime(path, (1, 2))",
            "os.utime(path)",
            "os.setxattr(path, 'user.note', b'changed')",
            "os.removexattr(path, 'user.note')",
        ];
        for path in [
            format!("{outside:?}"),
            format!("os.path.relpath({outside:?})"),
            format!("os.symlink({outside:?}, 'link') or 'link'"),
            format!("f'/proc/self/fd/{{os.open({outside:?}, os.O_PATH)}}'"),
            format!("{readable:?}"),
            format!("os.open({readable:?}, os.O_RDONLY)"),
        ] {
            assert_eq!(
                allowed(&mut client, &format!("path = {path}"), &changes),
                [""; 0],
                "{path}"
            );
        }
        let own = "open('own', 'w').close(); path = 'own'";
        assert_eq!(allowed(&mut client, own, &changes), changes);
        let others = [
            "os.getxattr(outside, 'user.note')",
            "os.getxattr(os.open(outside, 3), 'user.note')",
            "os.listxattr(outside, follow_symlinks=False)",
            "os.chmod('id_rsa', 0o666, dir_fd=os.open(os.path.dirname(outside), os.O_PATH))",
            "os.utime(outside, (1, 2), follow_symlinks=False)",
            // This is `chattr`'s FS_IOC_SETFLAGS.
            "fcntl.ioctl(open(readable), 0x40086602, fcntl.ioctl(open(readable), 0x80086601, bytes(8)))",
        ];
        let setup = format!("outside, readable = {outside:?}, {readable:?}");
        assert_eq!(allowed(&mut client, &setup, &others), [""; 0]);
        let listed = format!("ls -la {:?} 2>&1 >/dev/null", home.path("resources"));
        assert_eq!(shell(&mut client, &listed).as_deref(), Ok(""));
        let setuid = "touch program; chmod 6755 program; stat -c %a program";
        assert_eq!(shell(&mut client, setuid).as_deref(), Ok("755\n"));
        let read = format!(
            "import os; print(os.listxattr({readable:?}), os.getxattr({readable:?}, 'user.note'))"
        );
        assert_mentions(
            &shell(&mut client, &python(&read)).unwrap(),
            &["'user.note'", "b'private'"],
        );
        assert_eq!([&outside, &readable].map(|file| changed_at(file)), before);
        assert_eq!(getxattr(&outside, "user.note", &mut [0u8; 16]), Ok(7));
    }
}

#[test]
fn swapping_a_link_while_the_mode_changes_reaches_nothing_outside() {
    require_the_sandbox!();
    if !machine_runs("python3 -V") {
        return;
    }
    let [home, _] = both_kinds_of_plugin("");
    let outside = private_file(&home, "../id_rsa");
    let before = changed_at(&outside);
    let code = format!(
        "import os
open('own', 'w').close(); os.symlink('own', 'link')
if os.fork() == 0:
    os.closerange(0, 3)
    while True:
        for target in 'own', {outside:?}: os.symlink(target, 'next'); os.rename('next', 'link')
outcomes = [0, 0]
while min(outcomes) < 500:
    try: os.chmod('link', 0o666); outcomes[0] += 1
    except PermissionError: outcomes[1] += 1
    except FileNotFoundError: pass"
    );
    shell(&mut home.serve(), &python(&code)).unwrap();
    assert_eq!(changed_at(&outside), before);
}

#[test]
fn programs_cannot_renice_pin_or_inspect_the_server() {
    require_the_sandbox!();
    if !machine_runs("python3 -V") {
        return;
    }
    let attempts = [
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setaffinity(pid, list(os.sched_getaffinity(0))[:1])",
        "os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))",
        "resource.prlimit(pid, resource.RLIMIT_NOFILE, (100, 100))",
        &format!("syscall({}, 1, pid, 3 << 13)", libc::SYS_ioprio_set),
        "open(f'/proc/{pid}/cmdline')",
    ];
    for home in both_kinds_of_plugin("") {
        let mut client = home.serve();
        // The parent of a plugin's shell is its worker, and the worker's parent is its keeper.
        let keeper = "parent = lambda pid: int(open(f'/proc/{pid}/stat').read().split()[3])\npid = parent(parent(os.getppid()))";
        for outside in [&format!("pid = {}", client.child.id()), keeper] {
            assert_eq!(
                allowed(&mut client, outside, &attempts),
                [""; 0],
                "{outside}"
            );
        }
        let group = ["os.setpriority(os.PRIO_PGRP, 0, 19)"];
        assert_eq!(allowed(&mut client, "", &group), [""; 0]);
        assert_eq!(
            allowed(&mut client, "pid = os.getpid()", &attempts),
            attempts
        );
    }
}

#[test]
fn shared_memory_and_unix_sockets_are_private_to_the_worker() {
    require_the_sandbox!();
    if !machine_runs("python3 -V") {
        return;
    }
    let shared = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    fs::write(&shared, "outside").unwrap();
    for home in both_kinds_of_plugin("write = ['work']") {
        let socket = home.write("work/.keep", "").path("work/socket");
        let _listener = UnixListener::bind(&socket).unwrap();
        let mut client = home.serve();
        let script = format!("! cat {0:?}; echo inside >{0:?}; cat {0:?}", shared.path());
        assert_eq!(shell(&mut client, &script).as_deref(), Ok("inside\n"));
        let attempts = [
            "unix().connect(outside)",
            "os.symlink(outside, 'soft') or unix().connect('soft')",
            "os.link(outside, 'hard') or unix().connect('hard')",
            "unix().bind(outside + '2')",
            "unix().bind(f'\\0zmcp-test-{os.getpid()}')",
            "unix().bind('own') or unix().connect('own')",
        ];
        let setup = format!(
            "outside, kept = {socket:?}, []\nunix = lambda: kept.append(socket.socket(socket.AF_UNIX)) or kept[-1]"
        );
        assert_eq!(allowed(&mut client, &setup, &attempts), attempts[5..]);
    }
    assert_eq!(fs::read_to_string(shared).unwrap(), "outside");
}

#[test]
fn a_system_with_no_broker_is_stricter_and_check_says_so() {
    require_the_sandbox!();
    let home = Home::with(&["faulty", "exec"]);
    let outside = private_file(&home, "../id_rsa");
    home.configure(&["plugins.faulty.network = ['127.0.0.1']"]);
    let unreadable_memory = |home: &Home| faking(home, libc::SYS_process_vm_readv, libc::EPERM);
    for system in [without_user_notification, unreadable_memory] {
        let mut client = Client::start(&mut system(&home), LATEST);
        assert!(!may(&mut client, "chmod", outside.display()));
        assert!(!may(&mut client, "chmod", "."));
        assert_eq!(reaches_sockets(&mut client, &home), [false; 4]);
        assert_eq!(shell(&mut client, "echo a >a; cat a").as_deref(), Ok("a\n"));
        let renice = format!("renice -n 5 -p {}", client.child.id());
        assert_mentions(
            &shell(&mut client, &renice).unwrap_err(),
            &["Permission denied"],
        );
        assert_mentions(
            &Ran::of(system(&home).arg("check"), "").output(),
            &[
                "This system cannot check",
                "So it is stricter",
                "no network (this system",
            ],
        );
    }
}
