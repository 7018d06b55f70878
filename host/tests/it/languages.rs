//! What `zmcp new` writes in Go, Python and TypeScript, under the default sandbox. `c_plugins.rs` has C.

use std::fs;

use serde_json::json;

use crate::support::{Client, Home, Ran, assert_mentions, text};

/// `edit` may change the new plugin's main file.
fn serve_new(language: &str, file: &str, edit: impl Fn(String) -> String) -> (Home, Client) {
    let home = Home::new();
    let run = |arguments: &[&str]| Ran::of(home.author_command().args(arguments), "");
    assert_mentions(
        &run(&["new", "counter", "--language", language]).output(),
        &[file],
    );
    let file = home.in_user("counter").join(file);
    fs::write(&file, edit(fs::read_to_string(&file).unwrap())).unwrap();
    run(&["add", "counter"]).output();
    let mut client = Client::start(&mut home.author_command(), crate::support::LATEST);
    assert_eq!(
        client.text("counter", json!({ "text": " a\n\"é\"\t🙂 " })),
        "3"
    );
    let listed: serde_json::Value = run(&["plugins", "--json"]).output().parse().unwrap();
    let plugin = &listed["plugins"][0];
    assert_eq!(plugin["version"], "0.1.0");
    assert_eq!(
        plugin["grants"],
        json!({ "enforced": true, "read": [], "write": [], "network": false, "env": [], "programs": false })
    );
    (home, client)
}

#[test]
#[ignore = "needs uv and PyPI"]
fn python() {
    serve_new("python", "counter.py", |source| source);
}

#[test]
#[ignore = "needs npm and its registry"]
fn typescript() {
    serve_new("typescript", "counter.ts", |source| source);
}

#[test]
#[ignore = "needs Go"]
fn go_is_confined_reaches_the_host_and_survives_a_panic() {
    let more = r#"switch arguments.Text {
        case "panic":
            panic("on purpose")
        case "read":
            _, err := os.ReadFile("/etc/passwd")
            return Reply{"text": "allowed"}, err
        case "threads":
            var blocked sync.WaitGroup
            for index := 0; index < 600; index++ {
                blocked.Add(1)
                go func() { syscall.Nanosleep(&syscall.Timespec{Sec: 1}, nil); blocked.Done() }()
            }
            blocked.Wait()
        case "folder":
            var folder string
            err := host.Request(map[string]any{"method": "dataDir"}, &folder)
            return Reply{"text": folder}, err
        }
        return Reply{"data""#;
    let edit = |source: String| {
        source
            .replace("return Reply{\"data\"", more)
            .replace("\"fmt\"", "\"fmt\"\n\"os\"\n\"sync\"\n\"syscall\"")
    };
    let (home, mut client) = serve_new("go", "main.go", edit);
    assert_mentions(
        &client.error("counter", json!({ "text": "read" })),
        &["permission denied"],
    );
    assert_eq!(
        client.text("counter", json!({ "text": "folder" })),
        home.data("counter").to_str().unwrap()
    );
    assert_mentions(
        &client.error("counter", json!({ "text": "panic" })),
        &["panicked: on purpose"],
    );
    client.wait_for_log("main.go:");
    assert_eq!(client.text("counter", json!({ "text": "threads" })), "1");

    let ids = Vec::from_iter(
        (0..200).map(|words| client.send_call("counter", json!({ "text": "a ".repeat(words) }))),
    );
    for _ in &ids {
        let reply = client.receive();
        assert_eq!(
            ids[text(&reply["result"]).parse::<usize>().unwrap()],
            reply["id"]
        );
    }
}
