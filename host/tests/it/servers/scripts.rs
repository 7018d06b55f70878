//! Script plugins that need no packages. `real_packages.rs` has those that do.

use std::fs;

use serde_json::json;

use crate::support::{
    Client, Home, LATEST, Ran, as_people_save, assert_hides, assert_mentions, eventually,
    machine_runs,
};

pub const PYTHON: &str = include_str!("../../scripts/plugin.py");
pub const JAVASCRIPT: &str = include_str!("../../scripts/plugin.mjs");

const PYTHON_COMMAND: &str = if cfg!(windows) { "python" } else { "python3" };

fn has_python() -> bool {
    machine_runs(&format!("{PYTHON_COMMAND} --version"))
}

fn header(comment: &str, lines: &str) -> String {
    let lines = ["/// script"]
        .into_iter()
        .chain(lines.lines())
        .chain(["///"]);
    lines.map(|line| format!("{comment} {line}\n")).collect()
}

#[test]
fn a_dropped_script_is_served_with_only_what_its_header_asks_for() {
    for (file, source, comment, runtime) in [
        ("time.py", PYTHON, "#", PYTHON_COMMAND),
        ("a.mjs", JAVASCRIPT, "//", "node"),
        ("a b.JS", JAVASCRIPT, "//", "node"),
    ] {
        if !machine_runs(&format!("{runtime} --version")) {
            continue;
        }
        let home = Home::new();
        let mut client = home.write("open/a", "open").serve();
        let source = header(comment, "[tool.zmcp]\nread = ['~/home/open']") + source;
        home.write(&format!("plugins/{file}"), source);
        eventually("it is served", || client.tools().contains(&"read".into()));
        assert_eq!(
            client.text("read", json!({ "path": home.path("open/a") })),
            "open"
        );
        let refused = client.call("read", json!({ "path": home.path("plugins").join(file) }));
        assert_eq!(refused["isError"], cfg!(unix));
    }
}

#[test]
fn an_edit_is_live_and_a_broken_one_leaves_the_last_good_version() {
    if !has_python() {
        return;
    }
    let home = Home::new();
    let (mut client, file) = (
        home.write("plugins/a.py", PYTHON).serve(),
        home.path("plugins/a.py"),
    );
    assert_eq!(client.text("version", json!({})), "first");
    home.replace(file.clone(), PYTHON.replace("first", "second"));
    eventually("the edit is live", || {
        client.text("version", json!({})) == "second"
    });

    home.replace(file.clone(), "def broken(:\n");
    assert_mentions(
        &client.wait_for_log("the last good version stays"),
        &["plugins/a.py\", line 1", "SyntaxError"],
    );
    assert_mentions(
        &client.error("exit", json!({})),
        &["The plugin `a` exited with status 3"],
    );
    assert_eq!(client.text("version", json!({})), "second");
    client.wait_for_log("[a] called version");

    fs::remove_file(file).unwrap();
    client.wait_for_tools(&[]);
}

#[test]
fn its_table_applies_as_for_a_library() {
    if !has_python() {
        return;
    }
    let home = Home::new();
    let asks = header("#", "[tool.zmcp]\nread = ['~/home/open']\nenv = ['COLOUR']");
    home.write("plugins/a.py", asks + PYTHON)
        .write("open/a", "open");
    let mut client = Client::start(
        home.command().env("COLOUR", "red").env("SHAPE", "round"),
        LATEST,
    );
    let variable = |client: &mut Client, tool, name| client.text(tool, json!({ "name": name }));
    assert_eq!(
        ["COLOUR", "SHAPE"].map(|name| variable(&mut client, "variable", name)),
        ["red", "unset"]
    );
    client.text("keep", json!({}));
    assert!(home.data("a/kept").exists());
    assert_eq!(client.call("run", json!({}))["isError"], cfg!(unix));

    home.edit(
        &client,
        &["[plugins.a]\nprefix = 'p'\nread = []\nenv = ['SHAPE']\nprograms = true\nsettings.n = 1"],
    );
    let values =
        ["COLOUR", "SHAPE", "ZMCP_SETTINGS"].map(|name| variable(&mut client, "p_variable", name));
    assert_eq!(values, ["unset", "round", r#"{"n":1}"#]);
    assert_eq!(client.text("p_run", json!({})), "0");
    assert_eq!(
        client.call("p_read", json!({ "path": home.path("open/a") }))["isError"],
        cfg!(unix)
    );
}

#[test]
fn a_disabled_script_is_never_run_and_a_copy_of_it_is_not_served() {
    if !has_python() {
        return;
    }
    let home = Home::new();
    let source = format!("open('ran', 'w')\n{PYTHON}");
    home.write("plugins/a.py", &source).run(&["list"]).output();
    fs::remove_file(home.data("a/ran")).unwrap();
    home.write("plugins/backup.py", &source)
        .configure(&["[plugins.a]\nenabled = false"]);
    let checked = home.run(&["check"]).stdout;
    assert_mentions(
        &checked,
        &["backup.py: skipped", "without the config of the plugin `a`"],
    );
    assert!(!home.data("a/ran").exists());
}

#[test]
fn a_cached_script_is_listed_without_being_run() {
    if !has_python() {
        return;
    }
    let home = Home::new();
    home.write("plugins/a.py", format!("open('ran', 'w')\n{PYTHON}"))
        .run(&["list"])
        .output();
    fs::remove_file(home.data("a/ran")).unwrap();
    let mut client = home.serve();
    assert_eq!(client.tools().len(), 6);
    client.finish();
    assert!(!home.data("a/ran").exists());
}

#[test]
fn a_script_works_however_it_was_saved() {
    if !has_python() {
        return;
    }
    let source = header("#", "[tool.zmcp]\nenv = ['COLOUR']") + &PYTHON.replace("first", "é");
    for bytes in as_people_save(&source) {
        let home = Home::new();
        let mut client = Client::start(
            home.write("plugins/A.PY", bytes)
                .command()
                .env("COLOUR", "red"),
            LATEST,
        );
        assert_eq!(client.text("version", json!({})), "é");
        assert_eq!(client.text("variable", json!({ "name": "COLOUR" })), "red");
    }
}

#[test]
fn a_mistake_in_a_header_is_named_with_its_line_and_nothing_runs() {
    for (source, parts) in [
        (
            header("#", "[tool.zmcp]\nsandbox = false"),
            ["line 3", "`sandbox`"],
        ),
        (header("#", "dependencies = 'a'"), ["line 2", "sequence"]),
        (
            header("#", "[[tool.uv.index]]\nurl = 'https://a.test'"),
            ["line 1", "`tool.uv.index`"],
        ),
        (
            header("#", "dependencies = ['a @ file:///a']"),
            ["a @ file:///a", "`allow_scripts`"],
        ),
        (
            header("#", "[tool.zmpc]\nread = []"),
            ["[tool.zmpc]", "did you mean"],
        ),
        (header("#", "dependences = []"), ["line 2", "`dependences`"]),
        (
            "\n# /// script\n# dependencies = []\nimport a".into(),
            ["line 2", "does not end with"],
        ),
    ] {
        let home = Home::new();
        assert_mentions(
            &home.write("plugins/a.py", source).run(&["check"]).stdout,
            &parts,
        );
        assert!(!home.data("a").exists());
    }
}

#[test]
fn a_missing_runtime_is_a_problem_that_says_how_to_get_it() {
    let installed = [
        "/usr/bin",
        "/usr/local/bin",
        "/opt/homebrew/bin",
        "/home/linuxbrew/.linuxbrew/bin",
    ];
    if installed
        .iter()
        .any(|folder| std::path::Path::new(folder).join("uv").exists())
    {
        return eprintln!("skipped: uv is installed for every user");
    }
    let home = Home::new();
    home.write("plugins/a.py", header("#", "dependencies = ['fastmcp']"));
    assert_mentions(
        &home.run(&["check"]).stdout,
        &["a.py: skipped", "needs uv", "docs.astral.sh/uv"],
    );
    assert_mentions(&home.run(&["add", "pypi:b"]).error(), &["needs uv"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_runtime_is_found_where_people_install_it() {
    if !machine_runs("test -x /usr/bin/node") {
        return;
    }
    let home = Home::new();
    for (version, target) in [("v9.0.0", "/bin/false"), ("v22.1.0", "/usr/bin/node")] {
        let folder = home
            .user
            .join(".nvm/versions/node")
            .join(version)
            .join("bin");
        fs::create_dir_all(&folder).unwrap();
        crate::support::symlink(target, folder.join("nodejs-from-nvm")).unwrap();
    }
    for keys in ["", "sandbox = true"] {
        let table = "[upstreams.a]\ncommand = ['nodejs-from-nvm', 'a.mjs']\nexpose = ['*']";
        home.write("a.mjs", JAVASCRIPT).configure(&[table, keys]);
        assert_eq!(home.serve().text("version", json!({})), "first");
    }
}

#[test]
fn add_verifies_a_script_and_writes_its_grants() {
    if !has_python() {
        return;
    }
    let home = Home::new();
    home.write("good.py", PYTHON)
        .write("bad.py", "import no_such_module")
        .write("open/a", "open");
    let add = |arguments: &[&str]| {
        Ran::of(
            home.command()
                .current_dir(home.path(""))
                .arg("add")
                .args(arguments),
            "",
        )
    };
    assert_mentions(
        &add(&["bad.py", "--read", "open"]).error(),
        &["bad.py was not added", "no_such_module"],
    );
    assert!(
        !home.path("zmcp.toml").exists()
            && fs::read_dir(home.path("plugins")).unwrap().count() == 0
    );

    assert_mentions(
        &add(&["good.py", "--name", "b", "--read", "open"]).output(),
        &["plugins/b.py", "version"],
    );
    assert_mentions(&home.config_text(), &["[plugins.b]", "home/open"]);
    assert_eq!(
        home.serve()
            .text("read", json!({ "path": home.path("open/a") })),
        "open"
    );
    assert_hides(
        &add(&["good.py", "--env", "KEY=hunter2"]).error(),
        &["hunter2"],
    );
    assert_mentions(
        &home.run(&["remove", "b"]).output(),
        &["Removed", "plugins/b.py"],
    );
}

#[test]
fn a_script_that_does_not_serve_or_that_spoils_a_reply_is_told_so() {
    if !has_python() {
        return;
    }
    let home = Home::new();
    assert_mentions(
        &home.write("plugins/a.py", "pass").run(&["check"]).stdout,
        &["server.run()"],
    );
    home.write(
        "plugins/a.py",
        "print('working...', end='')\nprint('{\"result\":{}}')\n".to_owned() + PYTHON,
    );
    home.serve().wait_for_log("print to stderr");
}
