//! `zmcp add npm:` with the real npm and a registry of the test's own. `real_packages.rs` has real packages.

use std::fs;

use axum::{Router, routing::get};
use serde_json::json;

use super::{scripts::JAVASCRIPT, serve_routes};
use crate::support::{
    CACHE, Home, Ran, assert_hides, assert_mentions, machine_runs, machine_shell,
};

struct Registry {
    home: Home,
    origin: String,
}

impl Registry {
    /// It has `mcp-server-notes` in two versions, whose install script leaves the file `script-ran`.
    fn new() -> Option<Self> {
        machine_runs("npm --version").then_some(())?;
        let home = Home::new();
        let origin = serve_routes(|origin| {
            let (mut routes, mut versions) = (Router::new(), json!({}));
            for version in ["1.0.0", "1.1.0"] {
                let script = format!("echo >\"{}\"", home.path("script-ran").display());
                let mut manifest = json!({
                    "name": "mcp-server-notes",
                    "version": version,
                    "bin": { "notes": "main.mjs" },
                    "scripts": { "postinstall": script },
                });
                let main = format!(
                    "#!/usr/bin/env node\n{}",
                    JAVASCRIPT.replace(
                        "\"first\"",
                        &format!("`{version} ${{process.argv.slice(2)}}`")
                    )
                );
                home.write("package/package.json", manifest.to_string())
                    .write("package/main.mjs", main);
                let mut pack = machine_shell("npm pack --silent --cache ../pack-cache");
                let packed = Ran::of(pack.current_dir(home.path("package")), "").output();
                let tarball = fs::read(home.path("package").join(packed.trim())).unwrap();
                routes = routes.route(&format!("/{version}.tgz"), get(move || async { tarball }));
                manifest["dist"] = json!({ "tarball": format!("{origin}/{version}.tgz") });
                versions[version] = manifest;
            }
            let index = json!({ "name": "mcp-server-notes", "dist-tags": { "latest": "1.1.0" }, "versions": versions });
            routes.route(
                "/mcp-server-notes",
                get(move || async move { index.to_string() }),
            )
        });
        Some(Self { home, origin })
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        let mut command = self.home.command();
        command
            .current_dir(self.home.path(""))
            .env("npm_config_registry", &self.origin);
        Ran::of(
            command
                .env("NOTES_KEY", "a-key-in-the-shell")
                .args(arguments),
            "",
        )
    }
}

#[test]
fn a_package_is_pinned_confined_and_then_starts_without_its_registry() {
    let Some(registry) = Registry::new() else {
        return;
    };
    let home = &registry.home;
    let before = "# My config\r\n[server] # stays\r\nname = 'mine'\r\n";
    home.write("zmcp.toml", before).write("open/a", "open");
    let added = registry
        .run(&[
            "add",
            "npm:mcp-server-notes",
            "--read",
            "open",
            "--",
            "./open",
            "${literal}",
        ])
        .output();
    assert_mentions(
        &added,
        &[
            "npm:mcp-server-notes@1.1.0",
            "[upstreams.notes]",
            "version()",
        ],
    );
    assert!(
        home.config_text().starts_with(before)
            && !home.config_text().replace("\r\n", "").contains('\n')
    );
    assert_mentions(&home.config_text(), &["home/open"]);
    assert!(!home.path("script-ran").exists());

    // With no cache at all, and an npm that could only fail.
    let npm_cache = if cfg!(windows) {
        "AppData/Local/npm-cache"
    } else {
        ".npm"
    };
    for folder in [CACHE, npm_cache] {
        fs::remove_dir_all(home.in_user(folder)).unwrap();
    }
    fs::write(home.user.join(".npmrc"), "offline=true").unwrap();
    let mut client = home.serve();
    assert_eq!(
        client.text("version", json!({})),
        format!("1.1.0 {},${{literal}}", home.path("open").display())
    );
    assert_eq!(
        client.text("read", json!({ "path": home.path("open/a") })),
        "open"
    );
    assert_eq!(
        client.call("read", json!({ "path": home.path("zmcp.toml") }))["isError"],
        cfg!(unix)
    );

    assert_mentions(&home.run(&["remove", "notes"]).output(), &["Removed"]);
    assert_eq!(home.config_text(), before);
    client.wait_for_tools(&[]);
}

#[test]
fn adding_it_again_changes_its_version_and_keeps_its_data_and_a_second_name_gets_a_prefix() {
    let Some(registry) = Registry::new() else {
        return;
    };
    let home = &registry.home;
    home.store_secret("NOTES_KEY", "a-stored-key");
    registry
        .run(&[
            "add",
            "npm:mcp-server-notes@1.0.0",
            "--env",
            "NOTES_KEY",
            "--",
            "kept",
        ])
        .output();
    assert_eq!(home.serve().text("version", json!({})), "1.0.0 kept");
    let main = home.serve().text("location", json!({}));
    fs::write(main.replace("main.mjs", "data"), "its data").unwrap();
    #[cfg(unix)]
    crate::support::symlink(home.secret_store(), main.replace("main.mjs", "link")).unwrap();
    registry.run(&["add", "npm:mcp-server-notes@^1"]).output();
    let main = home.serve().text("location", json!({}));
    assert_eq!(
        fs::read_to_string(main.replace("main.mjs", "data")).unwrap(),
        "its data"
    );
    assert!(fs::symlink_metadata(main.replace("main.mjs", "link")).is_err());
    assert_mentions(
        &registry
            .run(&["add", "npm:mcp-server-notes@1.0.0", "--name", "a"])
            .output(),
        &["start with `a_`"],
    );
    let mut client = home.serve();
    assert_eq!(
        [
            client.text("version", json!({})),
            client.text("a_version", json!({}))
        ],
        ["1.1.0 kept", "1.0.0 "]
    );
    assert_mentions(&home.config_text(), &["${NOTES_KEY}"]);
    assert_hides(&home.config_text(), &["a-key-in-the-shell", "a-stored-key"]);
}

#[test]
fn install_scripts_run_only_if_they_are_allowed() {
    let Some(registry) = Registry::new() else {
        return;
    };
    let home = &registry.home;
    let header = "// /// script\n// dependencies = ['mcp-server-notes']\n// ///\n";
    home.write("a.mjs", header.to_owned() + JAVASCRIPT);
    for source in ["a.mjs", "npm:mcp-server-notes"] {
        registry.run(&["add", source]).output();
        assert!(!home.path("script-ran").exists());
        registry.run(&["add", source, "--allow-scripts"]).output();
        fs::remove_file(home.path("script-ran")).unwrap();
    }
    home.write(
        "b.mjs",
        header.replace("mcp-server-notes", &home.path("package").to_string_lossy()),
    );
    assert_mentions(&registry.run(&["add", "b.mjs"]).error(), &["allow_scripts"]);
}

#[test]
fn a_confined_npx_command_is_installed_first() {
    let Some(registry) = Registry::new() else {
        return;
    };
    registry.home.configure(&["[upstreams.a]\ncommand = ['npx', '-y', 'mcp-server-notes@1.0.0', 'x']\nexpose = ['*']\nsandbox = true"]);
    assert_eq!(registry.run(&["call", "version"]).output(), "1.0.0 x\n");
}

#[test]
fn a_package_that_cannot_be_added_changes_nothing() {
    let Some(registry) = Registry::new() else {
        return;
    };
    for (arguments, part) in [
        (&["npm:no-such-package"][..], "404"),
        (&["npm:--registry=x"], "npm:NAME@VERSION"),
        (
            &["npm:mcp-server-notes", "--env", "UNSET"],
            "UNSET is not set",
        ),
        (
            &["npm:mcp-server-notes", "--network", "https://a.test/b"],
            "--network",
        ),
        (&["npm:mcp-server-notes", "--name", "../a"], "--name"),
    ] {
        assert_mentions(
            &registry.run(&[&["add"], arguments].concat()).error(),
            &[part],
        );
        assert!(!registry.home.path("zmcp.toml").exists());
    }
}

#[test]
fn going_back_to_an_installed_version_brings_the_newest_data_and_keeps_the_tables_text() {
    let Some(registry) = Registry::new() else {
        return;
    };
    let home = &registry.home;
    let table = "[upstreams.notes]\ncommand = [\n  \"npm:mcp-server-notes@1.0.0\", # pinned\n  'x', # why\n]\nexpose = ['*']\n\n[upstreams.notes.env]\nMODE = 'a' # mine\n";
    home.write("zmcp.toml", table);
    let add = |version: &str| {
        registry
            .run(&[
                "add",
                &format!("npm:mcp-server-notes@{version}"),
                "--env",
                "NOTES_KEY",
            ])
            .output();
        registry
            .run(&["call", "location"])
            .output()
            .trim()
            .replace("main.mjs", "data")
    };
    fs::write(add("1.0.0"), "old").unwrap();
    fs::write(add("1.1.0"), "new").unwrap();
    assert_eq!(fs::read_to_string(add("1.0.0")).unwrap(), "new");
    assert_eq!(fs::read_to_string(add("1.1.0")).unwrap(), "new");
    assert_eq!(
        home.config_text(),
        table.replace("1.0.0", "1.1.0") + "NOTES_KEY = \"${NOTES_KEY}\"\n"
    );
}

#[test]
fn a_package_comes_from_the_registry_that_its_table_names() {
    let Some(Registry { home, origin }) = Registry::new() else {
        return;
    };
    let table =
        "[upstreams.a]\ncommand = ['npx', 'mcp-server-notes', 'x']\nexpose = ['*']\nsandbox = true";
    fs::write(
        home.user.join(".npmrc"),
        "registry=http://127.0.0.1:1\nfetch-retries=0",
    )
    .unwrap();
    home.configure(&[table])
        .write(".npmrc", format!("registry={origin}"));
    assert_mentions(
        &home.run(&["check"]).stdout,
        &[".npmrc", "npm_config_registry"],
    );
    home.configure(&[table, &format!("env.npm_config_registry = '{origin}'")]);
    assert_eq!(home.run(&["call", "version"]).output(), "1.1.0 x\n");
}

#[test]
fn confining_an_npx_command_keeps_the_data_that_it_had() {
    let Some(Registry { home, origin }) = Registry::new() else {
        return;
    };
    let table = "[upstreams.a]\ncommand = ['npx', '-y', 'mcp-server-notes']\nexpose = ['*']";
    let data_file = |keys: &str| {
        home.configure(&[
            table,
            &format!("env.npm_config_registry = '{origin}'"),
            keys,
        ]);
        let program = home.run(&["call", "location"]).output();
        zmcp_common::os::canonical(program.trim().as_ref())
            .unwrap()
            .with_file_name("data")
    };
    let unconfined = data_file("");
    fs::write(&unconfined, "its data").unwrap();
    let confined = data_file("sandbox = true");
    assert_ne!(confined, unconfined);
    assert_eq!(fs::read_to_string(confined).unwrap(), "its data");
}

#[test]
fn update_moves_a_package_to_its_latest_version_and_keeps_its_table() {
    let Some(registry) = Registry::new() else {
        return;
    };
    registry
        .run(&["add", "npm:mcp-server-notes@1.0.0", "--", "kept"])
        .output();
    let before = registry.home.config_text();
    assert_mentions(
        &registry.run(&["update"]).output(),
        &["to npm:mcp-server-notes@1.1.0"],
    );
    assert_eq!(
        registry.home.config_text(),
        before.replace("1.0.0", "1.1.0")
    );
    assert_eq!(
        registry.home.serve().text("version", json!({})),
        "1.1.0 kept"
    );
    assert_mentions(
        &registry.run(&["update", "notes"]).output(),
        &["up to date"],
    );
}
