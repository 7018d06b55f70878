//! The example crates, added and used as their own comments describe.

use std::fs;

use axum::{Router, http::HeaderMap, routing::get};
use serde_json::{Value, json};

use crate::support::{
    Home, Ran, assert_mentions, commit_all, machine_shell, repository, serve_routes, spawn_piped,
};

fn with_example(name: &str) -> Home {
    let (home, source) = (
        Home::new(),
        repository().join("plugins/examples").join(name),
    );
    for file in ["Cargo.toml", "src/lib.rs"] {
        home.write(
            &format!("{name}/{file}"),
            fs::read(source.join(file)).unwrap(),
        );
    }
    fs::copy(
        repository().join("Cargo.lock"),
        home.path(name).join("Cargo.lock"),
    )
    .unwrap();
    Ran::of(home.author_command().arg("add").arg(home.path(name)), "").output();
    home
}

#[test]
#[ignore = "it compiles SQLite; .ci/run runs it"]
fn sqlite_has_a_tool_for_each_table_and_sees_a_writers_commits() {
    use std::io::{BufRead, BufReader, Write};

    let home = with_example("sqlite");
    home.write("shop/.keep", "")
        .configure(&["[plugins.sqlite.settings]\nfolder = 'shop'\nfile = 'shop.db'"]);
    let script = "import sqlite3, sys\ndb = sqlite3.connect('shop.db')\nfor line in sys.stdin: db.executescript(line); print(flush=True)";
    let mut writer = spawn_piped(
        machine_shell("python3 -c \"$SCRIPT\"")
            .env("SCRIPT", script)
            .current_dir(home.path("shop")),
    );
    let (mut input, mut output) = (
        writer.stdin.take().unwrap(),
        BufReader::new(writer.stdout.take().unwrap()).lines(),
    );
    writeln!(
        input,
        "PRAGMA journal_mode = WAL; CREATE TABLE orders AS SELECT 7 AS id"
    )
    .unwrap();
    output.next().unwrap().unwrap();

    let mut client = home.serve();
    assert_eq!(client.tools(), ["query", "rows_orders"]);
    assert_eq!(
        client.call("rows_orders", json!({}))["structuredContent"]["rows"],
        json!([[7]])
    );
    assert_mentions(
        &client.error("query", json!({ "sql": "DELETE FROM orders" })),
        &["read-only"],
    );
    writeln!(input, "INSERT INTO orders VALUES (8)").unwrap();
    drop(input);
    assert!(writer.wait().unwrap().success());
    assert_eq!(
        client.call("rows_orders", json!({}))["structuredContent"]["rows"],
        json!([[7], [8]])
    );
}

#[test]
#[ignore = ".ci/run runs it"]
fn git_reads_the_repository_in_its_settings() {
    let home = with_example("git");
    let commit = commit_all(&home.write("project/a.txt", "first line\n").path("project"));
    let mut client = home
        .write("project/b.txt", "")
        .configure(&["[plugins.git.settings]\nrepository = 'project'"])
        .serve();
    assert_mentions(&client.text("git_log", json!({})), &[&commit[..7]]);
    assert_mentions(&client.text("git_show", json!({})), &["+first line"]);
    assert_mentions(&client.text("git_status", json!({})), &["?? b.txt"]);
}

#[test]
#[ignore = "it compiles a TLS library; .ci/run runs it"]
fn tickets_sends_the_stored_key_to_the_one_allowed_host() {
    const KEY: &str = "tk-5d1f7a90c3e24b68";
    let ticket = async |headers: HeaderMap| {
        json!({ "id": 7, "has_key": headers["authorization"] == format!("Bearer {KEY}") })
            .to_string()
    };
    let [allowed, other] =
        [(); 2].map(|()| serve_routes(|_| Router::new().route("/tickets/7", get(ticket))));
    let home = with_example("tickets");
    assert_eq!(
        home.inventory()["tickets"]["grants"]["network"],
        json!(["api.tickets.example"])
    );
    home.store_secret("TICKETS_TOKEN", KEY);
    let call = |origin: &str| {
        let table = format!(
            "[plugins.tickets]\nnetwork = ['{}']\nsettings.base_url = '{origin}'",
            allowed.trim_start_matches("http://")
        );
        home.configure(&[&table])
            .run(&["call", "get_ticket", "id=7"])
    };
    assert_eq!(
        call(&allowed).output().parse::<Value>().unwrap(),
        json!({ "id": 7, "has_key": true })
    );
    assert_mentions(&call(&other).error(), &["may not reach"]);
}
