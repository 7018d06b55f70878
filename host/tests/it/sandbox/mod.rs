//! The sandbox. Every file, socket and process that a plugin is aimed at is the test's own.

use std::{
    fmt::Display,
    fs,
    net::{TcpListener, UdpSocket},
    os::unix::net::{UnixDatagram, UnixListener},
    path::Path,
};

use serde_json::json;

use crate::support::{Client, Home, machine_runs};

fn may(client: &mut Client, action: &str, target: impl Display) -> bool {
    let result = client.call(
        "attempt",
        json!({ "action": action, "target": target.to_string() }),
    );
    let is_denial = ["Permission denied", "not permitted"]
        .iter()
        .any(|denial| result.to_string().contains(denial));
    assert!(
        result["isError"] == false || is_denial,
        "{action} {target} failed for another reason: {result}"
    );
    !is_denial
}

/// Whether it may read and whether it may write the file `a` in a folder, which is made here.
fn access(client: &mut Client, folder: &Path) -> (bool, bool) {
    let file = folder.join("a");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&file, "original"))
        .unwrap();
    let (reads, writes) = (
        may(client, "read", file.display()),
        may(client, "write", file.display()),
    );
    assert_eq!(fs::read_to_string(&file).unwrap() == "written", writes);
    assert_eq!(
        (
            may(client, "list", folder.display()),
            may(client, "remove", file.display())
        ),
        (reads, writes)
    );
    (reads, writes)
}

/// Whether it may reach listeners of each kind.
fn reaches_sockets(client: &mut Client, home: &Home) -> [bool; 4] {
    let folder = tempfile::tempdir_in(&home.user).unwrap();
    let (stream, datagram) = (folder.path().join("s"), folder.path().join("d"));
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let _unix = (
        UnixListener::bind(&stream).unwrap(),
        UnixDatagram::bind(&datagram).unwrap(),
    );
    [
        may(
            client,
            "tcp",
            format!("127.0.0.1:{}", tcp.local_addr().unwrap().port()),
        ),
        may(client, "udp", udp.local_addr().unwrap()),
        may(client, "unix", stream.display()),
        may(client, "unix_datagram", datagram.display()),
    ]
}

/// Older Linux kernels lack parts of the sandbox, and zmcp then says so.
fn is_fully_enforced() -> bool {
    let home = Home::with(&["faulty"]);
    let log = home.serve().finish();
    log.lines()
        .find(|line| cfg!(target_os = "linux") && line.contains("this system cannot"))
        .inspect(|gap| eprintln!("skipped: {gap}"))
        .is_none()
}

macro_rules! require_the_sandbox {
    () => {
        if !crate::sandbox::is_fully_enforced() {
            return assert!(
                std::env::var_os("CI").is_none(),
                "CI must be able to test the sandbox"
            );
        }
    };
}

#[cfg(target_os = "linux")]
mod denials;
mod exec;
mod grants;
mod hosts;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "linux")]
mod outside;
#[cfg(target_os = "linux")]
mod programs;
mod replaced;
mod secret_store;
mod web;

/// Runs a script with `exec`, or else with the faulty plugin. Returns its output, or its errors.
fn shell(client: &mut Client, script: &str) -> Result<String, String> {
    let script = format!("set -e\n{script}");
    if !client.tools().contains(&"run_code".to_owned()) {
        let result = client.call("attempt", json!({ "action": "shell", "target": script }));
        let text = crate::support::text(&result);
        return if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        };
    }
    let result = client.call("run_code", json!({ "language": "shell", "code": script }));
    let ran = &result["structuredContent"];
    match ran["stdout"].as_str() {
        Some(output) if ran["exit_status"] == 0 => Ok(output.to_owned()),
        _ => Err(crate::support::text(&result)),
    }
}

/// A script that runs Python code.
fn python(code: &str) -> String {
    format!("cat >script.py <<'PYTHON'\n{code}\nPYTHON\npython3 script.py")
}

/// `exec`, and an ordinary plugin with `programs`, each with these keys in its table.
fn both_kinds_of_plugin(keys: &str) -> [Home; 2] {
    ["exec", "faulty"].map(|name| {
        let home = Home::with(&[name]);
        home.configure(&[&format!("[plugins.{name}]\nprograms = true"), keys]);
        home
    })
}
