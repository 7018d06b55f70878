//! `zmcp install`.

#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{Home, Ran, as_people_save, assert_hides, assert_mentions, library, zmcp};

fn read(file: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// Installs into `client.json`, which holds `contents` first.
fn install_over(home: &Home, contents: impl AsRef<[u8]>) -> (Ran, PathBuf) {
    let file = home.write("client.json", contents).path("client.json");
    (
        home.run(&["install", "cursor", "--file", file.to_str().unwrap()]),
        file,
    )
}

#[test]
fn the_rest_of_a_file_stays_however_it_was_saved_and_the_original_is_backed_up() {
    let text = "{\n  // Café\n  \"theme\": 1.10,\n  \"mcpServers\": {\n    \"other\": { \"command\": \"npx\" },\n  },\n}\n";
    for saved in as_people_save(text) {
        let home = Home::new();
        let (ran, file) = install_over(&home, &saved);
        ran.output();
        let written = fs::read_to_string(&file).unwrap();
        assert!(written.trim_ascii_start().starts_with('{'), "{written:?}");
        assert_mentions(
            &written,
            &[
                "// Café",
                "\"theme\": 1.10",
                "\"other\": { \"command\": \"npx\" }",
                &json!(zmcp()).to_string(),
            ],
        );
        assert_eq!(fs::read(file.with_added_extension("bak")).unwrap(), saved);
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_left_untouched() {
    for (contents, reason) in [
        (&b"{ \"a\": 1 \"b\": 2 }"[..], "not valid JSON"),
        (b"[]", "not a JSON object"),
        (b"{ \"mcpServers\": [1] }", "`mcpServers` is not an object"),
        (b"{ \"mcpServers\": {}, \"mcpServers\": {} }", "twice"),
        (b"{ \"a\": \"caf\xe9\" }", "UTF-8"),
    ] {
        let home = Home::new();
        let (ran, file) = install_over(&home, contents);
        assert_mentions(&ran.error(), &["client.json was left as it is", reason]);
        assert_eq!(fs::read(&file).unwrap(), contents);
        assert!(!file.with_added_extension("bak").exists());
    }
}

#[test]
#[cfg(unix)]
fn an_update_keeps_the_users_arguments_variables_link_mode_and_earlier_backup() {
    let home = Home::new();
    let entry = json!({ "command": "/old/zmcp.sh", "args": ["~/home/resources"], "env": { "A": "b" }, "autoApprove": ["add"] });
    home.write("real.json", "")
        .write("real.json.bak", "earlier");
    fs::set_permissions(home.path("real.json"), PermissionsExt::from_mode(0o640)).unwrap();
    crate::support::symlink("real.json", home.path("client.json")).unwrap();

    let (ran, file) = install_over(
        &home,
        json!({ "mcpServers": { "zmcp": entry } }).to_string(),
    );
    assert_mentions(&ran.output(), &["real.json.2.bak"]);
    let env = json!({ "A": "b", "ZMCP_HOME": home.user.join("home") });
    assert_eq!(
        read(&file)["mcpServers"]["zmcp"],
        json!({ "command": zmcp(), "args": ["~/home/resources"], "env": env, "autoApprove": ["add"] })
    );
    assert!(file.is_symlink());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read(home.path("real.json.bak")).unwrap(), b"earlier");
}

#[test]
fn an_entry_that_needs_the_shells_environment_is_found_not_to_work() {
    let home = Home::new();
    home.write("zmcp.toml", "server.name = '${ONLY_IN_THE_SHELL}'");
    let ran = Ran::of(
        home.command()
            .args(["install", "cursor"])
            .env("ONLY_IN_THE_SHELL", "a"),
        "",
    );
    assert_mentions(
        &ran.error(),
        &["does not work", "ONLY_IN_THE_SHELL is not set"],
    );
}

#[test]
fn folders_become_absolute_arguments() {
    let home = Home::new();
    let mut command = home.command();
    command
        .current_dir(home.path(""))
        .args(["install", "cursor", "--resources", "prompts"]);
    Ran::of(&mut command, "").output();
    let arguments = &read(home.user.join(".cursor/mcp.json"))["mcpServers"]["zmcp"]["args"];
    assert_eq!(
        arguments,
        &json!(["--stdio", "--resources", home.path("prompts")])
    );
}

#[test]
fn add_warns_where_an_installed_entry_serves_another_home() {
    let (home, hello) = (Home::new(), library("hello"));
    home.run(&["install", "cursor"]).output();
    let add_to = |folder| {
        Ran::of(
            home.command()
                .arg("add")
                .arg(&hello)
                .env("ZMCP_HOME", home.user.join(folder)),
            "",
        )
    };
    assert_eq!(add_to("home").stderr, "");
    assert_mentions(
        &add_to("other").stderr,
        &[
            ".cursor/mcp.json starts zmcp with the home",
            "will not see this plugin",
        ],
    );
}

#[test]
#[cfg(unix)]
fn a_dangling_link_and_a_hard_link_both_stay() {
    let home = Home::new();
    crate::support::symlink("dotfiles/real.json", home.path("dangling.json")).unwrap();
    fs::hard_link(
        home.write("one.json", "{}").path("one.json"),
        home.path("two.json"),
    )
    .unwrap();
    for (given, other) in [
        ("dangling.json", "dotfiles/real.json"),
        ("one.json", "two.json"),
    ] {
        home.run(&["install", "cursor", "--file", &format!("~/home/{given}")])
            .output();
        assert!(read(home.path(other))["mcpServers"]["zmcp"].is_object());
    }
    assert!(home.path("dangling.json").is_symlink());
}

#[test]
#[cfg(unix)]
fn as_root_it_leaves_each_file_to_the_user() {
    const USER: (u32, u32) = (54321, 54322);
    if !crate::support::is_root() {
        return eprintln!("skipped: only root can write a file of another user's");
    }
    let home = Home::new();
    home.write("theirs/old.json", "{}");
    for path in ["theirs", "theirs/old.json"] {
        chown(home.path(path), Some(USER.0), Some(USER.1)).unwrap();
    }
    for file in ["old.json", "new/mcp.json"] {
        home.run(&[
            "install",
            "cursor",
            "--file",
            &format!("~/home/theirs/{file}"),
        ])
        .output();
    }
    for path in ["old.json", "old.json.bak", "new", "new/mcp.json"] {
        let metadata = home.path("theirs").join(path).metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), USER, "{path}");
    }
}

#[test]
fn it_names_what_the_client_will_lack_and_why() {
    for (plugin, config, expected) in [
        (
            "hello",
            "plugins.hello.prefix = '${SERVICE_KEY}'",
            &["these tools: a_add, a_echo", "`hello` is disabled"][..],
        ),
        ("keyed", "", &["these tools: attempt", "`key` is required"]),
        (
            "faulty",
            "plugins.faulty.env = ['SERVICE_KEY']",
            &["Tools: 5"],
        ),
        (
            "hello",
            "[tools.t]\nfrom = 'hello.echo'\ninject.message = 'env.SERVICE_KEY'",
            &["refuses every call"],
        ),
    ] {
        let home = if plugin == "hello" {
            Home::with(&[plugin])
        } else {
            Home::with_faulty_as(plugin)
        };
        home.configure(&[config]);
        let install = || {
            Ran::of(
                home.command()
                    .args(["install", "cursor"])
                    .env("SERVICE_KEY", "a"),
                "",
            )
        };
        let ran = install();
        assert_mentions(
            &ran.stdout,
            &[
                expected,
                &["these variables, which zmcp uses here: SERVICE_KEY."],
            ]
            .concat(),
        );
        assert_hides(&ran.stdout, &["The entry works"]);
        assert_eq!(ran.code, Some(1));

        let file = home.user.join(".cursor/mcp.json");
        let mut written = read(&file);
        written["mcpServers"]["zmcp"]["env"]["SERVICE_KEY"] = "a".into();
        fs::write(&file, written.to_string()).unwrap();
        assert_mentions(&install().output(), &["The entry works"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn it_names_a_variable_that_gives_this_shell_other_data_than_the_client() {
    let home = Home::new();
    let install = |data: &str| {
        Ran::of(
            home.command()
                .args(["install", "cursor"])
                .env("XDG_DATA_HOME", home.user.join(data)),
            "",
        )
    };
    assert_mentions(&install(".local/share").output(), &["The entry works"]);
    assert_mentions(
        &install("elsewhere").stdout,
        &["will lack these variables", "XDG_DATA_HOME"],
    );
}
