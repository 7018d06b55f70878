//! `zmcp import`.

use std::fs;

use serde_json::json;

use crate::support::{Home, Ran, as_people_save, assert_hides, assert_mentions, example, names};

const KEY: &str = "sk-live-a1b2c3d4e5f6g7h8i9";

/// Returns a variable of the plain server whose tools have this prefix.
fn variable(home: &Home, prefix: &str, name: &str) -> String {
    let file = home.path("variable");
    home.serve().text(
        &format!("{prefix}write"),
        json!({ "path": file, "variable": name }),
    );
    fs::read_to_string(file).unwrap()
}

fn import(home: &Home, client: &str, contents: impl AsRef<[u8]>) -> Ran {
    home.write("client.json", contents);
    home.run(&[
        "import",
        client,
        "--file",
        home.path("client.json").to_str().unwrap(),
    ])
}

#[test]
fn servers_are_copied_with_their_secrets_stored_and_clashing_names_prefixed() {
    let (home, server) = (Home::new(), example("plain_server"));
    let client_config = json!({ "mcpServers": {
        "one": { "command": server, "args": ["--api-key", KEY], "env": { "API_TOKEN": "first-token", "MODE": "${fast}" } },
        "My Second.server": { "command": server, "env": { "API_TOKEN": "second-token" }, "disabledTools": ["exit"] },
        "off": { "url": "http://127.0.0.1:1/mcp", "headers": { "Authorization": format!("Bearer {KEY}") }, "disabled": true },
        "zmcp": { "command": "/opt/launcher" },
        "tools": { "command": "/opt/zmcp.sh" },
    } })
    .to_string();
    home.configure(&["# Only a comment"]);
    let output = import(&home, "claude-desktop", &client_config).output();
    assert_mentions(
        &output,
        &[
            "unconfined",
            "remove these from it: one, My Second.server\n",
        ],
    );
    assert_eq!(
        fs::read_to_string(home.path("client.json")).unwrap(),
        client_config
    );
    let written = home.config_text();
    assert!(written.starts_with("# Only a comment\n"));
    assert_hides(
        &(output + &written),
        &[KEY, "first-token", "second-token", "/opt/"],
    );
    assert_mentions(
        &fs::read_to_string(home.secret_store()).unwrap(),
        &[KEY, "first-token", "second-token"],
    );

    let mut client = home.serve();
    assert_eq!(client.tools().len(), 10 + 9);
    assert_eq!(
        names(&client.list("prompts")),
        ["My-Second-server_greet", "greet"]
    );
    assert_eq!(
        variable(&home, "My-Second-server_", "API_TOKEN"),
        "second-token"
    );
    assert_eq!(
        ["API_TOKEN", "MODE"].map(|name| variable(&home, "", name)),
        ["first-token", "${fast}"]
    );

    assert_mentions(
        &import(&home, "claude-desktop", &client_config).output(),
        &["no servers that are new"],
    );
    assert_eq!(home.config_text(), written);
}

#[test]
fn each_clients_format_and_variables_are_understood() {
    let server = example("plain_server");
    for (client, contents) in [
        (
            "vscode",
            json!({ "servers": { "a": { "type": "stdio", "command": server, "env": { "OWN": "${input:my-colour}" } } } }),
        ),
        (
            "cursor",
            json!({ "mcpServers": { "a": { "command": server, "env": { "OWN": "${env:MY_COLOUR}" } } } }),
        ),
        (
            "claude-code",
            json!({ "mcpServers": { "a": { "command": server, "env": { "OWN": "${MY_COLOUR:-blue}" } } } }),
        ),
        (
            "kilo",
            json!({ "mcp": { "a": { "type": "local", "command": [server], "environment": { "OWN": "{env:MY_COLOUR}" } } } }),
        ),
    ] {
        let home = Home::new();
        home.store_secret("MY_COLOUR", "red");
        import(&home, client, format!("// A comment\n{contents}")).output();
        assert_eq!(variable(&home, "", "OWN"), "red", "{client}");
    }
}

#[test]
fn codex_gemini_and_goose_keep_their_variables_and_their_choice_of_tools() {
    let server = example("plain_server");
    let gemini = json!({ "command": server, "env": { "OWN": "$OWN" }, "includeTools": ["status"], "trust": true });
    for (client, contents) in [
        (
            "codex",
            format!(
                "[mcp_servers.a]\ncommand = {server:?}\nenv_vars = ['OWN']\nenabled_tools = ['status']"
            ),
        ),
        (
            "gemini",
            json!({ "mcpServers": { "a": gemini } }).to_string(),
        ),
        (
            "goose",
            format!(
                "extensions:\n  developer: {{type: builtin}}\n  a: {{cmd: {server:?}, env_keys: [OWN], available_tools: [status]}}"
            ),
        ),
    ] {
        let home = Home::new();
        home.store_secret("OWN", "red");
        let ran = import(&home, client, contents);
        assert_hides(&ran.stderr, &["warning"]);
        ran.output();
        assert_mentions(&home.config_text(), &["OWN = \"${OWN}\""]);
        assert_eq!(home.serve().tools(), ["status"], "{client}");
    }
}

#[test]
fn a_config_is_read_however_it_was_saved() {
    let contents = json!({ "mcpServers": { "a": { "command": example("plain_server"), "env": { "OWN": "é" } } } });
    for bytes in as_people_save(&format!("{contents:#}")) {
        let home = Home::new();
        import(&home, "cline", bytes).output();
        assert_mentions(&home.config_text(), &["OWN = \"é\""]);
    }
}

#[test]
fn a_bad_entry_is_named_and_the_others_are_copied() {
    let home = Home::new();
    let servers = json!({ "old": { "command": { "path": "a", "env": { "TOKEN": KEY } } }, "empty": {}, "ftp": { "url": "ftp://a.test" }, "gone": { "command": "no-such-program", "envFile": ".env" } });
    let ran = import(
        &home,
        "cursor",
        json!({ "mcpServers": servers }).to_string(),
    );
    assert_hides(&ran.stdout, &["you can remove"]);
    assert_mentions(&ran.stderr, &["`old` is left out"]);
    assert_hides(&home.config_text(), &[KEY]);
    assert_mentions(
        &ran.error(),
        &[
            "`empty` is left out",
            "`ftp` is left out",
            "envFile",
            "no-such-program",
        ],
    );
    assert_eq!(home.config_text().matches("[upstreams.").count(), 1);
    let again = import(
        &home,
        "cursor",
        json!({ "mcpServers": servers }).to_string(),
    );
    assert_hides(&again.stdout, &["you can remove"]);
    assert_mentions(
        &home.run(&["import", "cursor"]).error(),
        &[".cursor/mcp.json", "does not exist"],
    );
}

#[test]
fn the_same_command_with_another_key_is_another_server() {
    let home = Home::new();
    for (token, copied) in [("personal-token", "a"), ("work-token", "a-2")] {
        let entry = json!({ "command": example("plain_server"), "env": { "API_TOKEN": token } });
        let output = import(
            &home,
            "cursor",
            json!({ "mcpServers": { "a": entry } }).to_string(),
        )
        .output();
        assert_mentions(&output, &[&format!("zmcp.toml: {copied}\n")]);
        assert_mentions(&fs::read_to_string(home.secret_store()).unwrap(), &[token]);
    }
}

#[test]
fn a_secret_beside_a_variable_is_stored_too() {
    let (home, server) = (Home::new(), example("plain_server"));
    home.store_secret("DB_HOST", "db.test");
    let servers = json!({
        "a": { "command": server, "env": { "OWN": "postgres://app:hunter2secret@${DB_HOST}/x" } },
        "b": { "command": server, "env": { "API_KEY": format!("${{API_KEY:-{KEY}}}") } },
    });
    let ran = import(
        &home,
        "claude-code",
        json!({ "mcpServers": servers }).to_string(),
    );
    assert_mentions(
        &ran.error(),
        &["`b` is left out", "default looks like a secret"],
    );
    assert_hides(&home.config_text(), &["hunter2secret", KEY]);
    assert_eq!(
        variable(&home, "", "OWN"),
        "postgres://app:hunter2secret@db.test/x"
    );
}

#[test]
fn the_first_import_works_before_there_is_a_home() {
    let home = Home::new();
    home.write(
        "client.json",
        json!({ "mcpServers": { "a": { "command": example("plain_server") } } }).to_string(),
    );
    let mut command = home.command();
    command
        .env("ZMCP_HOME", home.path("new"))
        .args(["import", "cursor", "--file"])
        .arg(home.path("client.json"));
    assert_mentions(&Ran::of(&mut command, "").output(), &["Tools (10)"]);
}
