//! The plugins that come with zmcp, under the default sandbox. Each has its own tests too.

use std::{fs, thread};

use serde_json::json;

use crate::support::{CALLERS, Home, Ran, assert_mentions, descendants, text};

#[test]
fn knowledge_searches_the_resources_from_several_processes_and_keeps_its_index() {
    let home = Home::with(&["knowledge"]);
    (0..50).for_each(|number| {
        _ = home.write(
            &format!("resources/{number}.md"),
            format!("# Fruit\napple{number}"),
        )
    });
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_mentions(
                    &home
                        .run(&["call", "knowledge_search", "query=apple7"])
                        .output(),
                    &["7.md, heading \"Fruit\""],
                )
            });
        }
    });
    // Reading a file would start a second worker. On macOS each has a keeper.
    let mut client = home.serve();
    assert_mentions(
        &client.text("knowledge_search", json!({ "query": "apple8" })),
        &["8.md"],
    );
    assert_eq!(
        descendants(client.child.id()).len(),
        1 + usize::from(cfg!(target_os = "macos"))
    );
}

#[test]
fn knowledge_takes_its_roots_from_the_environment_and_names_a_file_that_takes_too_long() {
    let home = Home::with(&["knowledge"]);
    home.write("one/a.txt", "apple")
        .write("two/b.txt", "apple")
        .write("two/slow.html", "<div>".repeat(2_000_000));
    home.write(
        "zmcp.toml",
        "[plugins.knowledge.settings]\nfile_seconds = 3\nwait_seconds = 50",
    );
    let roots = format!(
        "{};{}",
        home.path("one").display(),
        home.path("two").display()
    );
    let ran = Ran::of(
        home.command()
            .env("MCP_KB_ROOT", roots)
            .env("MCP_KB_MAX_CONTENT", "900")
            .args(["call", "knowledge_search", "query=apple"]),
        "",
    );
    assert_mentions(
        &ran.output(),
        &["a.txt", "b.txt", "slow.html: its reader took more than 3s"],
    );
}

#[test]
fn filestore_keeps_each_callers_files_apart() {
    let home = Home::with(&["filestore"]);
    home.run(&["call", "file_write", "path=notes/a.md", "content=kept"])
        .output();
    assert_eq!(
        fs::read_to_string(home.data("filestore/notes/a.md")).unwrap(),
        "kept"
    );
    assert_eq!(
        home.run(&["call", "file_read", "path=notes/a.md"]).output(),
        "kept\n"
    );
    let server = home
        .configure(&[CALLERS, "[plugins.filestore.settings]\nroot = 'store'"])
        .serve_http();
    let call = |who: &str, tool, arguments| {
        text(
            &server
                .with_token(&format!("token-of-{who}"))
                .call(tool, arguments)
                .send()
                .json(200)["result"],
        )
    };
    call("a", "file_write", json!({ "path": "mine", "content": "a" }));
    assert_eq!(
        [
            call("a", "file_list", json!({})),
            call("b", "file_list", json!({}))
        ],
        ["mine (1 bytes)\n", "There are no files."]
    );
}

#[test]
fn linkinfo_reaches_loopback_only_once_it_is_allowed_to() {
    let (home, other) = (Home::with(&["linkinfo"]), Home::new());
    let server = other.serve_http();
    let url = format!(
        "url=http://{}/healthz",
        server.address.replace("127.0.0.1", "localhost")
    );
    assert_mentions(
        &home.run(&["call", "link_info", &url]).error(),
        &["allow_private"],
    );
    home.write(
        "zmcp.toml",
        "[plugins.linkinfo.settings]\nallow_private = true",
    );
    assert_mentions(
        &home.run(&["call", "link_info", &url]).output(),
        &["200", "text/plain"],
    );
}

#[test]
#[cfg(target_os = "linux")]
fn filestore_works_beside_a_folder_that_it_cannot_read() {
    use std::os::unix::{fs::PermissionsExt, process::CommandExt};

    use rustix::thread::CapabilitySet;

    use crate::support::{Client, LATEST};

    let home = Home::with(&["filestore"]);
    let closed = home.data("filestore/lost+found");
    fs::create_dir_all(&closed).unwrap();
    fs::set_permissions(&closed, PermissionsExt::from_mode(0o000)).unwrap();
    let mut command = home.command();
    // SAFETY: it is one system call. It takes away root's power to read anything, and fails for others.
    unsafe {
        command.pre_exec(|| {
            let _ =
                rustix::thread::remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE);
            Ok(())
        })
    };
    let mut client = Client::start(&mut command, LATEST);
    client.text("file_write", json!({ "path": "a", "content": "a" }));
    assert_eq!(
        client.text("file_list", json!({})),
        "a (1 bytes)\nlost+found/ (a folder that cannot be read)\n"
    );
    assert_mentions(
        &client.error("file_list", json!({ "path": "lost+found" })),
        &["Permission denied"],
    );
    fs::remove_dir(closed).unwrap();
}
