//! The operator's secrets never leave the server, and other text leaves it intact.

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
