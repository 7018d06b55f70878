//! Subscriptions, and the watching of prompt and resource folders.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Home, eventually, is_wine, names};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

fn listen(client: &mut Client, filter: Value) -> Value {
    let id = client.send("subscriptions/listen", json!({ "notifications": filter }));
    let acknowledged = client.receive();
    assert_eq!(
        acknowledged["method"],
        "notifications/subscriptions/acknowledged"
    );
    assert_eq!(
        acknowledged["params"],
        json!({ "_meta": { SUBSCRIPTION: id }, "notifications": filter })
    );
    id
}

#[test]
fn each_subscription_gets_only_what_it_asked_for_until_it_ends() {
    let home = Home::with(&["sampler"]);
    let mut client = home.serve();
    let tools = listen(&mut client, json!({ "toolsListChanged": true }));
    let counter = listen(
        &mut client,
        json!({ "resourceSubscriptions": ["sampler://counter", "file:///not/this/plugins"] }),
    );
    let cancelled = listen(&mut client, json!({ "toolsListChanged": true }));
    client.notify("notifications/cancelled", json!({ "requestId": cancelled }));

    client.send_call("grow", json!({}));
    let mut heard: Vec<Value> = (0..3)
        .map(|_| client.receive())
        .filter(|message| message.get("id").is_none())
        .collect();
    heard.sort_by_key(|message| message["method"].to_string());
    assert_eq!(
        heard[0]["params"],
        json!({ "_meta": { SUBSCRIPTION: counter }, "uri": "sampler://counter" })
    );
    assert_eq!(
        (
            &heard[1]["method"],
            &heard[1]["params"]["_meta"][SUBSCRIPTION]
        ),
        (&json!("notifications/tools/list_changed"), &tools)
    );
    assert_eq!(client.text("grown_0", json!({ "content": "new" })), "new");

    client.close_stdin();
    let mut endings: Vec<String> = (0..2)
        .map(|_| {
            let (result, cancellation) = (client.receive(), client.receive());
            assert_eq!(result["id"], cancellation["params"]["requestId"]);
            result["result"]["_meta"][SUBSCRIPTION].to_string()
        })
        .collect();
    endings.sort();
    assert_eq!(endings, [tools.to_string(), counter.to_string()]);
    client.finish();
}

#[test]
fn an_older_client_hears_of_lists_unasked_and_of_resources_that_it_subscribed_to() {
    let home = Home::new();
    home.write("resources/Café.txt", "1")
        .write("resources/other.txt", "1");
    let mut client = home.serve_in("2025-06-18");
    let (cafe, other) = (
        home.uri("resources/Caf%c3%a9.txt"),
        home.uri("resources/other.txt"),
    );
    client.list("resources");
    for (method, uri) in [
        ("subscribe", &cafe),
        ("subscribe", &other),
        ("unsubscribe", &other),
    ] {
        client.result(&format!("resources/{method}"), json!({ "uri": uri }));
    }
    home.write("resources/.swap", "2");
    fs::write(home.path("resources/.other"), "2").unwrap();
    fs::rename(
        home.path("resources/.other"),
        home.path("resources/other.txt"),
    )
    .unwrap();
    fs::rename(
        home.path("resources/.swap"),
        home.path("resources/Café.txt"),
    )
    .unwrap();
    assert_eq!(
        client.receive(),
        json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": { "uri": cafe } })
    );
    fs::remove_file(home.path("resources/other.txt")).unwrap();
    assert_eq!(
        client.receive()["method"],
        "notifications/resources/list_changed"
    );
    client.finish();
}

/// Waits until the prompt `p` has this text, or fails with this message.
fn wait_for_prompt(client: &mut Client, expected: &str) {
    eventually(expected, || {
        let prompt = client.prompt("p", json!({}));
        prompt.unwrap_or_else(|failure| failure.message) == expected
    });
}

#[test]
fn edits_renames_and_new_folders_are_live() {
    let home = Home::new();
    fs::remove_dir(home.path("prompts")).unwrap();
    let mut client = home.serve();
    let mut becomes = |expected: &str| wait_for_prompt(&mut client, expected);
    home.write("prompts/a/b/p.md", "in new folders");
    becomes("in new folders");
    home.write("prompts/a/b/p.md", "edited");
    becomes("edited");
    fs::rename(
        home.write("prompts/a/b/.tmp", "renamed on save")
            .path("prompts/a/b/.tmp"),
        home.path("prompts/a/b/p.md"),
    )
    .unwrap();
    becomes("renamed on save");
    fs::rename(home.path("prompts/a"), home.path("prompts/moved")).unwrap();
    home.write("prompts/moved/b/p.md", "in a moved folder");
    becomes("in a moved folder");
    // Wine goes on reporting changes under a folder's old name.
    if !is_wine() {
        home.write("prompts/moved/b/p.md", "still watched");
        becomes("still watched");
    }

    fs::remove_dir_all(home.path("prompts")).unwrap();
    home.write("prompts/p.md", "in a new prompt folder");
    becomes("in a new prompt folder");
}

#[test]
#[cfg(unix)]
fn changes_behind_a_link_and_a_new_home_are_live() {
    let home = Home::new();
    let mut client = home.serve();
    let mut becomes = |expected: &str| wait_for_prompt(&mut client, expected);
    home.write("dotfiles/real.md", "linked")
        .write("prompts/.keep", "");
    crate::support::symlink("../dotfiles/real.md", home.path("prompts/p.md")).unwrap();
    becomes("linked");
    home.write("dotfiles/real.md", "edited behind a link");
    becomes("edited behind a link");
    fs::remove_file(home.path("dotfiles/real.md")).unwrap();
    becomes("Unknown prompt: p");
    home.write("dotfiles/real.md", "back behind the link");
    becomes("back behind the link");

    fs::rename(home.path(""), home.user.join("old home")).unwrap();
    home.write("prompts/p.md", "in a new home");
    becomes("in a new home");
}

#[test]
fn a_new_ignore_rule_hides_a_file_and_a_problem_is_logged_once() {
    let home = Home::new();
    let mut client = home.write("prompts/broken.md", "---").serve();
    home.write("resources/new/a.key", "")
        .write("prompts/fine.md", "text");
    eventually("it is listed", || {
        names(&client.list("resources")) == ["new/a.key"]
            && names(&client.list("prompts")) == ["fine"]
    });
    home.write("resources/.gitignore", "*.key");
    eventually("it is hidden", || {
        client.read(&home.uri("resources/new/a.key")).is_err()
    });
    assert_eq!(client.finish().matches("broken.md").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn where_watches_run_out_it_says_so_and_still_follows() {
    use crate::support::{LATEST, assert_mentions};

    // The limit is the namespace's own, so the machine's stays as it is.
    let home = Home::new();
    let Some(mut command) =
        home.command_in_namespace("echo 0 > /proc/sys/user/max_inotify_watches")
    else {
        return;
    };
    let mut client = Client::start(&mut command, LATEST);
    assert_eq!(client.list("prompts"), json!([]));
    home.write("prompts/late.md", "text");
    eventually("it is listed", || {
        names(&client.list("prompts")) == ["late"]
    });
    assert_mentions(&client.finish(), &["cannot watch", "max_user_watches"]);
}

#[test]
fn each_of_a_thousand_folders_is_followed_and_can_be_renamed() {
    let home = Home::new();
    (0..1000).for_each(|number| _ = home.write(&format!("resources/{number}/inner/a.md"), "old"));
    let mut client = home.serve();
    let mut reads = |path: &str, expected: &str| {
        let uri = home.uri(&format!("resources/{path}"));
        eventually(path, || {
            client.read(&uri).is_ok_and(|read| read["text"] == expected)
        });
    };
    reads("999/inner/a.md", "old");
    fs::rename(home.path("resources/999"), home.path("resources/moved")).unwrap();
    reads("moved/inner/a.md", "old");
    for path in ["0/inner/b.md", "500/inner/b.md", "998/inner/b.md"] {
        home.write(&format!("resources/{path}"), "new");
        reads(path, "new");
    }
    assert!(!client.finish().contains("cannot watch"));
}
