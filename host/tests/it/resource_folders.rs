//! Resource folders as people really have them: in a repository, behind a link, or from Kubernetes.

use std::fs;

use serde_json::json;

use crate::support::{Client, Home, LATEST, as_people_save, assert_mentions, eventually, names};

fn serve(home: &Home, folder: &str) -> Client {
    Client::start(
        home.command().arg("--resources").arg(home.path(folder)),
        LATEST,
    )
}

#[track_caller]
fn wait_for(client: &mut Client, expected: &[&str]) {
    eventually(&format!("{expected:?} are listed"), || {
        names(&client.list("resources")) == expected
    });
}

#[cfg(unix)]
fn move_link(home: &Home, link: &str, target: &str) {
    crate::support::symlink(target, home.path(".link")).unwrap();
    fs::rename(home.path(".link"), home.path(link)).unwrap();
}

/// As the kubelet writes a new version of a ConfigMap.
#[cfg(unix)]
fn publish(home: &Home, volume: &str, version: &str, files: &[(&str, &str)]) {
    let earlier = zmcp_common::os::canonical(&home.path(&format!("{volume}/..data")));
    for (name, text) in files {
        home.write(&format!("{volume}/..{version}/{name}"), text);
    }
    move_link(home, &format!("{volume}/..data"), &format!("..{version}"));
    for top in files.iter().filter_map(|(name, _)| name.split('/').next()) {
        let _ = crate::support::symlink(
            format!("..data/{top}"),
            home.path(&format!("{volume}/{top}")),
        );
    }
    earlier
        .into_iter()
        .for_each(|earlier| fs::remove_dir_all(earlier).unwrap());
}

#[test]
fn copies_of_the_config_and_the_audit_log_are_not_served() {
    let home = Home::new();
    for name in [
        "#zmcp.toml#",
        "zmcp copy.toml",
        "zmcp.bak",
        "zmcp (1).toml",
        "Copy of ZMCP.TOML",
        "zmcp.toml~",
        "zmcp.old.toml",
        "zmcp.2",
        "audit.1.jsonl",
        "audit-2026.jsonl.gz",
        "zmcp_old",
        "zmcp.txt",
        "zmcp.prod",
        "zmcp-0.1.0/a.md",
        "auditor.txt",
        "other.toml",
        "zmcp.md",
    ] {
        home.write(name, "text");
    }
    home.configure(&["audit.file = 'audit.jsonl'"]);
    assert_eq!(
        names(&serve(&home, "").list("resources")),
        ["auditor.txt", "other.toml", "zmcp-0.1.0/a.md", "zmcp.md"]
    );
}

#[test]
fn the_enclosing_repositorys_ignore_rules_count_and_are_followed() {
    let home = Home::new();
    for name in [
        "prod.env",
        "local.txt",
        "deep/a.key",
        "public.key",
        "readme.md",
    ] {
        home.write(&format!("repo/sub/app/{name}"), "text");
    }
    home.write("repo/.git/info/exclude", "local.txt")
        .write("repo/sub/.gitignore", "*.key")
        .write("repo/sub/app/.gitignore", "!public.key")
        .write(".gitignore", "*.md");
    for saved in as_people_save("/sub/app/prod.env\n") {
        let mut client = serve(home.write("repo/.gitignore", saved), "repo/sub/app");
        assert_eq!(
            names(&client.list("resources")),
            ["public.key", "readme.md"]
        );
        assert!(client.read(&home.uri("repo/sub/app/prod.env")).is_err());
    }
    let mut client = serve(&home, "repo/sub/app");
    wait_for(&mut client, &["public.key", "readme.md"]);
    home.write("repo/.ignore", "readme.md");
    wait_for(&mut client, &["public.key"]);
}

#[test]
fn a_worktree_has_the_exclusions_of_its_repository() {
    let home = Home::new();
    home.write("main/.git/info/exclude", "prod.env")
        .write("main/.git/worktrees/tree/commondir", "../..\n")
        .write("tree/.git", "gitdir: ../main/.git/worktrees/tree\n")
        .write("tree/app/prod.env", "")
        .write("tree/app/a.md", "");
    assert_eq!(names(&serve(&home, "tree/app").list("resources")), ["a.md"]);
}

#[test]
fn rules_that_ignore_the_served_folder_itself_do_not_count() {
    let home = Home::new();
    home.write("dotfiles/.git/HEAD", "")
        .write("dotfiles/docs/notes/a.md", "")
        .write("dotfiles/docs/notes/b.key", "")
        .write("dotfiles/docs/notes/.gitignore", "*.key");
    for rules in ["*", "/*\n!.bashrc", "docs/", "notes"] {
        let mut client = serve(
            home.write("dotfiles/.gitignore", rules),
            "dotfiles/docs/notes",
        );
        assert_eq!(names(&client.list("resources")), ["a.md"], "{rules}");
    }
}

#[test]
#[cfg(unix)]
fn check_says_why_a_folder_lists_nothing() {
    let home = Home::new();
    home.write("repo/.git/HEAD", "")
        .write("repo/.gitignore", "docs/*")
        .write("repo/docs/a.md", "");
    crate::support::symlink("../repo/docs/a.md", home.path("resources/a.md")).unwrap();
    for (folder, reason) in [
        ("~/home/repo/docs", "ignore rules"),
        ("~/home/resources", "links that lead out"),
    ] {
        let checked = home.run(&["check", "--resources", folder]);
        assert_mentions(
            &checked.stdout,
            &["nothing in it is listed", reason, "1 problem"],
        );
    }
}

#[test]
#[cfg(unix)]
fn each_kind_of_folder_follows_a_link_that_is_moved() {
    let home = Home::new();
    for (version, plugin) in [("v1", "hello"), ("v2", "raw")] {
        home.write(&format!("{version}/docs/{version}.md"), "text");
        let library = crate::support::library(plugin);
        let name = library.file_name().unwrap().to_str().unwrap();
        home.write(
            &format!("{version}/plugins/{name}"),
            fs::read(&library).unwrap(),
        );
    }
    move_link(&home, "current", "v1");
    move_link(&home, "current-docs", "v1/docs");
    let flags = "--resources ~/home/current-docs --prompts ~/home/current/docs --plugins ~/home/current/plugins";
    let mut client = Client::start(home.command().args(flags.split(' ')), LATEST);
    assert_eq!(names(&client.list("prompts")), ["v1"]);
    assert!(names(&client.list("resources")).contains(&"v1.md"));
    move_link(&home, "current", "v2");
    client.wait_for_tools(&["reply_with"]);
    eventually("the prompt is v2", || {
        names(&client.list("prompts")) == ["v2"]
    });
    move_link(&home, "current-docs", "v2/docs");
    wait_for(&mut client, &["v2.md"]);
}

#[test]
#[cfg(unix)]
fn a_config_map_is_served_under_its_visible_names_and_followed() {
    for (volume, prefix) in [("resources", ""), ("resources/mount", "mount/")] {
        let home = Home::new();
        publish(
            &home,
            volume,
            "2027_1",
            &[("a.md", "one"), ("sub/b.md", "b"), (".hidden", "")],
        );
        let mut client = home.serve();
        let expected = ["a.md", "sub/b.md"].map(|name| format!("{prefix}{name}"));
        assert_eq!(names(&client.list("resources")), expected);
        let uri = home.uri(&format!("{volume}/a.md"));
        assert_eq!(client.read(&uri).unwrap()["text"], "one");
        assert!(
            client
                .read(&home.uri(&format!("{volume}/..data/a.md")))
                .is_err()
        );
        publish(
            &home,
            volume,
            "2027_2",
            &[("a.md", "two"), ("sub/b.md", "b")],
        );
        eventually("it is updated", || {
            client.read(&uri).is_ok_and(|read| read["text"] == "two")
        });
    }
}

#[test]
#[cfg(unix)]
fn a_config_in_a_config_map_is_followed_and_not_served() {
    let home = Home::new();
    let files = |name| [("zmcp.toml", name), ("a.md", "text")];
    publish(
        &home,
        "volume",
        "2027_1",
        &files("server.instructions = 'one'"),
    );
    let flags = [
        "--config",
        "~/home/volume/zmcp.toml",
        "--resources",
        "~/home/volume",
    ];
    let mut client = Client::start(home.command().args(flags), LATEST);
    assert_eq!(names(&client.list("resources")), ["a.md"]);
    publish(
        &home,
        "volume",
        "2027_2",
        &files("server.instructions = 'two'"),
    );
    eventually("it applies", || {
        client.result("server/discover", json!({}))["instructions"] == "two"
    });
    assert_eq!(names(&client.list("resources")), ["a.md"]);
}

#[test]
#[cfg(unix)]
fn knowledge_keeps_to_the_same_rules_in_its_sandbox() {
    let home = Home::with(&["knowledge"]);
    home.write("repo/.git/HEAD", "")
        .write("repo/.gitignore", "private.md")
        .write("repo/v1/private.md", "apple")
        .write("repo/v1/first.md", "apple")
        .write("repo/v1/second.md", "apple");
    publish(&home, "volume", "2027_1", &[("mounted.md", "apple")]);
    move_link(&home, "current", "repo/v1");
    let mut client = serve(&home, "current");
    let mut found = || {
        let answer = client.text("knowledge_search", json!({ "query": "apple" }));
        ["private.md", "first.md", "second.md", "mounted.md"].map(|name| answer.contains(name))
    };
    assert_eq!(found(), [false, true, true, false]);
    home.replace(home.path("repo/.gitignore"), "private.md\nsecond.md");
    assert_eq!(found(), [false, true, false, false]);
    move_link(&home, "current", "volume");
    assert_eq!(found(), [false, false, false, true]);
    let title = format!("=== {} ===", home.path("volume/mounted.md").display());
    assert_mentions(
        &client.text("knowledge_slurp", json!({ "path": "mounted.md" })),
        &[&title],
    );
}
