//! The bundled plugins of a package, which are in `bundled/` beside its program. `.ci/smoke` tries the
//! real packages.

use std::{fs, process::Command};

use serde_json::json;

use crate::support::{Client, Home, LATEST, Ran, assert_mentions, library, library_file, zmcp};

/// Returns a command for a zmcp in the folder `package`, which has these plugins.
fn packaged(home: &Home, plugins: &[&str]) -> Command {
    for name in plugins {
        home.write(
            &format!("package/bundled/{}", library_file(name)),
            fs::read(library(name)).unwrap(),
        );
    }
    let program = home
        .write("package/LICENSE", "")
        .path("package")
        .join(zmcp().file_name().unwrap());
    if !program.exists() {
        // A program that this process had open for writing could be "busy" to run.
        match cfg!(unix) {
            true => assert!(
                Command::new("cp")
                    .arg(zmcp())
                    .arg(&program)
                    .status()
                    .unwrap()
                    .success()
            ),
            false => _ = fs::copy(zmcp(), &program).unwrap(),
        }
    }
    let mut command = home.desktop_command(program);
    command
        .env("ZMCP_HOME", home.path(""))
        .current_dir(home.path(""));
    command
}

#[test]
fn a_bundled_plugin_is_inactive_until_it_is_added_by_name() {
    let home = Home::new();
    // A folder that only has its name does not count.
    home.write("filestore/notes.md", "");
    assert_eq!(
        Client::start(&mut packaged(&home, &["filestore"]), LATEST).tools(),
        [""; 0]
    );
    let add = |name| Ran::of(packaged(&home, &[]).args(["add", name]), "");
    assert_mentions(&add("filestore").output(), &["Added", "file_write"]);
    home.serve()
        .text("file_write", json!({ "path": "a", "content": "b" }));

    assert_mentions(&add("knowledge").error(), &["--package knowledge"]);
    assert_mentions(&add("knowlege").error(), &["does not exist", "knowledge"]);
}

#[test]
fn a_starter_is_put_in_and_updated_unless_the_user_has_removed_or_replaced_it() {
    let home = Home::new();
    home.write("package/bundled/starters", "hello\nfilestore\nlinkinfo\n");
    let mut client = Client::start(
        &mut packaged(&home, &["hello", "filestore", "linkinfo"]),
        LATEST,
    );
    assert_eq!(client.text("add", json!({ "a": 1, "b": 2 })), "3");
    client.finish();

    fs::remove_file(home.plugin("filestore")).unwrap();
    fs::write(home.plugin("linkinfo"), "my own").unwrap();
    for version in ["second", "third"] {
        for name in ["hello", "filestore", "linkinfo"] {
            home.write(&format!("package/bundled/{}", library_file(name)), version);
        }
        Ran::of(packaged(&home, &[]).args(["secret", "list"]), "").output();
        let read = |name| fs::read_to_string(home.plugin(name)).unwrap_or("removed".to_owned());
        assert_eq!(
            ["hello", "filestore", "linkinfo"].map(read),
            [version, "removed", "my own"]
        );
    }
}
