//! `zmcp new`, `add`, `remove`, `check` and `completions`.

use std::fs;

use serde_json::json;

use crate::support::{
    Client, Home, LATEST, OutsideCrate, Ran, assert_mentions, commit_all, eventually, library,
    library_file, names, plugin_manifest,
};

fn as_author(home: &Home, arguments: &[&str]) -> Ran {
    Ran::of(home.author_command().args(arguments), "")
}

fn source_with(tool: &str) -> String {
    format!(
        "#[zmcp_plugin_api::tool]\nfn {tool}() {{}}\nzmcp_plugin_api::plugin!(tools = [{tool}]);"
    )
}

#[test]
fn any_folder_gives_a_usable_name_and_one_in_use_is_refused() {
    let home = Home::new();
    for (folder, library) in [
        ("2fa", "my_2fa"),
        ("match", "my_match"),
        ("a/b.c", "b_c"),
        ("時計", "my"),
    ] {
        assert_mentions(
            &as_author(&home, &["new", folder]).output(),
            &[&format!("`{library}`")],
        );
    }
    assert_mentions(
        &as_author(&home, &["new", "2fa"]).error(),
        &["not an empty folder"],
    );
}

#[test]
fn a_plugin_is_picked_from_a_workspace_at_a_git_url() {
    let (home, outside) = (
        Home::new(),
        OutsideCrate::new("[workspace]\nresolver = '3'\nmembers = ['left', 'right']"),
    );
    for name in ["left", "right"] {
        outside.write(&format!("{name}/Cargo.toml"), &plugin_manifest(name));
        outside.write(&format!("{name}/src/lib.rs"), &source_with(name));
    }
    commit_all(outside.path());

    let url = url::Url::from_file_path(outside.path())
        .unwrap()
        .to_string();
    assert_mentions(
        &as_author(&home, &["add", &url]).error(),
        &["--package: left, right"],
    );
    as_author(&home, &["add", &url, "--package", "right"]).output();
    assert_eq!(names(&home.serve().list("tools")), ["right"]);
}

#[test]
fn a_running_server_follows_each_save_that_compiles() {
    let (home, outside) = (Home::new(), OutsideCrate::plugin("watched", ""));
    outside.write("src/lib.rs", &source_with("first"));
    // The first build may wait for others, and for longer than a test waits for anything.
    as_author(&home, &["add", outside.path().to_str().unwrap()]).output();
    let mut client = home.serve_in("2025-11-25");
    let watching = Client::start(
        home.author_command()
            .args(["add", "--watch"])
            .arg(outside.path()),
        LATEST,
    );

    outside.write("src/lib.rs", "fn broken(");
    watching.wait_for_log("cargo failed, so nothing was added");
    assert_eq!(names(&client.list("tools")), ["first"]);
    outside.write("src/lib.rs", &source_with("second"));
    assert_eq!(
        client.receive()["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(client.text("second", json!({})), "Done.");
}

#[test]
fn what_is_no_plugin_replaces_nothing() {
    let home = Home::with(&["hello"]);
    let (good, broken) = (
        fs::read(library("hello")).unwrap(),
        home.path(&library_file("hello")),
    );
    for (contents, reason) in [
        (&good[..good.len() / 2], "truncated"),
        (&fs::read(library("foreign")).unwrap(), "ABI"),
    ] {
        fs::write(&broken, contents).unwrap();
        assert_mentions(
            &home.run(&["add", broken.to_str().unwrap()]).error(),
            &["was not added", reason],
        );
    }
    assert_mentions(
        &home.run(&["add", "~/home"]).error(),
        &["has no Cargo.toml"],
    );
    assert_mentions(
        &home.run(&["add", "~/nothing"]).error(),
        &["does not exist"],
    );
    assert_eq!(fs::read_dir(home.path("plugins")).unwrap().count(), 1);
    assert!(fs::read(home.plugin("hello")).unwrap() == good);
}

#[test]
fn remove_takes_a_plugin_from_a_running_server_and_keeps_its_data() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    client.text("settings", json!({}));
    assert_mentions(
        &home.run(&["remove", "other"]).error(),
        &["no plugin `other`", "sampler"],
    );
    assert_mentions(
        &home.run(&["remove", "sampler"]).output(),
        &["Removed", "Its data stays"],
    );
    eventually("the tools are gone", || client.list("tools") == json!([]));
    assert!(home.data("sampler/settings.json").exists());
}

#[test]
fn check_reports_every_problem_with_its_place_and_what_each_plugin_may_touch() {
    let home = Home::with(&["hello"]);
    assert_mentions(&home.check_expecting(0), &["Home: ", "say_hello("]);

    let config = "[server]\nnmae = 'a'\n[limits]\nresource_size = 4\ncall_timeout = 5\n[plugins.hello]\nnetwork = true\nenv = ['UNSET']";
    home.write("zmcp.toml", config)
        .write(&format!("plugins/{}", library_file("empty")), "")
        .write(
            "prompts/review.md",
            "---\narguments:\n  - name: a\n    requierd: true\n---\nText",
        )
        .write("resources/large.txt", "12345");
    assert_mentions(
        &home.check_expecting(5),
        &[
            if cfg!(windows) {
                "env = [\"UNSET\"]"
            } else {
                "network = true, env = [\"UNSET\"]"
            },
            "zmcp.toml:2: `server.nmae`",
            "zmcp.toml:5: `limits.call_timeout`: write a duration",
            &format!("{}: skipped: it is empty", library_file("empty")),
            "review.md:4:",
            "large.txt",
        ],
    );
}

#[test]
fn a_mistyped_command_gets_a_suggestion_unless_it_is_a_folder() {
    let home = Home::new();
    for (arguments, advice) in [
        (&["chek"][..], "did you mean `zmcp check`?"),
        (&["ad", "a", "b", "--watch"], "did you mean `zmcp add`?"),
        (&["plugin", "--json"], "did you mean `zmcp plugins`?"),
        (&["LIST"], "did you mean `zmcp list`?"),
        (&["rm", "hello"], "did you mean `zmcp remove`?"),
        (
            &["documents"],
            "neither a command nor a folder; `zmcp --help`",
        ),
        (&["./chek"], "does not exist"),
    ] {
        assert_mentions(&home.refusal(arguments), &[advice]);
    }
    home.write("lists/a.txt", "a");
    let mut client = Client::start(
        home.command().current_dir(home.path("")).arg("lists"),
        LATEST,
    );
    assert_eq!(names(&client.list("resources")), ["a.txt"]);
}

#[test]
#[cfg(unix)]
fn the_help_has_examples_and_bash_completes_commands() {
    let home = Home::new();
    assert_mentions(
        &home.run(&["--help"]).output(),
        &["Examples:", "zmcp new word-count"],
    );
    let script = home.run(&["completions", "bash"]).output()
        + "COMP_WORDS=(zmcp install cl); COMP_CWORD=2; _zmcp zmcp cl install; echo ${COMPREPLY[@]}";
    assert_eq!(
        Ran::of(&mut home.desktop_command("bash"), &script).output(),
        "claude-desktop claude-code cline\n"
    );
}
