//! `check` and a tool's hints say what is really in force.

use serde_json::{Value, json};

use crate::support::{
    Client, Home, LATEST, Ran, assert_hides, assert_mentions, eventually, faking, without_landlock,
};

#[test]
fn check_reports_what_a_worker_could_really_do() {
    let home = Home::with(&["hello"]);
    // This also fills the cache, after which no worker is needed to list the tools.
    assert_mentions(
        &home.run(&["check"]).output(),
        &["read = []", "network = false", "No problems"],
    );
    for (mut command, unenforced, untrue) in [
        (
            without_landlock(&home),
            "`read` and `write` are not enforced",
            "read = []",
        ),
        (
            faking(&home, libc::SYS_landlock_restrict_self, 0),
            "`read` and `write` are not enforced",
            "read = []",
        ),
        (
            faking(&home, libc::SYS_seccomp, libc::ENOSYS),
            "`network` and `programs` are not enforced",
            "network = false",
        ),
        (
            faking(&home, libc::SYS_seccomp, 0),
            "`network` and `programs` are not enforced",
            "network = false",
        ),
    ] {
        let checked = Ran::of(command.arg("check"), "");
        assert_mentions(
            &checked.stdout,
            &[unenforced, "this system cannot", "1 problem"],
        );
        assert_hides(&checked.stdout, &[untrue]);
        assert_eq!(checked.code, Some(1));
    }
    home.configure(&["plugins.hello.sandbox = false"]);
    assert_mentions(
        &Ran::of(without_landlock(&home).arg("check"), "").output(),
        &["sandbox = false"],
    );
}

#[test]
fn exec_refuses_to_run_where_the_sandbox_is_only_pretended() {
    let home = Home::with(&["exec"]);
    let mut client = Client::start(
        &mut faking(&home, libc::SYS_landlock_restrict_self, 0),
        LATEST,
    );
    let refusal = client.error("run_code", json!({ "language": "shell", "code": "true" }));
    assert_mentions(&refusal, &["sandbox = false"]);
}

#[test]
fn the_hints_and_the_description_of_exec_follow_its_grants() {
    const HARMLESS: &str = "no network and none of the user's files";
    let home = Home::with(&["exec"]);
    home.write("work/a", "");
    let mut client = home.serve();
    let hints = |tool: &Value| {
        json!([
            tool["annotations"]["destructiveHint"],
            tool["annotations"]["openWorldHint"]
        ])
    };
    for (grant, expected, words) in [
        ("", [false, false], HARMLESS),
        ("read = ['work']", [false, false], "only read what is in"),
        (
            "write = ['work']",
            [true, false],
            "change and delete what is in",
        ),
        ("network = true", [true, true], "use the network"),
        ("sandbox = false", [true, true], "all of the user's files"),
    ] {
        home.configure(&["[plugins.exec]", grant]);
        let mut tool = Value::Null;
        eventually(&format!("the description has `{words}`"), || {
            tool = client.listed("tools", "run_code");
            tool["description"].as_str().unwrap().contains(words)
        });
        assert_eq!(hints(&tool), json!(expected), "{grant}");
        assert_eq!(tool.to_string().contains(HARMLESS), grant.is_empty());
        assert_eq!(
            tool.to_string().contains("/home/work"),
            grant.contains("'work'")
        );
    }
    home.configure(&["plugins.exec.write = ['work']\ntools.run.from = 'exec.run_code'"]);
    assert_eq!(
        hints(&home.serve().listed("tools", "run")),
        json!([true, false])
    );
}

#[test]
fn a_plugin_that_is_given_a_network_that_it_did_not_ask_for_is_open_world() {
    let home = Home::with(&["filestore"]);
    let hints = |config| {
        home.configure(&[config])
            .serve()
            .listed("tools", "file_read")["annotations"]
            .take()
    };
    assert_eq!(
        hints("plugins.filestore.write = ['store']"),
        json!({ "readOnlyHint": true, "openWorldHint": false })
    );
    assert_eq!(
        hints("plugins.filestore.network = true"),
        json!({ "readOnlyHint": true, "openWorldHint": true })
    );
}
