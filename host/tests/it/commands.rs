//! `zmcp list`, `call` and `repl`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{Home, Ran, assert_mentions, eventually, is_running, library, names};

const ZMCP: &str = env!("CARGO_BIN_EXE_zmcp");

#[test]
fn list_shows_tables_or_json_with_every_page() {
    let home = Home::with(&["hello"]);
    for n in 0..1100 {
        home.write(&format!("more/{n}.txt"), "");
    }
    let table = home
        .write("prompts/p.md", "Greets $ARGUMENTS")
        .run(&["list"])
        .output();
    assert_mentions(
        &table,
        &[
            "Tools (4)",
            "say_hello(name, language?)",
            "Greets someone by name.",
            "p(arguments?)",
            "hello://greetings/{language}",
        ],
    );
    let listed: Value = serde_json::from_str(
        &home
            .run(&["list", "--json", "--resources", "~/home/more"])
            .output(),
    )
    .unwrap();
    assert_eq!(
        listed.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["tools", "prompts", "resources", "skills"]
    );
    assert_eq!(
        (
            names(&listed["tools"]).len(),
            names(&listed["resources"]).len()
        ),
        (4, 1101)
    );
}

#[test]
fn call_types_its_arguments_by_the_schema() {
    let home = Home::with(&["hello", "sampler"]);
    assert_eq!(
        home.run(&["call", "add", "a=0.1", "b=-2"]).output(),
        "-1.9\n"
    );
    assert_eq!(
        home.run(&["call", "echo", "message=007=x"]).output(),
        "007=x\n"
    );
    let given = [
        "call",
        "order",
        "--json",
        "--args",
        r#"{"count":1,"note":"n"}"#,
        "count=2",
        "gift=yes",
        "items=1, b",
        r#"shipTo={"city":"A"}"#,
    ];
    let order =
        &serde_json::from_str::<Value>(&home.run(&given).output()).unwrap()["structuredContent"];
    assert_eq!(
        json!([
            order["count"],
            order["note"],
            order["gift"],
            order["items"],
            order["address"]["city"]
        ]),
        json!([2, "n", true, ["1", "b"], "A"])
    );
    assert_mentions(
        &home.run(&["call", "blocks"]).output(),
        &["caption\n[image/png, 3 B]", "[link: test://linked]"],
    );
}

#[test]
fn call_exits_with_1_and_says_why() {
    let home = Home::with(&["hello"]);
    for (arguments, expected) in [
        (&["say_helo"][..], "did you mean `say_hello`?"),
        (&["add", "a=1"], "`b` is required"),
        (&["add", "a=one", "b=2"], "`a` must be of type number"),
        (
            &["add", "a=0.12345678901234567890123", "b=2"],
            "more digits",
        ),
        (&["add", "a"], "not KEY=VALUE"),
        (&["add", "--args", "[]"], "not a JSON object"),
    ] {
        assert_mentions(
            &home.run(&[&["call"], arguments].concat()).error(),
            &[expected],
        );
    }
    let failed = home.run(&["call", "add", "--json"]);
    assert_eq!(
        (
            failed.code,
            &serde_json::from_str::<Value>(&failed.stdout).unwrap()["isError"]
        ),
        (Some(1), &json!(true))
    );
}

#[test]
fn a_servers_text_cannot_drive_the_terminal() {
    let home = Home::with(&["hello"]);
    home.write("prompts/p.md", "\x1b]0;title\x07 text");
    let message = "message=\x1b[2J\u{9b}31m\rover\nnext";
    for arguments in [
        &["call", "echo", message][..],
        &["call", "echo", message, "--json"],
        &["list"],
        &["call", "\x1b[2J"],
    ] {
        let Ran { stdout, stderr, .. } = home.run(arguments);
        assert!(
            !(stdout + &stderr).contains(|c: char| c.is_control() && c != '\n'),
            "{arguments:?}"
        );
    }
    let json: Value =
        serde_json::from_str(&home.run(&["call", "echo", message, "--json"]).output()).unwrap();
    assert_eq!(json["content"][0]["text"], message["message=".len()..]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let home = Home::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = home.command().arg("list").stdout(writer).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn it_reaches_a_server_over_each_transport_and_sends_the_headers() {
    let home = Home::with(&["hello"]);
    let server = home.serve_http();
    let elsewhere = Home::new();
    for path in ["mcp", "sse"] {
        let url = format!("http://{}/{path}?key=hunter2", server.address);
        assert_eq!(
            elsewhere
                .run(&["call", "add", "a=1", "b=2", "--url", &url])
                .output(),
            "3\n"
        );
        let refused = elsewhere
            .run(&[
                "list",
                "--url",
                &url,
                "--header",
                "Origin: http://example.test",
            ])
            .error();
        assert!(
            refused.contains("403") || refused.contains("allowed_origins"),
            "{refused}"
        );
        assert!(!refused.contains("hunter2"), "{refused}");
    }
    let url = format!("http://{}/mcp?key=hunter2", server.address);
    drop(server);
    let gone = elsewhere.run(&["list", "--url", &url]).error();
    assert!(
        gone.contains("refused") && !gone.contains("hunter2"),
        "{gone}"
    );
}

#[test]
#[cfg(unix)]
fn a_command_gets_the_environment_and_may_print_a_banner_or_exit_at_a_probe() {
    let home = Home::with(&["hello"]);
    // It hangs up on any first message but `initialize`, as some older servers do.
    let script = r#"echo banner; read -r first; case $first in *'"initialize"'*) ;; *) exit 1 ;; esac; { echo "$first"; cat; } | "$PROGRAM""#;
    let ran = Ran::of(
        home.command()
            .args(["repl", "--", "sh", "-c", script])
            .env("PROGRAM", ZMCP),
        "echo message=hi\n",
    );
    assert_mentions(&ran.output(), &["MCP 2025-11-25", "\nhi\n"]);
}

#[test]
#[cfg(unix)]
fn a_server_that_fails_gets_a_clear_error_and_is_ended() {
    let home = Home::new();
    assert_mentions(
        &home.run(&["list", "--", "no-such-server"]).error(),
        &["`no-such-server`", "PATH is /usr/bin:/bin"],
    );
    let stubborn = "trap '' TERM; sleep 600 & echo $$ $! >\"$HOME/pids\"; wait";
    for (script, expected) in [
        (
            "echo 'no API key' >&2; exit 3",
            &["exited with status 3", "no API key"][..],
        ),
        ("yes junk", &["other than JSON-RPC", "junk"]),
        (
            "echo junk; exec sleep 600",
            &["did not answer within 1s", "junk"],
        ),
        (stubborn, &["did not answer within 1s"]),
    ] {
        assert_mentions(
            &home
                .run(&["list", "--timeout", "1", "--", "sh", "-c", script])
                .error(),
            expected,
        );
    }
    let pids = fs::read_to_string(home.user.join("pids")).unwrap();
    eventually("it and its child are gone", || {
        !pids
            .split_whitespace()
            .any(|pid| is_running(pid.parse().unwrap()))
    });
}

fn repl(home: &Home, lines: &[&str]) -> String {
    Ran::of(home.command().arg("repl"), &lines.join("\r\n")).output()
}

#[test]
fn the_repl_asks_for_each_argument_and_again_for_a_bad_one() {
    let home = Home::with(&["sampler", "hello"]);
    let skipped = [""; 10];
    let output = repl(
        &home,
        &[
            &["order", "", "many", "0", "2"][..],
            &skipped,
            &["say_hello name='Ada L'", "ordre", "quit", "echo"],
        ]
        .concat(),
    );
    assert_mentions(
        &output,
        &[
            // A server that is slow to start is greeted in an older revision.
            "zmcp 0.1.0 (MCP 20",
            "  How many.\n  count (integer, required): \n  `count` is required",
            "must be of type integer",
            "minimum of 1",
            "retries (integer, optional, default 3): ",
            "size (small|large, optional): ",
            r#"{"count":2,"price":null,"gift":false"#,
            "Hello, Ada L!",
            "did you mean `order`?",
        ],
    );
    assert!(output.ends_with("> quit\n"));
}

#[test]
fn the_repl_fetches_prompts_reads_resources_and_answers_questions() {
    let home = Home::with(&["sampler"]);
    home.write("resources/my notes.txt", "Buy milk.");
    let output = repl(
        &home,
        &[
            "prompts",
            "prompt pack",
            "3",
            "large",
            "resources",
            "read my notes.txt",
            "read nope://x",
            "sign_in",
            "y",
            "order",
        ],
    );
    let expected = [
        "pack(count, size?)",
        "user: Pack 3 \"large\"",
        "sampler://counter",
        "Buy milk.",
        "error: Resource not found",
        "https://example.test/",
        "Accepted(())",
    ];
    assert_mentions(&output, &expected);
}

#[test]
fn the_repl_follows_list_changes_and_ctrl_c_cancels_only_the_call() {
    let home = Home::with(&["sampler"]);
    let mut child = home
        .command()
        .arg("repl")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, mut lines) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()).lines(),
    );
    let mut say = |line: &str, until: &str| {
        writeln!(stdin, "{line}").unwrap();
        let mut heard = String::new();
        while !heard.contains(until) {
            heard += &(lines.next().unwrap().unwrap() + "\n");
        }
        heard
    };
    say("do-nothing", "Done.");
    home.drop_in(&library("faulty"));
    eventually("it says so", || {
        say("do-nothing", "Done.").contains("The tool `hold` was added.")
    });

    #[cfg(unix)]
    {
        say("hold name=never", "> hold");
        eventually("the call runs", || {
            home.data("faulty/never.started").exists()
        });
        crate::support::signal(child.id(), "INT");
        assert_mentions(&say("do-nothing", "Done."), &["error: cancelled"]);
    }
    say("quit", "> quit");
    assert!(child.wait().unwrap().success());
}
