//! The limits on one call of `exec`.

use super::*;
use crate::support::{assert_mentions, descendants, eventually};

fn exec(keys: &str) -> (Client, Home) {
    let home = Home::with(&["exec"]);
    (home.configure(&["[plugins.exec]", keys]).serve(), home)
}

/// Asserts that the script is ended with this reason, and that its output so far is returned.
#[track_caller]
fn assert_ended(keys: &str, script: &str, reason: &str) {
    let (mut client, home) = exec(keys);
    let script =
        format!("echo printed $((6 * 7)); echo warned $((6 * 8)) >&2\n{script}\nsleep 600");
    let error = shell(
        &mut client,
        &script.replace("WORK", home.path("work").to_str().unwrap()),
    );
    assert_mentions(&error.unwrap_err(), &[reason, "printed 42", "warned 48"]);
    assert_eq!(descendants(client.child.id()), [0; 0]);
    eventually("its folder is removed", || home.cached("tmp").is_empty());
}

#[test]
fn memory_that_forks_share_is_counted_once() {
    require_the_sandbox!();
    if !machine_runs("python3 -V") {
        return;
    }
    let code = "import os, time
shared = bytearray(b'x') * 60_000_000
for _ in range(8):
    if os.fork() == 0:
        CHANGE
        time.sleep(0.5); os._exit(0)
print([os.wait()[1] for _ in range(8)])";
    let (mut client, _home) = exec("memory = '300MB'");
    let output = shell(&mut client, &python(&code.replace("CHANGE", "pass")));
    assert_eq!(output.as_deref(), Ok("[0, 0, 0, 0, 0, 0, 0, 0]\n"));
    let copying = code.replace(
        "CHANGE",
        "shared[::4096] = bytes(len(shared[::4096])); time.sleep(600)",
    );
    assert_ended(
        "memory = '300MB'",
        &python(&copying),
        "`plugins.exec.memory`",
    );
}

#[test]
fn code_that_is_ended_for_time_or_for_its_processes_keeps_its_output() {
    require_the_sandbox!();
    assert_ended("settings.timeout_seconds = 3", "", "`timeout_seconds`");
    assert_ended(
        "timeout = '4s'",
        "setsid sleep 600 &",
        "`plugins.exec.timeout`",
    );
    assert_ended(
        "",
        "for n in $(seq 300); do sleep 600 & done",
        "256 processes",
    );
}

#[test]
fn disk_use_is_bounded_however_it_is_hidden() {
    require_the_sandbox!();
    let fill = "for n in 1 2 3 4 5 6; do head -c 5M /dev/zero >";
    let on_disk = rustix::fs::statfs(std::env::temp_dir()).unwrap().f_type != libc::TMPFS_MAGIC;
    for (script, applies) in [
        (format!("{fill}$n; done"), true),
        (format!("mkdir -m 300 closed; {fill}closed/$n; done"), true),
        (format!("{fill}/dev/shm/$n; done"), true),
        // Linux does not count what a process writes to a file system in memory.
        (format!("exec 5>gone; rm gone; {fill}&5; done"), on_disk),
        (format!("{fill}WORK/$n; done"), on_disk),
    ] {
        if applies {
            assert_ended(
                "disk = '20MB'\nwrite = ['work']",
                &script,
                "`plugins.exec.disk`",
            );
        }
    }
    let (mut client, _home) = exec("disk = '20MB'");
    let within = shell(
        &mut client,
        "head -c 15M /dev/zero >a; ln a b; sleep 0.2; echo kept",
    );
    assert_eq!(within.as_deref(), Ok("kept\n"));
    assert!(shell(&mut client, "fallocate -l 200M a").is_err());
    assert_ended("", "mkdir -p $(printf 'd/%.0s' $(seq 200))", "100 deep");
}

#[test]
fn the_folder_is_removed_whatever_was_done_to_it() {
    require_the_sandbox!();
    if !machine_runs("python3 -V") {
        return;
    }
    let code = "import os
os.symlink(KEPT, 'link'); os.mkfifo('pipe'); top = os.getcwd()
for name in 'closed', 'read-only': os.makedirs(name + '/inner'); open(name + '/inner/a', 'w').close()
os.chmod('closed/inner', 0); os.chmod('closed', 0); os.chmod('read-only/inner', 0o500)
for _ in range(DEPTH): os.mkdir('deep-1'); os.chdir('deep-1')
for folder in top, os.environ['HOME'], os.environ['TMPDIR']: os.chmod(folder, 0)";
    // `exec` would end code that nests this deeply.
    for (home, depth) in both_kinds_of_plugin("").iter().zip(["5", "5000"]) {
        let kept = home.write("kept/a", "").path("kept");
        let code = code
            .replace("KEPT", &format!("{kept:?}"))
            .replace("DEPTH", depth);
        let mut client = home.serve();
        shell(&mut client, &python(&code)).unwrap();
        client.finish();
        assert_eq!(home.cached("tmp").first(), None);
        assert!(kept.join("a").exists());
    }
}
