//! Prompt files as other programs write them, and as collections lay them out.

use serde_json::json;

use crate::support::{
    Client, Home, as_people_save, assert_hides, assert_mentions, eventually, names,
};

fn home_with(files: &[(&str, &str)]) -> Home {
    let home = Home::new();
    for (path, text) in files {
        home.write(&format!("prompts/{path}"), text);
    }
    home
}

fn arguments_of(client: &mut Client, prompt: &str) -> String {
    names(&client.listed("prompts", prompt)["arguments"]).join(" ")
}

#[test]
fn each_pattern_is_named_after_its_folder_and_takes_its_input() {
    let home = home_with(&[
        ("shorten/system.md", "# IDENTITY\n\nYou shorten.\n\nINPUT:"),
        ("shorten/user.md", ""),
        ("shorten/readme.md", "About it."),
        (
            "translate/system.md",
            "Put {{input}} into {{lang_code}}, for $1.",
        ),
        ("pattern_explanations.md", "An index."),
    ]);
    let mut client = home.serve();
    assert_eq!(names(&client.list("prompts")), ["shorten", "translate"]);
    assert_eq!(
        client.listed("prompts", "shorten")["description"],
        "You shorten."
    );
    assert!(
        client
            .prompt("shorten", json!({ "input": "a b" }))
            .unwrap()
            .ends_with("INPUT:\n\na b")
    );
    assert_eq!(arguments_of(&mut client, "translate"), "lang_code input");
    assert_eq!(
        client
            .prompt("translate", json!({ "input": "a", "lang_code": "de" }))
            .unwrap(),
        "Put a into de, for $1."
    );
    home.check_expecting(0);
}

#[test]
fn namesakes_get_their_folders_for_as_long_as_they_collide() {
    let home = home_with(&[
        ("plugins/git/commands/fix.md", "git"),
        ("plugins/sql/commands/fix.md", "sql"),
        ("review.md", "own"),
        ("team/other.md", "---\nname: review\n---\nteam"),
    ]);
    let mut client = home.serve();
    assert_eq!(
        names(&client.list("prompts")),
        ["git-fix", "review", "sql-fix", "team-review"]
    );
    assert_eq!(client.prompt("sql-fix", json!({})).unwrap(), "sql");
    std::fs::remove_file(home.path("prompts/plugins/git/commands/fix.md")).unwrap();
    eventually("the name is free", || {
        client
            .prompt("fix", json!({}))
            .is_ok_and(|text| text == "sql")
    });
}

#[test]
fn documentation_and_a_skills_other_files_are_not_prompts() {
    let home = home_with(&[
        ("README.md", "About."),
        ("changelog.md", "Write a changelog."),
        ("tidy/SKILL.md", "---\ndescription: Tidies.\n---\nTidy up."),
        ("tidy/LICENSE.txt", "MIT"),
        ("tidy/references/notes.md", "Notes."),
        ("tidy/data.json", "[]"),
    ]);
    let mut client = home.serve();
    assert_eq!(names(&client.list("prompts")), ["changelog", "tidy"]);
    assert_eq!(client.prompt("tidy", json!({})).unwrap(), "Tidy up.");
    assert_eq!(
        client
            .prompt("tidy", json!({ "arguments": "src" }))
            .unwrap(),
        "Tidy up.\n\nARGUMENTS: src"
    );
    home.check_expecting(0);
}

#[test]
fn a_published_collections_own_pages_are_left_out_and_a_users_are_not() {
    let home = home_with(&[
        ("theirs/README.md", "About."),
        ("theirs/LICENSE", "MIT"),
        ("theirs/docs/guide.md", "A guide."),
        ("theirs/commands/a.md", "a"),
        ("theirs/b.prompt.md", "b"),
        ("plugin/.claude-plugin/plugin.json", "{}"),
        ("plugin/agents/c.md", "c"),
        ("plugin/templates/plan.md", "A template."),
        ("plugin/settings.json", "{}"),
        ("only-hooks/hooks/hooks.json", "{}"),
        ("flat/README.md", "About."),
        ("flat/LICENSE", "MIT"),
        ("flat/writing/d.md", "d"),
        ("e.md", "e"),
    ]);
    assert_eq!(
        names(&home.serve().list("prompts")),
        ["a", "b", "c", "d", "e"]
    );
    assert_mentions(
        &home.check_expecting(0),
        &["theirs: warning:", "docs/guide.md"],
    );
}

#[test]
fn claude_codes_arguments_are_filled_by_position_and_by_name() {
    let home = home_with(&[
        ("move.md", "Move $0 to $ARGUMENTS[1], for $5 or $1,500."),
        (
            "named.md",
            "---\narguments: [issue, branch]\n---\nFix $issue ($0) on $branch-next, not $other or \\$issue.",
        ),
        (
            "both.md",
            "---\nargument-hint: [file] [notes]\n---\n$0: $ARGUMENTS",
        ),
        ("plans/SKILL.md", "Go from $0 to $10K."),
        ("awk.md", "Fix $ARGUMENTS for $1 with `awk '{print $1}'`."),
        (
            "code.prompt.md",
            "---\nargument-hint: <owner>\n---\nRun `awk '{print $0}'`.",
        ),
        ("old.md", "Review #$1 for $2."),
        ("price.md", "It costs $5.\n```sh\necho $1\n```"),
    ]);
    let mut client = home.serve();
    for (name, arguments, values, text) in [
        (
            "move",
            "arg0 arg1",
            json!({ "arg0": "$1", "arg1": "b" }),
            "Move $1 to b, for $5 or $1,500.",
        ),
        (
            "move",
            "arg0 arg1",
            json!({ "arg0": "a" }),
            "Move a to $ARGUMENTS[1], for $5 or $1,500.",
        ),
        (
            "named",
            "issue branch",
            json!({ "issue": "7", "branch": "main" }),
            "Fix 7 (7) on main-next, not $other or $issue.",
        ),
        (
            "both",
            "arg0 arguments",
            json!({ "arg0": "a", "arguments": "b c" }),
            "a: a b c",
        ),
        (
            "both",
            "arg0 arguments",
            json!({ "arguments": "'C:\\my file' #7" }),
            "C:\\my file: 'C:\\my file' #7",
        ),
        (
            "old",
            "arg1 arg2",
            json!({ "arg1": "7", "arg2": "style" }),
            "Review #7 for style.",
        ),
        ("price", "", json!({}), "It costs $5.\n```sh\necho $1\n```"),
        (
            "code",
            "arguments",
            json!({ "arguments": "a" }),
            "Run `awk '{print $0}'`.\n\nARGUMENTS: a",
        ),
        (
            "plans",
            "arguments",
            json!({ "arguments": "a b" }),
            "Go from $0 to $10K.\n\nARGUMENTS: a b",
        ),
        (
            "awk",
            "arguments",
            json!({ "arguments": "a b" }),
            "Fix a b for $1 with `awk '{print $1}'`.",
        ),
    ] {
        assert_eq!(arguments_of(&mut client, name), arguments);
        assert_eq!(client.prompt(name, values).unwrap(), text);
    }
}

#[test]
fn vs_codes_variables_and_a_bare_hint_each_give_an_argument() {
    let home = home_with(&[
        ("explain.prompt.md", "Explain ${selection} in ${file}."),
        (
            "hint.md",
            "---\nargument-hint: the topic\n---\nResearch it.",
        ),
    ]);
    let mut client = home.serve();
    assert_eq!(
        client
            .prompt("explain", json!({ "selection": "x", "file": "a.rs" }))
            .unwrap(),
        "Explain x in a.rs."
    );
    assert_eq!(
        client.listed("prompts", "hint")["arguments"][0]["description"],
        "the topic"
    );
    assert_eq!(
        client
            .prompt("hint", json!({ "arguments": "owls" }))
            .unwrap(),
        "Research it.\n\nARGUMENTS: owls"
    );
}

#[test]
fn geminis_commands_are_prompts_however_they_were_saved() {
    let home = home_with(&[
        ("plain.toml", "prompt = 'Plan.'"),
        ("ruff.toml", "line-length = 100"),
    ]);
    let saved =
        as_people_save("description = \"Résumé\"\nprompt = \"\"\"\nExplain\n{{args}}.\n\"\"\"\n");
    for (n, bytes) in saved.iter().enumerate() {
        home.write(&format!("prompts/{n}.TOML"), bytes);
    }
    let mut client = home.serve();
    for name in (0..saved.len()).map(|n| n.to_string()) {
        assert_eq!(client.listed("prompts", &name)["description"], "Résumé");
        assert_eq!(
            client.prompt(&name, json!({ "arguments": "a b" })).unwrap(),
            "Explain\na b."
        );
    }
    assert_eq!(
        client.prompt("plain", json!({ "arguments": "a" })).unwrap(),
        "Plan.\n\na"
    );
    assert_mentions(&home.check_expecting(0), &["ruff.toml: warning:"]);
    home.write("prompts/broken.toml", "\nprompt = 'open");
    assert_mentions(&home.check_expecting(1), &["broken.toml:2:"]);
}

#[test]
fn what_is_not_filled_in_stays_text_and_check_warns_of_it() {
    let home = home_with(&[
        (
            "gemini.toml",
            "\nprompt = 'See !{echo hi > ran} and @{notes.md}'",
        ),
        (
            "claude.md",
            "---\ndescription: d\n---\nFine.\nStatus: !`git status` in ${CLAUDE_SESSION_ID}, on {{topic}}",
        ),
        (
            "files.md",
            "Read @src/main.rs and #file:a.ts, for ${input:my name}.",
        ),
        ("mixed.md", "---\narguments: [{name: a}]\n---\n$ARGUMENTS"),
        (".claude/commands/hidden.md", "x"),
        ("code.md", "Use `${HOME}` and\n```\n{{ sample }}\n```"),
        ("java.json", r#"{ "prompt": { "content": "{{who}}" } }"#),
    ]);
    assert_eq!(
        home.serve().prompt("gemini", json!({})).unwrap(),
        "See !{echo hi > ran} and @{notes.md}"
    );
    let report = home.check_expecting(0);
    assert_mentions(
        &report,
        &[
            "gemini.toml:2: warning:",
            "!{echo hi > ran}, @{notes.md}",
            "claude.md:5: warning:",
            "!`git status`, ${CLAUDE_SESSION_ID}, {{topic}}",
            "java.json:1: warning:",
            "@src/main.rs, #file:a.ts, ${input:my name}",
            "mixed.md:4: warning:",
            ".claude/commands: warning:",
        ],
    );
    assert_hides(&report, &["code.md"]);
}

#[test]
fn an_agents_description_goes_on_through_its_unindented_examples() {
    let description = "Use it to review. Examples:\n\n<example>\nuser: \"Hi\"\nname: a\n</example>\n<example>\nMore.\n</example>";
    let agent = format!("---\ndescription: {description}\n\nname: critic\n---\nReview.");
    let home = home_with(&[("agents/a.md", &agent)]);
    assert_eq!(
        home.serve().listed("prompts", "critic")["description"],
        description
    );
    home.write("prompts/b.md", "---\ndescription: d\narguments\n---\nx");
    assert_mentions(&home.check_expecting(1), &["b.md:3:", "`key: value`"]);
}

#[test]
fn a_name_with_spaces_is_the_title() {
    let home = home_with(&[
        (
            "review.md",
            "---\nname: Careful Code Review\ndescription: As in #123\n---\nx",
        ),
        ("My notes.md", "y"),
    ]);
    let mut client = home.serve();
    assert_eq!(names(&client.list("prompts")), ["My-notes", "review"]);
    assert_eq!(
        client.listed("prompts", "review")["description"],
        "As in #123"
    );
    assert_eq!(
        client.listed("prompts", "review")["title"],
        "Careful Code Review"
    );
}

#[test]
fn claude_code_and_gemini_cli_are_listed_arguments_that_catch_every_word() {
    let home = home_with(&[(
        "fix.md",
        "---\narguments: [issue, note]\n---\n$issue: $note",
    )]);
    let mut client = home.serve();
    let mut request = |name: &str, method: &str, mut params: serde_json::Value| {
        params["_meta"]["io.modelcontextprotocol/clientInfo"] =
            json!({ "name": name, "version": "1" });
        client.request(method, params)
    };
    let listed = request("claude-code", "prompts/list", json!({})).unwrap();
    let slots = names(&listed["prompts"][0]["arguments"]);
    let typed = |count| json!({ "name": "fix", "arguments": serde_json::Value::from_iter((slots.iter().take(count).enumerate()).map(|(n, slot)| (*slot, n.to_string()))) });
    let text_of = |result: serde_json::Value| result["messages"][0]["content"]["text"].clone();
    assert_eq!(
        text_of(request("claude-code", "prompts/get", typed(13)).unwrap()),
        "0: 1 2 3 4 5 6 7 8 9 10 11 12"
    );
    assert_mentions(
        &request("claude-code", "prompts/get", typed(99))
            .unwrap_err()
            .message,
        &["at most 62 words"],
    );
    let words = json!({ "name": "fix", "arguments": { "+words": "7 is urgent" } });
    assert_eq!(
        text_of(request("gemini-cli-mcp-client", "prompts/get", words).unwrap()),
        "7: is urgent"
    );
    assert_eq!(arguments_of(&mut client, "fix"), "issue note");
}
