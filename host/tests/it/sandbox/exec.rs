//! The bundled plugin `exec`.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{Client, Home, text};

fn run_code(client: &mut Client, language: &str, code: &str) -> Value {
    client
        .text("run_code", json!({ "language": language, "code": code }))
        .parse()
        .unwrap()
}

#[test]
fn exec_runs_each_language_without_the_network_or_the_users_files() {
    let home = Home::with(&["exec"]);
    let secret = home.write("secret", "s").path("secret");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = home.serve();
    for (language, code) in [
        ("python", "print(6 * 7)"),
        ("javascript", "console.log(6 * 7)"),
        ("shell", "touch a && echo $((6 * 7))"),
    ] {
        // Not every machine has the first two.
        let result = client.call("run_code", json!({ "language": language, "code": code }));
        if language == "shell" || !text(&result).starts_with("There is no") {
            assert_eq!(
                result["structuredContent"],
                json!({ "stdout": "42\n", "stderr": "", "exit_status": 0 }),
                "{result}"
            );
        }
    }
    let (port, host, data) = (
        listener.local_addr().unwrap().port(),
        client.child.id(),
        home.data("exec"),
    );
    for attempt in [
        format!("cat {secret:?}"),
        format!("chmod 0 {secret:?}"),
        format!("touch -c {secret:?}"),
        format!("mkdir -p {data:?}"),
        format!("kill -0 {host}"),
        format!(": </dev/tcp/127.0.0.1/{port}"),
    ] {
        assert_ne!(
            run_code(&mut client, "shell", &attempt)["exit_status"],
            0,
            "{attempt}"
        );
    }
    assert_ne!(secret.metadata().unwrap().permissions().mode() & 0o777, 0);
}

#[test]
fn nothing_that_exec_started_or_wrote_outlives_its_call() {
    let home = Home::with(&["exec"]);
    let mut client = home.serve();
    // Only Linux can end a program that has left its process group.
    let code = if cfg!(target_os = "linux") {
        "setsid sleep 600 & echo $! $PWD"
    } else {
        "sleep 600 & echo $! $PWD"
    };
    let ran = run_code(&mut client, "shell", code);
    let (pid, folder) = ran["stdout"]
        .as_str()
        .unwrap()
        .trim()
        .split_once(' ')
        .unwrap();
    assert!(!crate::support::is_running(pid.parse().unwrap()) && !fs::exists(folder).unwrap());
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_sandbox_exec_runs_only_where_the_config_says_so() {
    use crate::support::{LATEST, assert_mentions, without_landlock};

    let home = Home::with(&["exec"]);
    let code = json!({ "language": "shell", "code": "echo ran" });
    assert_mentions(
        &Client::start(&mut without_landlock(&home), LATEST).error("run_code", code.clone()),
        &["sandbox = false"],
    );
    home.write("zmcp.toml", "[plugins.exec]\nsandbox = false");
    assert_mentions(
        &Client::start(&mut without_landlock(&home), LATEST).text("run_code", code),
        &["ran"],
    );
}
