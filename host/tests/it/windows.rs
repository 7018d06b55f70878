//! What is particular to Windows.

use std::{fs, process::Command};

use serde_json::json;

use crate::support::{
    Client, Home, LATEST, Ran, assert_hides, assert_mentions, example, library, names, repository,
    zmcp,
};

/// Puts the stand-in for cargo where rustup puts the real one, which is not in `PATH`.
fn with_cargo(home: &Home, mut command: Command) -> Command {
    home.write(
        "../.cargo/bin/cargo.exe",
        fs::read(example("stub_cargo")).unwrap(),
    );
    command
        .env("PATH", r"C:\Windows\System32")
        .env("STUB_BUILD", library("hello").parent().unwrap());
    command
}

fn launcher(home: &Home, folder: &str) -> Command {
    let script = format!("{folder}/zmcp.cmd");
    home.write(&script, fs::read(repository().join("zmcp.cmd")).unwrap());
    home.desktop_command(home.path(&script))
}

#[test]
fn beside_the_binary_the_script_serves_its_folder_and_passes_on_arguments_and_the_status() {
    let home = Home::new();
    home.write("an archive/zmcp.exe", fs::read(zmcp()).unwrap())
        .write(
            "an archive/plugins/hello.dll",
            fs::read(library("hello")).unwrap(),
        )
        .write("my files/a.txt", "");
    let mut command = launcher(&home, "an archive");
    let mut client = Client::start(command.arg(home.path("my files")), LATEST);
    assert_eq!(client.text("echo", json!({ "message": "hi" })), "hi");
    assert_eq!(client.listed("resources", "a.txt")["size"], 0);
    client.finish();

    let ran = Ran::of(
        launcher(&home, "an archive").args(["call", "no_such_tool"]),
        "",
    );
    assert_mentions(&ran.error(), &["no_such_tool"]);
    assert_mentions(
        &Ran::of(&mut launcher(&home, "empty"), "").error(),
        &["neither zmcp.exe nor"],
    );
}

#[test]
fn in_a_checkout_the_script_builds_once_and_keeps_stdout_for_zmcp() {
    let home = Home::new();
    home.write("a checkout/host/Cargo.toml", "")
        .write("a checkout/plugins/.keep", "");
    let mut without_cargo = launcher(&home, "a checkout");
    without_cargo.env("PATH", r"C:\Windows\System32");
    assert_mentions(&Ran::of(&mut without_cargo, "").error(), &["rustup.rs"]);

    for builds in [true, false] {
        let mut client = Client::start(
            &mut with_cargo(&home, launcher(&home, "a checkout")),
            LATEST,
        );
        assert_eq!(client.text("echo", json!({ "message": "hi" })), "hi");
        assert_eq!(client.finish().contains("compiling"), builds);
    }
}

#[test]
fn add_finds_cargo_and_the_crate_of_a_workspace_that_it_is_given() {
    let home = Home::new();
    home.write("crates/hello/Cargo.toml", "");
    let mut command = with_cargo(&home, home.command());
    let added = Ran::of(
        command
            .current_dir(home.path(""))
            .args(["add", r"crates\hello"]),
        "",
    );
    assert_mentions(&added.output(), &["plugins/hello.dll"]);
    assert!(names(&home.serve().list("tools")).contains(&"say_hello"));
}

#[test]
fn add_and_check_say_that_there_is_no_sandbox_and_exec_does_not_run_without_consent() {
    const NONE: &str = "zmcp has no sandbox on Windows";
    let home = Home::new();
    let added = home
        .run(&["add", library("exec").to_str().unwrap()])
        .output();
    assert_mentions(&added, &["may use all of your files", NONE]);
    let checked = home.run(&["check"]);
    assert_mentions(&checked.stdout, &[NONE, "sandbox = false", "1 problem"]);
    assert_hides(&(added + &checked.stdout), &[r"\\?\", "Landlock"]);

    let code = json!({ "language": "python", "code": "print(6 * 7)" });
    assert_mentions(
        &home.serve().error("run_code", code.clone()),
        &["sandbox = false"],
    );
    home.configure(&["plugins.exec.sandbox = false"])
        .run(&["check"])
        .output();
    assert_mentions(&home.serve().text("run_code", code), &["42"]);
}
