//! Libraries on the C interface.

use std::fs;

use serde_json::{Value, json};
use zmcp_plugin_api::wire::{Description, HostRequest, Reply, Request};

use crate::support::{Home, as_people_save, assert_mentions, code_blocks, eventually};

fn with_probe(spec: Value) -> Home {
    let home = Home::new();
    home.c_library(&home.plugin("probe"), spec);
    home
}

#[test]
fn a_new_c_plugin_builds_without_a_warning_and_is_served() {
    let home = Home::new();
    assert_mentions(
        &home
            .run_in_shell(&["new", "Word Count", "--language", "c"], "")
            .output(),
        &["plugin.c"],
    );
    let added = home.run_in_shell(&["add", "Word Count"], "");
    assert_eq!(added.stderr, "");
    assert_mentions(&added.output(), &["word_count(text)"]);
    let mut client = home.serve();
    assert_eq!(
        client.text("word_count", json!({ "text": " a\n\"é\"\t🙂 " })),
        "3"
    );
    assert_mentions(
        &client.error("word_count", json!({ "text": "a\0 b" })),
        &["NUL"],
    );
}

#[test]
fn it_gets_the_same_json_and_the_same_sandbox_as_a_rust_plugin() {
    let home = with_probe(json!({ "needs": { "read": ["~/open"] } }));
    home.configure(&["[plugins.probe.settings]\nname = 'é'"]);
    for name in ["open", "closed"] {
        fs::write(home.in_user(name), "").unwrap();
    }
    let mut client = home.serve();
    let request: Value = client
        .text("probe", json!({ "a": [1.5, "\"\n"] }))
        .parse()
        .unwrap();
    assert_eq!(
        request,
        json!({ "method": "tools/call", "name": "probe", "arguments": { "a": [1.5, "\"\n"] }, "capabilities": {} })
    );
    for (asked, answer) in [
        ("settings", r#"{"name":"é"}"#),
        ("isCancelled", "false"),
        ("logLevel", "\"info\""),
        ("later", "null"),
    ] {
        assert_eq!(
            client.text("probe", json!({ "ask": { "method": asked } })),
            answer
        );
    }
    for (name, outcome) in [("open", "allowed"), ("closed", "denied")] {
        assert_eq!(
            client.text("probe", json!({ "read": home.in_user(name) })),
            outcome
        );
    }
    eventually("every reply has been freed", || {
        client.text("probe", json!({ "unfreed": 1 })) == "false"
    });
}

#[test]
fn a_bad_reply_fails_its_call_with_the_reason_and_the_next_call_succeeds() {
    let home = with_probe(json!({}));
    let mut client = home.serve();
    for (reply, reason) in [
        ("", "empty or NULL"),
        (r#"{"txet":"a"}"#, "unknown variant `txet`"),
        (r#"{"text":"a"#, "EOF"),
    ] {
        assert_mentions(
            &client.error("probe", json!({ "reply": reply })),
            &["malformed reply", reason],
        );
        assert_eq!(
            client.text("probe", json!({ "reply": "{\"text\":\n\"a\"}\n" })),
            "a"
        );
    }
}

#[test]
fn a_library_that_does_not_fit_the_header_is_refused_with_the_reason() {
    let home = Home::new();
    for (flags, spec, reason) in [
        ("-DVERSION=2", json!({}), "version 2 of the C interface"),
        (
            "-Dzmcp_free=other_name",
            json!({}),
            "lacks the function `zmcp_free`",
        ),
        ("", json!({ "tools": 1 }), "its spec is malformed"),
        ("", json!({ "name": "../escape" }), "`name` in its spec"),
    ] {
        fs::write(
            home.c_project("probe", spec).join("compile_flags.txt"),
            flags,
        )
        .unwrap();
        assert_mentions(
            &home.run_in_shell(&["add", "probe"], "").error(),
            &["was not added", reason],
        );
    }
    assert_eq!(fs::read_dir(home.path("plugins")).unwrap().count(), 0);
}

#[test]
fn the_compilers_flags_are_read_as_people_save_them() {
    let home = Home::new();
    for flags in as_people_save("-lm\n -DVERSION=7 \n") {
        fs::write(
            home.c_project("probe", json!({})).join("compile_flags.txt"),
            flags,
        )
        .unwrap();
        assert_mentions(
            &home.run_in_shell(&["add", "probe"], "").error(),
            &["version 7"],
        );
    }
}

#[test]
fn the_manuals_json_is_what_zmcp_reads() {
    let blocks = code_blocks("docs/c-and-go.md", "json");
    let [spec, request, replies, host_requests] = &blocks[..] else {
        panic!("{blocks:?}")
    };
    serde_json::from_str::<Request>(request).unwrap();
    replies
        .lines()
        .for_each(|line| _ = serde_json::from_str::<Reply>(line).expect(line));
    host_requests
        .lines()
        .for_each(|line| _ = serde_json::from_str::<HostRequest>(line).expect(line));
    let spec: Value = spec.parse().unwrap();
    assert_eq!(
        json!(serde_json::from_value::<Description>(spec.clone()).unwrap()),
        spec
    );
}
