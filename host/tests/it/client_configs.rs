//! Where `zmcp install` puts each client's entry, and in what form.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, Ran, SETTINGS, assert_hides, assert_mentions, zmcp};

/// Parses a config by its extension.
fn parse(file: &str, text: &str) -> Value {
    match file.rsplit('.').next().unwrap() {
        "toml" => toml::from_str(text).unwrap(),
        "yaml" => serde_saphyr::from_str(text).unwrap(),
        _ => serde_json::from_str(text).unwrap(),
    }
}

/// Writes a file in the user's home, or creates a folder if its path ends in a slash.
fn create(home: &Home, path: &str, contents: &str) {
    match path.ends_with('/') {
        true => fs::create_dir_all(home.user.join(path)).unwrap(),
        false => _ = home.write(&format!("../{path}"), contents),
    }
}

fn read(home: &Home, path: &str) -> String {
    fs::read_to_string(home.user.join(path)).unwrap_or_default()
}

#[test]
fn each_client_gets_an_entry_in_its_own_file_and_shape() {
    let (home, zmcp) = (Home::with(&["hello"]), zmcp());
    let env = json!({ "ZMCP_HOME": home.user.join("home") });
    let plain = json!({ "command": zmcp, "args": ["--stdio"], "env": env });
    let typed = json!({ "type": "stdio", "command": zmcp, "args": ["--stdio"], "env": env });
    let local = json!({ "type": "local", "command": [zmcp, "--stdio"], "environment": env });
    let copilot = json!({ "type": "stdio", "command": zmcp, "args": ["--stdio"], "env": env, "tools": ["*"] });
    let goose = json!({ "name": "zmcp", "type": "stdio", "cmd": zmcp, "args": ["--stdio"], "envs": env, "enabled": true });
    let settings = |path: &str| format!("{SETTINGS}/{path}");
    let xdg_or = |on_windows: &str, path: &str| match cfg!(windows) {
        true => format!("AppData/{on_windows}"),
        false => format!(".config/{path}"),
    };
    #[rustfmt::skip]
    let clients = [
        ("claude-desktop", settings("Claude/claude_desktop_config.json"), "mcpServers", &plain),
        ("claude-code", ".claude.json".into(), "mcpServers", &typed),
        ("cline", settings("Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"), "mcpServers", &plain),
        ("codex", ".codex/config.toml".into(), "mcp_servers", &plain),
        ("copilot", ".copilot/mcp-config.json".into(), "mcpServers", &copilot),
        ("cursor", ".cursor/mcp.json".into(), "mcpServers", &plain),
        ("gemini", ".gemini/settings.json".into(), "mcpServers", &plain),
        ("goose", xdg_or("Roaming/Block/goose/config/config.yaml", "goose/config.yaml"), "extensions", &goose),
        ("intellij", xdg_or("Local/github-copilot/intellij/mcp.json", "github-copilot/intellij/mcp.json"), "servers", &typed),
        ("kilo", ".config/kilo/kilo.jsonc".into(), "mcp", &local),
        ("lmstudio", ".lmstudio/mcp.json".into(), "mcpServers", &plain),
        ("opencode", ".config/opencode/opencode.json".into(), "mcp", &local),
        ("vscode", settings("Code/User/mcp.json"), "servers", &typed),
        ("windsurf", xdg_or("Roaming/devin/mcp_config.json", "devin/mcp_config.json"), "mcpServers", &plain),
        ("zed", xdg_or("Roaming/Zed/settings.json", "zed/settings.json"), "context_servers", &plain),
    ];
    for (client, file, key, entry) in clients {
        let expected = json!({ key: { "zmcp": entry } });
        let install = || home.run(&["install", client]).output();
        let printed = home.run(&["install", client, "--print"]).output();
        assert_eq!(parse(&file, &printed), expected);
        assert_eq!(read(&home, &file), "");

        assert_mentions(&install(), &["Home: ", "The entry works. Tools: 4."]);
        assert_eq!(parse(&file, &read(&home, &file)), expected);
        assert_mentions(&install(), &["has the entry already"]);
        assert_eq!(read(&home, &format!("{file}.bak")), "");
    }
}

#[test]
fn each_clients_own_variable_moves_its_entry() {
    for (client, variable, value, file) in [
        ("claude-code", "CLAUDE_CONFIG_DIR", "a", "a/.claude.json"),
        ("cline", "CLINE_MCP_SETTINGS_PATH", "a.json", "a.json"),
        (
            "cline",
            "CLINE_DATA_DIR",
            "a",
            "a/settings/cline_mcp_settings.json",
        ),
        (
            "cline",
            "CLINE_DIR",
            "a",
            "a/data/settings/cline_mcp_settings.json",
        ),
        ("codex", "CODEX_HOME", "a", "a/config.toml"),
        ("copilot", "COPILOT_HOME", "a", "a/mcp-config.json"),
        ("gemini", "GEMINI_CLI_HOME", "a", "a/.gemini/settings.json"),
        ("goose", "GOOSE_PATH_ROOT", "a", "a/config/config.yaml"),
        ("kilo", "XDG_CONFIG_HOME", "a", "a/kilo/kilo.jsonc"),
        ("opencode", "OPENCODE_CONFIG", "a.json", "a.json"),
        (
            "opencode",
            "XDG_CONFIG_HOME",
            "a",
            "a/opencode/opencode.json",
        ),
    ] {
        let home = Home::new();
        let mut command = home.command();
        command.env(variable, home.user.join(value));
        Ran::of(command.args(["install", client]), "").output();
        assert_mentions(&read(&home, file), &["ZMCP_HOME"]);
    }
}

#[test]
fn of_a_clients_possible_files_the_one_in_use_gets_the_entry() {
    const DESKTOP: &str = "claude_desktop_config.json";
    let usual = format!("AppData/Roaming/Claude/{DESKTOP}");
    let private =
        |family: &str| format!("AppData/Local/Packages/{family}/LocalCache/Roaming/Claude/");
    let (store, msix) = (private("AnthropicPBC.Claude_1"), private("Claude_2"));
    let (store_file, data) = (
        store.clone() + DESKTOP,
        "AppData/Local/Claude-Data/claude_2/",
    );
    let data_file = format!("{data}{DESKTOP}");
    let mut cases: Vec<(&str, Vec<&str>, &str)> = vec![
        (
            "cline",
            vec![".cline/data/settings/"],
            ".cline/data/settings/cline_mcp_settings.json",
        ),
        (
            "opencode",
            vec![".config/opencode/opencode.jsonc"],
            ".config/opencode/opencode.jsonc",
        ),
        (
            "windsurf",
            vec![".codeium/windsurf/"],
            ".codeium/windsurf/mcp_config.json",
        ),
        (
            "windsurf",
            vec![".codeium/windsurf/", ".config/devin/"],
            ".config/devin/mcp_config.json",
        ),
    ];
    if cfg!(windows) {
        cases.extend([
            ("claude-desktop", vec![&*msix, &usual], &*usual),
            ("claude-desktop", vec![&msix], &usual),
            (
                "claude-desktop",
                vec![&msix, &store_file, &usual],
                &store_file,
            ),
            (
                "claude-desktop",
                vec![data, &store_file, &usual],
                &data_file,
            ),
        ]);
    }
    for (client, existing, expected) in cases {
        let home = Home::new();
        existing.iter().for_each(|path| create(&home, path, "{}"));
        home.run(&["install", client]).output();
        assert_mentions(&read(&home, expected), &["ZMCP_HOME"]);
    }
}

#[test]
fn a_config_that_its_client_cannot_read_is_not_reported_as_working() {
    let (comment, comma) = ("{\n// mine\n}", "{\n\"a\": 1,\n}");
    for (client, contents, works) in [
        ("claude-desktop", comment, false),
        ("claude-code", comma, false),
        ("cline", comment, false),
        ("gemini", comma, false),
        ("gemini", comment, true),
        ("zed", comma, true),
    ] {
        let home = Home::new();
        create(&home, "config", contents);
        let ran = home.run(&["install", client, "--file", "~/config"]);
        if works {
            assert_mentions(&ran.output(), &["The entry works"]);
        } else {
            assert_hides(&ran.stdout, &["works"]);
            assert_mentions(&ran.error(), &["cannot read it", "line 2"]);
            assert_eq!(read(&home, "config"), contents);
        }
    }
}

#[test]
fn toml_and_yaml_keep_their_comments_and_the_users_own_keys() {
    let toml = "model = 'm' # mine\n\n[mcp_servers.zmcp]\nurl = 'http://old'\ndisabled_tools = ['add']\n\n[last]\na = 1\n";
    let yaml = "extensions:\n  developer: # mine\n    type: builtin\n  zmcp:\n    uri: http://old\n    timeout: 9\nlast: 1\n";
    for (client, file, key, contents, own) in [
        ("codex", "a.toml", "mcp_servers", toml, "disabled_tools"),
        ("goose", "a.yaml", "extensions", yaml, "timeout"),
    ] {
        let home = Home::new();
        create(&home, file, contents);
        home.run(&["install", client, "--file", &format!("~/{file}")])
            .output();
        let text = read(&home, file);
        assert_mentions(&text, &["# mine", "ZMCP_HOME"]);
        assert_hides(&text, &["http://old"]);
        let (before, after) = (parse(file, contents), parse(file, &text));
        assert_eq!(after[key]["zmcp"][own], before[key]["zmcp"][own]);
        assert_eq!(after["last"], before["last"]);
    }
}

#[test]
fn the_users_choice_of_tools_stays_and_an_entry_that_is_off_is_named() {
    let home = Home::new();
    create(
        &home,
        "a.json",
        r#"{"mcpServers":{"zmcp":{"tools":["add"]}}}"#,
    );
    home.run(&["install", "copilot", "--file", "~/a.json"])
        .output();
    assert_eq!(
        parse("a.json", &read(&home, "a.json"))["mcpServers"]["zmcp"]["tools"],
        json!(["add"])
    );

    create(
        &home,
        "a.yaml",
        "extensions:\n  zmcp:\n    enabled: false\n",
    );
    let ran = home.run(&["install", "goose", "--file", "~/a.yaml"]);
    assert_mentions(
        &ran.error(),
        &["Goose will not start it", "`enabled` is false"],
    );

    for (lists, cause) in [
        (json!({ "excluded": ["zmcp"] }), Some("`mcp.excluded` has")),
        (json!({ "allowed": ["files"] }), Some("`mcp.allowed` lacks")),
        (json!({ "allowed": ["zmcp"], "excluded": ["files"] }), None),
    ] {
        create(&home, "a.json", &json!({ "mcp": lists }).to_string());
        let ran = home.run(&["install", "gemini", "--file", "~/a.json"]);
        match cause {
            Some(cause) => assert_mentions(&ran.error(), &["will not start it", cause]),
            None => assert_mentions(&ran.output(), &["The entry works"]),
        }
    }
}

#[test]
fn it_says_what_the_new_entry_replaces_and_shows_no_key() {
    let home = Home::new();
    let install = |entry: &str, flags: &[&str]| {
        create(&home, "a.toml", &format!("[mcp_servers.zmcp]\n{entry}\n"));
        let ran = home.run(&[&["install", "codex", "--file", "~/a.toml"], flags].concat());
        assert_hides(&(ran.stdout.clone() + &ran.stderr), &["hunter2"]);
        ran.output()
    };
    let own = "command = '/old/zmcp.sh' # mine\nargs = ['--only', 'hello']\nenv.KEY = 'hunter2'";
    assert_mentions(&install(own, &["--print"]), &["\"--only\", \"hello\""]);
    assert_mentions(
        &install(own, &["--prompts", "~"]),
        &["replaces the arguments --only hello."],
    );
    assert_mentions(&read(&home, "a.toml"), &["# mine"]);
    assert_hides(&install("command = '/old/zmcp.sh'", &[]), &["replaces"]);
    assert_mentions(
        &install("url = 'http://127.0.0.1/?key=hunter2'", &[]),
        &["replaces the address and credentials of a remote server."],
    );
    assert_mentions(
        &install("command = 'npx'\nargs = ['hunter2']", &[]),
        &["replaces the command of another program."],
    );
}

#[test]
fn users_of_claude_desktop_are_told_to_quit_it_first() {
    let output = Home::new().run(&["install", "claude-desktop"]).output();
    let (before, after) = output.split_once("Created").unwrap();
    assert_mentions(before, &["Quit Claude Desktop before you install"]);
    assert_hides(after, &["restart"]);
}
