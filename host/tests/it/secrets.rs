//! The operator's secrets never leave the server, and other text leaves it intact.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Client, Home, LATEST, assert_hides, assert_mentions, text};

const KEY: &str = "sk+4f9a/7c1e=b2";
const SECRETS: [&str; 6] = [
    KEY,
    "pat-of-mine",
    "bearer.of.mine",
    "p@ssw0rd",
    "p%40ssw0rd",
    "flag-secret",
];
const ORDINARY: [&str; 4] = [
    "production",
    "eu-west-1",
    "/srv/data",
    "https://api.example.test/v1",
];

/// An upstream that repeats its arguments and its environment, with `API_KEY` injected.
fn serve(home: &Home, revision: &'static str) -> Client {
    let environment = r#"
        [upstreams.orders.env]
        GITHUB_PAT = "pat-of-mine"
        HEADER = "Bearer bearer.of.mine"
        DATABASE_URL = "postgres://me:p%40ssw0rd@db.example.test/app"
        OPTIONS = "--api-key=flag-secret"
        NODE_ENV = "production"
        REGION = "eu-west-1"
        DATA = "/srv/data"
        BASE_URL = "https://api.example.test/v1"
        [tools.orders]
        from = "orders.getOrdersByUserId"
        inject.userId = "env.API_KEY"
    "#;
    home.configure(&[&home.stdio_upstream("orders", "new"), environment]);
    let mut client = Client::start(home.command().env("API_KEY", KEY), LATEST);
    client.capabilities = json!({ "elicitation": {} });
    if revision != LATEST {
        client.initialize(revision);
    }
    client
}

#[track_caller]
fn assert_only_secrets_are_hidden(message: &Value) {
    assert_hides(&message.to_string(), &SECRETS);
    assert_mentions(&message.to_string(), &ORDINARY);
}

#[test]
fn results_structured_content_and_errors_hide_secrets_and_nothing_else() {
    let home = Home::new();
    let mut client = serve(&home, LATEST);
    for status in ["echo", "fail", "refuse"] {
        assert_only_secrets_are_hidden(&client.call("orders", json!({ "orderStatus": status })));
    }
    let received =
        client.call("orders", json!({ "orderStatus": "echo" }))["structuredContent"].take();
    assert_eq!(
        [
            &received["arguments"]["userId"],
            &received["environment"]["DATABASE_URL"]
        ],
        ["[hidden]", "postgres://me:[hidden]@db.example.test/app"]
    );
    assert_eq!(home.recorded("orders")[0]["arguments"]["userId"], KEY);
}

#[test]
fn a_question_hides_them_in_every_revision() {
    let home = Home::new();
    let arguments = json!({ "orderStatus": "confirm" });
    assert_only_secrets_are_hidden(&serve(&home, LATEST).call("orders", arguments.clone()));
    let mut client = serve(&home, "2025-11-25");
    client.send_call("orders", arguments);
    let question = client.receive();
    assert_eq!(question["method"], "elicitation/create");
    assert_only_secrets_are_hidden(&question);
    // This upstream gives no `requestState` with its question.
    client.send_line(
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "decline" } }),
    );
    assert_eq!(client.receive()["result"]["isError"], false);
}

#[test]
fn a_plugins_secrets_are_hidden_in_its_result_its_reports_and_the_log() {
    let home = Home::with_faulty_as("keyed");
    home.configure(&["plugins.keyed.env = ['SERVICE_KEY', 'GITHUB_PAT', 'NODE_ENV']"]);
    let variables = [
        ("SERVICE_KEY", KEY),
        ("GITHUB_PAT", "hunter"),
        ("NODE_ENV", "production"),
    ];
    let mut client = Client::start(home.command().envs(variables), "2025-11-25");
    client.send(
        "tools/call",
        json!({ "name": "blurt", "_meta": { "progressToken": 1 } }),
    );
    let messages = [(); 3].map(|()| client.receive().to_string());
    for said in messages.into_iter().chain([client.wait_for_log("blurted")]) {
        assert_hides(&said, &[KEY, "hunter"]);
        assert_mentions(&said, &["[hidden]", "production"]);
    }
}

#[test]
fn a_secret_is_hidden_from_any_source_unless_it_is_a_plain_word() {
    let home = Home::with(&["hello"]);
    let text_with = |key| format!("postgres said: 401 for https://a.test/?apikey={key}");
    home.write("resources/notes.md", text_with("sk%2B4f9a%2F7c1e%3Db2"))
        .write("prompts/note.md", text_with(KEY));
    let environment = format!("env = {{ API_KEY = '{KEY}', PGPASSWORD = 'postgres' }}");
    let upstream = home.stdio_upstream("orders", "new") + "expose = ['listProducts']";
    let mut client = home.configure(&[&upstream, &environment]).serve();
    let expected = text_with("[hidden]");
    assert_eq!(
        client.text("echo", json!({ "message": text_with(KEY) })),
        expected
    );
    assert_eq!(
        client.read(&home.uri("resources/notes.md")).unwrap()["text"],
        expected
    );
    assert_eq!(client.prompt("note", json!({})).unwrap(), expected);
    assert_eq!(
        text(&client.call("listProducts", json!({ "a": "postgres, not postgresql" }))),
        r#"{"a":"[hidden], not postgresql"}"#
    );
}

#[test]
fn a_wrong_path_is_shown_as_it_is() {
    let home = Home::new();
    home.configure(&["[upstreams.a]\ncommand = ['npx']\nenv.PATH = '/opt/node/bin'"]);
    assert_mentions(&home.run(&["check"]).stdout, &["PATH is /opt/node/bin"]);
}

#[test]
fn a_secret_stays_hidden_while_its_table_has_a_mistake_or_an_unset_variable() {
    let home = Home::new();
    let uri = home.write("resources/a.txt", KEY).uri("resources/a.txt");
    let table =
        |header, more| format!("[{header}.a]\ncommand = ['none']\nenv.API_KEY = '{KEY}'\n{more}");
    let mut client = home
        .configure(&[&table("upstreams", "timeout = '${NOT_SET}'")])
        .serve();
    assert_eq!(client.read(&uri).unwrap()["text"], "[hidden]");
    home.edit(&client, &[&table("upstream", "")]);
    assert_eq!(client.read(&uri).unwrap()["text"], "[hidden]");
}

#[test]
fn a_secret_is_overwritten_in_a_blob_wherever_it_starts() {
    let home = Home::new();
    let bytes =
        |secret: &str, start| [&b"\xe9\xe9\xe9"[..start], secret.as_bytes(), b" end"].concat();
    (1..=3).for_each(|start| _ = home.write(&format!("resources/{start}.txt"), bytes(KEY, start)));
    let mut client = home
        .configure(&[&format!("plugins.a.settings.token = '{KEY}'")])
        .serve();
    for start in 1..=3 {
        let read = client
            .read(&home.uri(&format!("resources/{start}.txt")))
            .unwrap();
        let blob = BASE64_STANDARD
            .decode(read["blob"].as_str().unwrap())
            .unwrap();
        assert!(blob.len() == bytes(KEY, start).len() && blob.ends_with(b" end"));
        assert_mentions(&String::from_utf8_lossy(&blob), &["************"]);
    }
}

#[test]
fn the_placeholder_cannot_be_saved_over_the_secret_but_the_same_word_elsewhere_can() {
    let home = Home::with(&["filestore"]);
    let mut client = home
        .configure(&[&format!("plugins.a.settings.token = '{KEY}'")])
        .serve();
    let write =
        |path, content: &str| json!({ "path": path, "content": content, "overwrite": true });
    let original = format!("PORT=1\nKEY={KEY}\n");
    client.text("file_write", write("app.env", &original));
    let edited = client
        .text("file_read", json!({ "path": "app.env" }))
        .replace("PORT=1", "PORT=2");
    assert_mentions(
        &client.error("file_write", write("app.env", &edited)),
        &["would destroy that secret"],
    );
    assert_eq!(
        std::fs::read_to_string(home.data("filestore/app.env")).unwrap(),
        original
    );
    client.text(
        "file_write",
        write("a.css", "div[hidden] { display: none }"),
    );
}
