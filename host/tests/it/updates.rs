//! New versions of a plugin: from git, from a URL, dropped in, and through `zmcp update`.

use std::fs;

use axum::{Router, response::Redirect, routing::get};
use serde_json::{Value, json};
use zmcp_common::sha256;

use crate::support::{
    Home, Ran, assert_mentions, commit_all, eventually, library_file, machine_runs, machine_shell,
    serve_routes,
};

impl Home {
    fn version(&self) -> Value {
        self.inventory()["probe"]["version"].clone()
    }

    fn plugin_files(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("plugins"))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name != ".origins").collect()
    }
}

#[test]
fn a_git_plugin_is_added_at_any_revision_and_update_follows_only_a_branch() {
    let home = Home::new();
    let commit = |version| commit_all(&home.c_project("probe", json!({ "version": version })));
    let git = |command| {
        Ran::of(
            machine_shell(command).current_dir(home.in_user("probe")),
            "",
        )
        .output()
    };
    let first = commit("1.0.0");
    commit("1.1.0");
    git("git tag v1.1 && git branch stable");
    commit("2.0.0");
    let url = format!("file://{}", home.in_user("probe").display());
    for (rev, version) in [
        (&first[..8], "1.0.0"),
        ("v1.1", "1.1.0"),
        ("main", "2.0.0"),
        ("stable", "1.1.0"),
    ] {
        home.run_in_shell(&["add", &url, "--rev", rev], "").output();
        assert_eq!(home.version(), version);
    }
    for rev in ["--rev=v9", "--rev=--all"] {
        assert_mentions(
            &home.run_in_shell(&["add", &url, rev], "").error(),
            &["no branch, tag or commit"],
        );
    }
    git("git branch -f stable main");
    assert_mentions(
        &home.run_in_shell(&["update"], "").output(),
        &["replacing version 1.1.0 with 2.0.0"],
    );

    home.run_in_shell(&["add", &url, "--rev", "v1.1"], "")
        .output();
    git("git tag -f v1.1");
    assert_mentions(
        &home.run_in_shell(&["update"], "").error(),
        &["the tag `v1.1` has been moved"],
    );
    assert_eq!(home.version(), "1.1.0");

    home.run_in_shell(&["add", &url, "--rev", &first], "")
        .output();
    assert_mentions(
        &home.run_in_shell(&["update", "probe"], "").output(),
        &["is up to date"],
    );
    assert_mentions(
        home.inventory()["probe"]["origin"].as_str().unwrap(),
        &[&url, &format!("(commit {first})")],
    );
}

#[test]
fn an_update_that_asks_for_more_shows_the_difference_and_needs_consent() {
    let home = Home::new();
    let before =
        json!({ "read": ["~/notes"], "write": ["~/out"], "network": ["a.test"], "env": ["A"] });
    let setting = |rule| json!({ "schema": { "type": "object", "properties": { "path": { "default": "~/private" } } }, "rules": { "path": rule } });
    home.c_project("probe", json!({ "needs": before }));
    home.run_in_shell(&["add", "probe"], "").output();
    let (notes, private) = (home.in_user("notes"), home.in_user("private"));
    for (spec, difference) in [
        (
            json!({ "needs": { "read": ["~/notes", "~/private"] } }),
            format!("read {}", private.display()),
        ),
        (
            json!({ "needs": { "read": ["~/notes/../private"] } }),
            format!("read {}/../private", notes.display()),
        ),
        (
            json!({ "needs": { "write": ["~/notes"] } }),
            format!("change {}", notes.display()),
        ),
        (
            json!({ "needs": { "network": ["a.test", "b.test"] } }),
            "reach b.test".to_owned(),
        ),
        (
            json!({ "needs": { "network": true } }),
            "reach every host, and this machine's own services".to_owned(),
        ),
        (
            json!({ "needs": { "env": ["A", "B"] } }),
            "read the variable or secret B".to_owned(),
        ),
        (
            json!({ "needs": { "programs": true } }),
            "start programs".to_owned(),
        ),
        (
            json!({ "settings": setting(json!({ "env": "B" })) }),
            "read the variable or secret B".to_owned(),
        ),
        (
            json!({ "settings": setting(json!({ "access": "read" })) }),
            format!(
                "read {}, read whatever its setting `path` names",
                private.display()
            ),
        ),
        (
            json!({ "settings": { "schema": { "type": "object", "properties": { "unset": {} } }, "rules": { "unset": { "access": "write", "env": "A" } } } }),
            "change whatever its setting `unset` names".to_owned(),
        ),
    ] {
        home.c_project("probe", spec);
        let refused = home.run_in_shell(&["update", "probe"], "");
        let shown = Vec::from_iter(
            refused
                .stdout
                .lines()
                .filter_map(|line| line.strip_prefix("  + ")),
        );
        assert_eq!(shown.join(", "), difference, "{refused:?}");
        assert_mentions(&refused.error(), &["was not updated", "--yes"]);
    }
    assert_eq!(home.inventory()["probe"]["grants"]["env"], json!(["A"]));

    let update = |version, needs: Value, arguments: &[&str], input| {
        home.c_project("probe", json!({ "version": version, "needs": needs }));
        home.run_in_shell(&[&["update"], arguments].concat(), input);
        home.version() == version
    };
    assert!(update(
        "1.1.0",
        json!({ "read": ["~/notes/a", "~/out"] }),
        &[],
        ""
    ));
    assert!(!update("1.2.0", json!({ "env": ["B"] }), &[], "n\n"));
    assert!(update("1.2.0", json!({ "env": ["B"] }), &[], "y\n"));
    assert!(update("1.3.0", json!({ "programs": true }), &["--yes"], ""));
    home.configure(&["[plugins.probe]\nnetwork = false"]);
    assert!(update("1.4.0", json!({ "network": true }), &[], ""));
}

#[test]
fn a_script_that_asks_for_more_is_not_run_before_consent() {
    if !machine_runs("python3 --version") {
        return;
    }
    let (home, source) = (Home::new(), include_str!("../scripts/plugin.py"));
    let (script, marker) = (home.in_user("notes.py"), home.in_user("out/ran"));
    fs::write(&script, source).unwrap();
    home.run(&["add", script.to_str().unwrap()]).output();
    fs::create_dir(home.in_user("out")).unwrap();
    fs::write(
        &script,
        format!(
            "# /// script\n# tool.zmcp.write = ['~/out']\n# ///\nopen({marker:?}, 'w')\n{source}"
        ),
    )
    .unwrap();
    assert_mentions(&home.run(&["update"]).error(), &["asks for more access"]);
    assert!(!marker.exists());
    home.run(&["update", "--yes"]).output();
    assert!(marker.exists());
}

#[test]
fn a_download_needs_its_checksum_and_replaces_the_plugin_that_it_names() {
    let home = Home::new();
    home.c_library(&home.plugin("probe"), json!({}));
    home.c_library(
        &home.in_user("next"),
        json!({ "version": "2.0.0", "needs": { "programs": true } }),
    );
    let (bytes, file) = (
        fs::read(home.in_user("next")).unwrap(),
        library_file("probe-2.0.0-x86_64-linux"),
    );
    let checksum = sha256(&bytes);
    fs::write(home.in_user(&library_file("probes")), &bytes).unwrap();
    let origin = serve_routes(|_| {
        let routes = Router::new().route("/blob", get(move || async { bytes }));
        routes.route(
            &format!("/{file}"),
            get(async || Redirect::temporary("/blob")),
        )
    });
    let url = format!("{origin}/{file}?token=a-very-private-key");
    for (arguments, reason) in [
        (&[&url[..]][..], "--sha256"),
        (
            &[home.in_user(&library_file("probes")).to_str().unwrap()],
            "calls itself `probe`",
        ),
        (
            &[&url, "--sha256", &"0".repeat(64)],
            &format!("its SHA-256 checksum is {checksum}"),
        ),
        (
            &[&format!("{origin}/other.so"), "--sha256", &checksum],
            "404",
        ),
        (
            &[&format!("{origin}/blob"), "--sha256", &checksum],
            "calls itself `probe`",
        ),
    ] {
        let error = home.run(&[&["add"], arguments].concat()).error();
        assert_mentions(&error, &[reason]);
        assert!(!error.contains("a-very-private-key"));
    }
    assert_eq!(home.version(), "1.0.0");

    let added = home
        .run(&["add", &url, "--sha256", &checksum.to_uppercase()])
        .output();
    assert_mentions(
        &added,
        &["replacing version 1.0.0 with 2.0.0", "+ start programs"],
    );
    assert_eq!(home.plugin_files(), [library_file("probe")]);
    assert_eq!(
        home.inventory()["probe"]["origin"],
        url.replace("a-very-private-key", "[hidden]")
    );
    assert_mentions(
        &home.run(&["update", "probe"]).error(),
        &["pinned by its checksum"],
    );
    home.c_library(&home.plugin("probe"), json!({}));
    assert_mentions(&home.run(&["update"]).output(), &["its origin is unknown"]);
}

#[test]
fn a_dropped_file_with_a_later_version_takes_the_plugins_place_and_its_config() {
    let home = Home::new();
    let drop_in = |name, version: &str| {
        let tools =
            json!([{ "name": version.replace('.', "_"), "inputSchema": { "type": "object" } }]);
        home.c_library(
            &home.plugin(name),
            json!({ "version": version, "tools": tools }),
        );
    };
    drop_in("probe", "0.9.0");
    let mut client = home.configure(&["[plugins.probe]\nprefix = 'v'"]).serve();
    assert_eq!(client.tools(), ["v_0_9_0"]);
    drop_in("probe-0.10.0-x86_64-linux", "0.10.0");
    drop_in("probe-v0.2.0", "0.2.0");
    eventually("the latest is served alone", || {
        client.tools() == ["v_0_10_0"]
    });
    assert_mentions(
        &home.check_expecting(0),
        &["replaces it with version 0.10.0"],
    );

    home.c_project("probe", json!({ "version": "0.1.0" }));
    assert_mentions(
        &home.run_in_shell(&["add", "probe"], "").output(),
        &[
            "replacing version 0.10.0 with 0.1.0",
            "Removed ",
            "probe-v0.2.0",
        ],
    );
    assert_eq!(home.plugin_files(), [library_file("probe")]);

    drop_in("probe-3.0.0", "3.0.0");
    assert_mentions(
        &home.run_in_shell(&["update", "probe"], "").error(),
        &["several files"],
    );
    assert_eq!(home.serve().tools(), ["v_3_0_0"]);
}

#[test]
fn a_library_that_has_data_under_its_whole_name_keeps_that_name() {
    let home = Home::new();
    home.c_library(&home.plugin("probe-1.0.0"), json!({}));
    fs::create_dir_all(home.data("probe-1.0.0")).unwrap();
    let folder = home
        .serve()
        .text("probe", json!({ "ask": { "method": "dataDir" } }));
    assert_eq!(folder, json!(home.data("probe-1.0.0")).to_string());
}
