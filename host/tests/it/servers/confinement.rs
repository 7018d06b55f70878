//! An upstream's command in the sandbox.

use std::fs;

use serde_json::json;

use crate::support::{
    Client, Home, LATEST, assert_mentions, descendants, eventually, example, is_running,
};

fn confined(keys: &str) -> Home {
    let home = Home::new();
    let table = format!(
        "[upstreams.plain]\ncommand = [{:?}]\nexpose = ['*']",
        example("plain_server")
    );
    home.write("open/a", "open")
        .write("closed/a", "closed")
        .configure(&[&table, keys]);
    home
}

const DENIED: &str = if cfg!(target_os = "macos") {
    "Operation not permitted"
} else {
    "Permission denied"
};

#[test]
fn any_sandbox_key_confines_a_command_and_none_leaves_it_as_it_is() {
    for keys in ["", "sandbox = false\nread = []"] {
        assert_eq!(
            confined(keys)
                .serve()
                .text("read", json!({ "path": "closed/a" })),
            "closed"
        );
    }
    for keys in [
        "sandbox = true",
        "read = ['open']",
        "write = ['open']",
        "network = false",
        "programs = true",
        "memory = '1GiB'",
    ] {
        let refused = confined(keys)
            .serve()
            .call("read", json!({ "path": "closed/a" }));
        assert_mentions(
            &refused["content"].to_string(),
            &[DENIED, "[upstreams.plain]"],
        );
    }
}

#[test]
fn it_has_its_grants_a_home_that_lasts_and_nothing_else() {
    let home = confined("read = ['open']\nenv.OWN = 'own'");
    let mut client = Client::start(home.command().env("SECRET", "s"), LATEST);
    assert_eq!(client.text("read", json!({ "path": "open/a" })), "open");
    assert_eq!(
        client.call("write", json!({ "path": "open/a" }))["isError"],
        true
    );
    assert_eq!(
        client.text("run", json!({ "command": "cat zmcp.toml" })),
        "1"
    );
    let env = client.plain_status()["env"].take();
    assert_eq!(
        (&env["OWN"], env.get("SECRET"), env.get("ZMCP_START")),
        (&json!("own"), None, None)
    );
    let kept = format!("{}/kept", env["HOME"].as_str().unwrap());
    client.text("write", json!({ "path": kept }));
    client.finish();
    assert_eq!(
        home.serve().text("read", json!({ "path": kept })),
        "written"
    );
    assert_mentions(
        &home.run(&["check"]).output(),
        &["The upstream `plain` may use", "home/open"],
    );
}

#[test]
fn without_programs_it_cannot_start_one() {
    let refused = confined("programs = false")
        .serve()
        .call("run", json!({ "command": "true" }));
    assert_mentions(&refused["content"].to_string(), &[DENIED]);
}

#[test]
fn a_granted_file_that_is_replaced_can_still_be_read() {
    let home = confined("read = ['open/a']");
    let mut client = home.serve();
    assert_eq!(client.text("read", json!({ "path": "open/a" })), "open");
    home.replace(home.path("open/a"), "new");
    assert_eq!(client.text("read", json!({ "path": "open/a" })), "new");
}

#[test]
fn a_link_that_it_can_change_does_not_widen_its_sandbox() {
    let home = confined("write = ['open']");
    std::os::unix::fs::symlink(home.path("closed/a"), home.path("open/main.py")).unwrap();
    home.configure(&[&home.config_text().replacen("\"]", "\", 'open/main.py']", 1)]);
    assert_eq!(
        home.serve().call("read", json!({ "path": "closed/a" }))["isError"],
        true
    );
}

#[test]
#[cfg(target_os = "linux")]
fn all_its_processes_end_even_if_zmcp_is_killed() {
    let home = confined("write = ['open']");
    let mut client = home.serve();
    client.text(
        "run",
        json!({ "command": "setsid sh -c 'echo $$ > open/pid; exec sleep 600' >/dev/null &" }),
    );
    eventually("it has started", || {
        fs::read_to_string(home.path("open/pid")).is_ok_and(|pid| pid.ends_with('\n'))
    });
    let processes = descendants(client.child.id());
    assert_eq!(processes.len(), 3);
    client.signal("KILL");
    eventually("they have ended", || {
        !processes.iter().any(|&pid| is_running(pid))
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_can_change_its_first_line_gains_no_file_by_it() {
    use std::os::unix::fs::PermissionsExt;

    let home = Home::new();
    fs::create_dir(home.path("closed")).unwrap();
    fs::copy("/bin/sh", home.path("closed/shell")).unwrap();
    let run_with = |interpreter: &std::path::Path, access: &str| {
        let script = format!(
            "#!{}\nexec {:?}",
            interpreter.display(),
            example("plain_server")
        );
        home.write("open/server", script);
        fs::set_permissions(home.path("open/server"), fs::Permissions::from_mode(0o755)).unwrap();
        let grants = match access {
            "write" => format!("write = ['open']\nread = [{:?}]", example("plain_server")),
            _ => format!("read = ['open', {:?}]", example("plain_server")),
        };
        home.configure(&[
            "[upstreams.a]\ncommand = ['open/server']\nexpose = ['*']",
            &grants,
        ]);
        home.run(&["call", "echo"])
    };
    run_with("/bin/sh".as_ref(), "write").output();
    run_with(&home.path("closed/shell"), "read").output();
    assert_mentions(
        &run_with(&home.path("closed/shell"), "write").error(),
        &["ermission denied"],
    );
}
