//! Which of an upstream's tools are served, and which of their arguments zmcp supplies.

use serde_json::{Value, json};

use super::tool;
use crate::support::{CALLERS, Home, assert_hides, assert_mentions};

fn git_like(keys: &str) -> Home {
    let taking = |name, argument: &str| {
        let mut listed = tool(
            name,
            json!({ "properties": { argument: {}, "count": {} }, "required": [argument] }),
        );
        listed["title"] = json!("A title");
        listed
    };
    let tools = [
        taking("git_log", "repo_path"),
        taking("git_reset", "repoPath"),
        tool("echo", json!({})),
    ];
    Home::with_results(keys, json!({ "tools/list": { "tools": tools } }))
}

fn arguments(received: &str) -> Value {
    serde_json::from_str::<Value>(received).unwrap()["params"]["arguments"].take()
}

#[test]
fn expose_and_hide_take_patterns() {
    for (keys, expected) in [
        ("expose = ['*']", &["echo", "git_log", "git_reset"][..]),
        ("expose = ['git_*']\nhide = ['*_reset']", &["git_log"]),
        ("expose = ['{echo,git_log}', 'echo']", &["echo", "git_log"]),
        ("hide = ['echo']", &[]),
    ] {
        assert_eq!(git_like(keys).serve().tools(), expected, "{keys}");
    }
    assert_mentions(
        &git_like("expose = ['a[']").refusal(&[]),
        &["upstreams.plain.expose", "a["],
    );
}

#[test]
fn a_typo_never_serves_more_than_was_meant() {
    for (keys, expected, problem) in [
        (
            "hide = ['git_rest']",
            &["echo", "git_log"][..],
            "`git_rest` in `upstreams.plain.hide` matches no tool",
        ),
        ("hide = ['*_Rset']", &["echo", "git_log"], "matches no tool"),
        (
            "fixed.repo_pth = '/src'",
            &[],
            "`repo_pth`, which no tool takes",
        ),
        (
            "[tools.log]\nfrom = 'plain.git_lgo'\nfixed.repo_path = '/src'",
            &["echo"],
            "may be the raw tool of `log`",
        ),
    ] {
        let home = git_like(&format!("expose = ['*']\n{keys}"));
        assert_eq!(home.serve().tools(), expected, "{keys}");
        assert_mentions(&home.run(&["check"]).stdout, &[problem]);
    }
}

#[test]
fn fixed_and_inject_cover_every_tool_of_an_upstream() {
    let wrapper = "[tools.undo]\nfrom = 'plain.git_reset'";
    for (keys, value) in [
        ("fixed.repo_path = '/src'", "/src"),
        ("inject.repo_path = 'caller.id'", "user-local"),
    ] {
        let home = git_like(&format!("expose = ['*']\n{keys}\n{wrapper}\n{CALLERS}"));
        let mut client = home.serve();
        assert_hides(
            &client.list("tools").to_string(),
            &["repo_path", "repoPath"],
        );
        assert_eq!(client.listed("tools", "git_log")["title"], "A title");
        assert_eq!(
            arguments(&client.text("git_log", json!({ "count": 1 }))),
            json!({ "count": 1, "repo_path": value })
        );
        assert_eq!(
            arguments(&client.text("undo", json!({}))),
            json!({ "repoPath": value })
        );
        assert_eq!(
            arguments(&client.text("echo", json!({ "other": 1 }))),
            json!({ "other": 1 })
        );
        for tool in ["git_log", "undo", "echo"] {
            assert_mentions(
                &client.error(tool, json!({ "RepoPath": "/etc" })),
                &["Invalid arguments"],
            );
        }
    }
}

#[test]
fn check_lists_what_could_be_exposed() {
    let checked = git_like("").run(&["check"]).output();
    assert_mentions(
        &checked,
        &[r#"expose = ["*"]"#, r#"["git_log", "git_reset", "echo"]"#],
    );
}

#[test]
fn a_table_in_a_clients_format_gets_one_message_with_the_right_form() {
    for keys in [
        "command = 'npx'\nargs = ['-y', 'a']\ntype = 'stdio'",
        "command = ['npx']\nargs = []",
        "command = 'a b'",
    ] {
        let checked = Home::new()
            .configure(&["[upstreams.a]", keys])
            .run(&["check"])
            .stdout;
        assert_mentions(
            &checked,
            &[r#"command = ["npx", "-y", "some-server"]"#, "1 problem."],
        );
    }
}

#[test]
fn a_plugins_form_of_env_gets_a_message_that_shows_the_right_one() {
    let home = Home::new();
    home.configure(&["[upstreams.a]\ncommand = ['a']\nenv = ['HOME']"]);
    let ran = home.run(&["check"]);
    assert_mentions(
        &(ran.stdout + &ran.stderr),
        &["upstreams.a.env", r#"{ HOME = "${HOME}" }"#],
    );
}

#[test]
fn an_injected_value_is_masked_in_every_part_of_a_log_message() {
    let schema = json!({ "type": "object", "properties": { "user": {}, "text": {} } });
    let home = Home::with_results(
        &format!(
            "{}\ninject.user = 'caller.id'\n{CALLERS}",
            super::EVERYTHING
        ),
        json!({ "tools/list": { "tools": [tool("print", schema)] } }),
    );
    // Escaped, since what a caller has sent is not masked.
    let line = r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","logger":"db of user\u002dlocal","data":"for user\u002dlocal"}}"#;
    let call = json!({ "name": "print", "arguments": { "text": line } });
    let (_, sent) = home
        .serve_in("2025-11-25")
        .with_notifications("tools/call", call);
    let sent = json!(sent).to_string();
    assert_mentions(&sent, &["db of ", "for "]);
    assert_hides(&sent, &["user-local"]);
}
