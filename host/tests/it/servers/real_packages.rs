//! Real servers and SDKs, from npm and PyPI. These need uv, npm and their registries.

use std::{env, ffi::OsStr, fs, process::Command};

use serde_json::{Value, json};

use crate::{
    support::{Client, Home, LATEST, Ran, assert_mentions, repository, zmcp},
    tasks,
};

const NPM_VERSION: &str = "2026.8.31";
const PYPI_VERSION: &str = "2026.10.19";

impl Home {
    /// Runs a program with this process's own `PATH`, registries and certificates.
    fn online_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            env::vars().filter(|(name, _)| name.starts_with("XDG_") || name.starts_with("ZMCP_"))
        {
            command.env_remove(name);
        }
        (command
            .env("HOME", &self.user)
            .env("ZMCP_HOME", self.path("")))
        .current_dir(self.path(""));
        command
    }

    fn run_online(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.online_command(zmcp()).args(arguments), "")
    }
}

/// Returns the names of a server's tools, prompts, resources and templates.
fn inventory(client: &mut Client) -> Vec<Vec<String>> {
    let lists = [
        ("tools", "tools"),
        ("prompts", "prompts"),
        ("resources", "resources"),
        ("resources/templates", "resourceTemplates"),
    ];
    let names = |(method, key)| {
        let id = client.send(&format!("{method}/list"), json!({}));
        let mut messages = std::iter::repeat_with(|| {
            serde_json::from_str::<Value>(&client.receive_line()).unwrap()
        });
        let response = messages
            .find(|message| message["id"] == id && message.get("method").is_none())
            .unwrap();
        let entries = response["result"][key].as_array().into_iter().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry["name"].to_string()).collect();
        names.sort();
        names
    };
    lists.map(names).into()
}

/// Adds a server, checks that zmcp lists all that it does, and returns a client of zmcp's that has no
/// access to any registry.
fn add(home: &Home, short_name: &str, options: &[&str], arguments: &[&str]) -> Client {
    let (source, runner) = if short_name.starts_with("mcp-") {
        let package = format!("{short_name}=={PYPI_VERSION}");
        (format!("pypi:{package}"), vec!["uvx".to_owned(), package])
    } else {
        let package = format!("@modelcontextprotocol/{short_name}@{NPM_VERSION}");
        (
            format!("npm:{package}"),
            vec!["npx".to_owned(), "--yes".to_owned(), package],
        )
    };
    let added = home
        .run_online(&[&["add", &source], options, &["--"], arguments].concat())
        .output();
    assert_mentions(
        &added,
        &["may use its data and temporary folders", "network = false"],
    );

    let mut direct = Client::start(
        home.online_command(&runner[0])
            .args(&runner[1..])
            .args(arguments),
        LATEST,
    );
    // A server may have more tools for a client that can answer its questions.
    direct.capabilities =
        json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} });
    direct.initialize("2025-11-25");
    let mut client = Client::start(
        home.command()
            .env("UV_OFFLINE", "1")
            .env("npm_config_offline", "true"),
        LATEST,
    );
    let expected = inventory(&mut direct);
    assert!(!expected[0].is_empty());
    assert_eq!(inventory(&mut client), expected);
    client
}

fn text_of(result: Value) -> String {
    assert_eq!(result["isError"], false, "{result}");
    result["content"].to_string()
}

#[test]
#[ignore = "needs npm and its registry"]
fn server_filesystem_reaches_only_what_is_granted() {
    let home = Home::new();
    home.write("notes/a", "a note")
        .write("private/a", "private");
    // The server itself is given more than the sandbox is.
    let mut client = add(
        &home,
        "server-filesystem",
        &["--write", "notes"],
        &["notes", "./private"],
    );
    client.text(
        "write_file",
        json!({ "path": home.path("notes/b"), "content": "b" }),
    );
    assert_eq!(
        client.text("read_text_file", json!({ "path": home.path("notes/a") })),
        "a note"
    );
    let refused = client.call("read_text_file", json!({ "path": home.path("private/a") }));
    assert_mentions(&refused.to_string(), &["EACCES", "[upstreams.filesystem]"]);
}

#[test]
#[ignore = "needs npm and its registry"]
fn server_filesystem_without_arguments_gets_the_clients_roots() {
    let home = Home::new();
    let mut client = add(
        home.write("notes/a", "a note"),
        "server-filesystem",
        &["--read", "notes"],
        &[],
    );
    client.capabilities = json!({ "roots": {} });
    let roots = json!({ "roots": [{ "uri": home.uri("notes") }] });
    let arguments = json!({ "path": home.path("notes/a") });
    assert_eq!(
        super::questions::call_answering(&mut client, "read_text_file", arguments, &roots).0,
        "a note"
    );
}

#[test]
#[ignore = "needs npm and its registry"]
fn server_memory_remembers_from_one_run_to_the_next() {
    let home = Home::new();
    let entity = json!({ "name": "Zoë", "entityType": "person", "observations": [] });
    add(&home, "server-memory", &[], &[]).text("create_entities", json!({ "entities": [entity] }));
    assert_mentions(&home.serve().text("read_graph", json!({})), &["Zoë"]);
}

#[test]
#[ignore = "needs npm and its registry"]
fn server_everything_has_its_links_questions_and_tasks() {
    let home = Home::new();
    let mut client = add(&home, "server-everything", &[], &[]);
    let links = client.call("get-resource-links", json!({ "count": 1 }));
    assert!(
        client
            .read(links["content"][1]["uri"].as_str().unwrap())
            .is_ok()
    );
    assert_mentions(
        &text_of(client.call("simulate-research-query", json!({ "topic": "owls" }))),
        &["owls"],
    );
    client.capabilities = tasks::with_tasks();
    let task = tasks::start(
        &mut client,
        "simulate-research-query",
        json!({ "topic": "bats" }),
    );
    assert_mentions(&text_of(tasks::result_of(&mut client, &task)), &["bats"]);
    client.capabilities = json!({ "sampling": {} });
    let sample = json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "a sample" } });
    let (text, _) = super::questions::call_answering(
        &mut client,
        "trigger-sampling-request",
        json!({ "prompt": "p" }),
        &sample,
    );
    assert_mentions(&text, &["a sample"]);
}

#[test]
#[ignore = "needs uv and PyPI"]
fn mcp_server_git_commits_only_where_it_may_write() {
    let home = Home::new();
    for folder in ["granted", "other"] {
        home.write(&format!("{folder}/a"), "a");
        Ran::of(
            home.online_command("git").args(["init", "--quiet", folder]),
            "",
        )
        .output();
    }
    let mut client = add(&home, "mcp-server-git", &["--write", "granted"], &[]);
    let repository = home.path("granted");
    client.text(
        "git_add",
        json!({ "repo_path": repository, "files": ["a"] }),
    );
    client.text(
        "git_commit",
        json!({ "repo_path": repository, "message": "The first" }),
    );
    assert_mentions(
        &client.text("git_log", json!({ "repo_path": repository })),
        &["The first"],
    );
    assert_eq!(
        client.call("git_status", json!({ "repo_path": home.path("other") }))["isError"],
        true
    );
}

#[test]
#[ignore = "needs uv and PyPI"]
fn mcp_server_time_knows_its_time_zones() {
    let home = Home::new();
    let arguments =
        json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Kolkata" });
    assert_mentions(
        &add(&home, "mcp-server-time", &[], &[]).text("convert_time", arguments),
        &["17:30"],
    );
}

#[test]
#[ignore = "needs uv, npm and their registries"]
fn the_manuals_scripts_are_served_confined() {
    for (page, language, file) in [
        ("README.md", "python", "notes.py"),
        ("docs/script-plugins.md", "python", "notes.py"),
        ("docs/script-plugins.md", "ts", "notes.ts"),
    ] {
        let text = fs::read_to_string(repository().join(page)).unwrap();
        let source = text
            .split(&format!("```{language}\n"))
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let home = Home::new();
        home.write("../notes/a.txt", "a note")
            .write("private", "private");
        let mut client = Client::start(&mut home.online_command(zmcp()), LATEST);
        home.write(&format!("plugins/{file}"), source);
        crate::support::eventually("it is served", || client.tools() == ["read_note"]);
        assert_eq!(
            client.text(
                "read_note",
                json!({ "path": home.user.join("notes/a.txt") })
            ),
            "a note"
        );
        let refused = client.call("read_note", json!({ "path": home.path("private") }));
        assert_mentions(&refused.to_string(), &["The sandbox may be the cause"]);
    }
}

#[test]
#[ignore = "needs npm and its registry"]
fn typescript_runs_on_the_systems_node_too() {
    let home = Home::new();
    let source = super::scripts::JAVASCRIPT.replace(
        "const VERSION = \"first\"",
        "enum V { A = \"typed\" }\nconst VERSION: V = V.A",
    );
    let mut command = home.write("plugins/a.ts", source).online_command(zmcp());
    assert_eq!(
        Ran::of(
            command
                .env("PATH", "/usr/bin:/bin")
                .args(["call", "version"]),
            ""
        )
        .output(),
        "typed\n"
    );
}

#[test]
#[ignore = "needs uv and PyPI"]
fn a_python_package_is_built_only_if_that_is_allowed() {
    let home = Home::new();
    let (marker, package) = (home.path("was-built"), home.path("package"));
    let setup = format!(
        "open({marker:?}, 'w')\nimport setuptools\nsetuptools.setup(name='a', version='1')"
    );
    let header = format!("# /// script\n# dependencies = [{package:?}]\n# ///\n");
    home.write("package/setup.py", setup)
        .write("a.py", header + super::scripts::PYTHON);
    home.run_online(&["add", "a.py"]).error();
    assert!(!marker.exists());
    home.run_online(&["add", "a.py", "--allow-scripts"])
        .output();
    assert!(marker.exists());
}
