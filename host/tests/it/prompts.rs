//! Prompt files.

use serde_json::json;

use crate::support::{Home, as_people_save, assert_mentions, names};

const TEMPLATE: &str = "---
description: Résumé
arguments:
  - name: text
    description: What to shorten.
    required: true
  - name: words
    default: 50
  - name: tone
---
Shorten to {{ words }} words{% if tone %}, {{ tone }}{% endif %}:

{{ text }}
";

#[test]
fn a_template_takes_its_arguments_as_text() {
    let home = Home::new();
    let mut client = home.write("prompts/deep/er/shorten.md", TEMPLATE).serve();
    let arguments = json!([
        { "name": "text", "description": "What to shorten.", "required": true },
        { "name": "words", "required": false },
        { "name": "tone", "required": false },
    ]);
    assert_eq!(
        client.list("prompts"),
        json!([{ "name": "shorten", "description": "Résumé", "arguments": arguments }])
    );
    let text = client
        .prompt(
            "shorten",
            json!({ "text": "<{{ words }}>", "words": "", "tone": "kindly" }),
        )
        .unwrap();
    assert_eq!(text, "Shorten to 50 words, kindly:\n\n<{{ words }}>");
    for arguments in [json!({}), json!({ "text": 5 })] {
        let failure = client.prompt("shorten", arguments).unwrap_err();
        assert_eq!(failure.code, -32602);
        assert_mentions(&failure.message, &["text"]);
    }
}

#[test]
fn a_file_gives_the_same_prompt_however_it_was_saved() {
    let home = Home::new();
    let saved = as_people_save(TEMPLATE);
    for (n, bytes) in saved.iter().enumerate() {
        home.write(&format!("prompts/{n}.MD"), bytes);
    }
    let mut client = home.serve();
    for name in (0..saved.len()).map(|n| n.to_string()) {
        assert_eq!(client.listed("prompts", &name)["description"], "Résumé");
        assert_eq!(
            client.prompt(&name, json!({ "text": "é" })).unwrap(),
            "Shorten to 50 words:\n\né"
        );
    }
}

#[test]
fn a_file_without_arguments_is_served_as_written() {
    let home = Home::new();
    let body = "# Explain this\n\n    let s = \"{{ x }} {% y %} ${z} $ARGUMENTS_LIST\";";
    let mut client = home.write("prompts/explain.txt", body).serve();
    assert_eq!(
        client.list("prompts"),
        json!([{ "name": "explain", "description": "Explain this", "arguments": [] }])
    );
    assert_eq!(client.prompt("explain", json!({})).unwrap(), body);
}

#[test]
fn claude_code_and_vs_code_files_work_unchanged() {
    let home = Home::new();
    let command = "---\nallowed-tools: Bash(git add:*)\nargument-hint: [a] [b]\ndescription: Fix: an issue\n---\nFix $ARGUMENTS.";
    home.write("prompts/fix.md", command);
    home.write(
        "prompts/form.prompt.md",
        "---\ntools: ['a']\n---\n${input:kind:Which kind?} ${input:id} ${input:kind} ${file}",
    );
    let mut client = home.serve();
    let fix = client.listed("prompts", "fix");
    assert_eq!(
        (&fix["description"], &fix["arguments"][0]["description"]),
        (&json!("Fix: an issue"), &json!("[a] [b]"))
    );
    assert_eq!(
        client.prompt("fix", json!({ "arguments": "#7" })).unwrap(),
        "Fix #7."
    );
    let form = client.listed("prompts", "form");
    assert_eq!(
        (
            names(&form["arguments"]),
            &form["arguments"][0]["description"]
        ),
        (vec!["kind", "id", "file"], &json!("Which kind?"))
    );
    assert_eq!(
        client
            .prompt("form", json!({ "kind": "${input:id}", "id": "1" }))
            .unwrap(),
        "${input:id} 1 ${input:id} ${file}"
    );
}

#[test]
fn a_json_prompt_fills_only_its_declared_arguments() {
    let home = Home::new();
    let file = json!({
        "prompt": { "description": "d", "role": "assistant", "type": "text", "content": "{{a}} {{b}} {{c}}" },
        "signature": { "name": "java", "description": "From Java", "arguments": [
            { "name": "a", "description": "A", "required": true }, { "name": "b", "required": false },
        ] },
    });
    let mut client = home.write("prompts/file.json", file.to_string()).serve();
    assert_eq!(client.listed("prompts", "java")["description"], "From Java");
    let result = client.result(
        "prompts/get",
        json!({ "name": "java", "arguments": { "a": "{{b}}", "b": "2", "c": "3" } }),
    );
    assert_eq!(
        result["messages"],
        json!([{ "role": "assistant", "content": { "type": "text", "text": "{{b}} 2 {{c}}" } }])
    );
}

#[test]
fn a_broken_file_is_a_problem_with_its_line_and_the_others_are_served() {
    let large = "x".repeat((1 << 20) + 1);
    let cases: [(&str, &[u8], &[&str]); 12] = [
        (
            "key.md",
            b"---\narguments:\n  - name: a\n    requierd: true\n---\nx",
            &["key.md:4:", "requierd", "required"],
        ),
        (
            "slip.md",
            b"---\nargumnets:\n  - name: a\n---\n{{ a }}",
            &["slip.md:2:", "did you mean `arguments`"],
        ),
        (
            "open.md",
            b"---\ndescription: x\n",
            &["open.md:1:", "never ends"],
        ),
        (
            "yaml.md",
            b"---\nmodel: m\ndescription: [unclosed\n---\nx",
            &["yaml.md:3:", "description"],
        ),
        (
            "tag.md",
            b"---\narguments: []\n---\n\nfine\n{% if %}",
            &["tag.md:6:", "syntax"],
        ),
        (
            "name.md",
            b"---\narguments: [{name: a}]\n---\nb {{ a }}\n{{ b }}",
            &["name.md:5:", "`b` is not an argument"],
        ),
        (
            "comma.json",
            b"{\n\"prompt\": {\n\"content\": \"x\",\n}}",
            &["comma.json:4:", "trailing comma"],
        ),
        (
            "dash.md",
            b"---\narguments: [{name: a-b}]\n---\n{{ a-b }}",
            &["dash.md:2:", "`a-b`"],
        ),
        (
            "filter.md",
            b"---\narguments: [{name: a}]\n---\n{{ a | nope }}",
            &["filter.md:4:", "unknown filter"],
        ),
        ("latin.md", b"caf\xe9", &["latin.md:", "UTF-8"]),
        (
            "large.md",
            large.as_bytes(),
            &["large.md:", "1 MiB", "limits.prompt_size"],
        ),
        ("good.txt", b"second", &["good.txt:", "prompts/good.md"]),
    ];
    let home = Home::new();
    home.write("prompts/good.md", "first")
        .write("prompts/.hidden.md", "x")
        .write("prompts/picture.png", "x");
    for (name, bytes, _) in cases {
        home.write(&format!("prompts/{name}"), bytes);
    }
    let mut client = home.serve();
    assert_eq!(names(&client.list("prompts")), ["good"]);
    let log = client.finish();
    for (name, _, expected) in cases {
        assert_mentions(
            log.lines().find(|line| line.contains(name)).unwrap_or(&log),
            expected,
        );
    }
}

#[test]
fn a_runaway_template_is_an_error() {
    let home = Home::new();
    let nested = "---\narguments: [{name: a}]\n---\n{% for i in range(9999) %}{% for j in range(9999) %}{{ a }}{% endfor %}{% endfor %}";
    let mut client = home.write("prompts/loop.md", nested).serve();
    assert_mentions(
        &client.prompt("loop", json!({})).unwrap_err().message,
        &["loop.md", "too long"],
    );
    assert_mentions(
        &client
            .prompt("loop", json!({ "a": "x".repeat(9999) }))
            .unwrap_err()
            .message,
        &["limits.message_size"],
    );
}
