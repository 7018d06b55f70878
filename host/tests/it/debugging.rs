//! A plugin's log records, its backtraces, and the debug log.

use serde_json::json;

use crate::support::{CALLERS, Client, Home, HttpServer, LATEST, assert_mentions};

#[test]
fn a_plugins_records_are_logged_at_their_own_level_with_secrets_hidden() {
    let home = Home::with_bridge("token = 'a-very-private-key'");
    let log_at = |level| {
        let mut client = Client::start(home.command().env("ZMCP_LOG", level), LATEST);
        client.text("report", json!({ "text": "a-very-private-key" }));
        let log = client.finish();
        let lines = log.lines().filter(|line| line.contains("[bridge]"));
        Vec::from_iter(lines.map(|line| line.split_once(' ').unwrap().1.trim().to_owned()))
    };
    let all = [
        "ERROR [bridge] first line",
        "ERROR [bridge] second line",
        "WARN [bridge] has [hidden] rows=3",
        "INFO [bridge] driver::pool: on a thread",
        "DEBUG [bridge] in detail",
    ];
    assert_eq!(log_at("warn"), all[..3]);
    assert_eq!(log_at("info"), all[..4]);
    assert_eq!(log_at("debug"), all);
}

#[test]
#[cfg(target_os = "linux")]
fn debug_mode_gives_the_authors_lines_for_a_panic_and_a_crash() {
    let source = include_str!("../fixtures/bridge/src/lib.rs");
    let home = Home::with_bridge("");
    for (how, code) in [("panic", "on purpose"), ("crash", "write_volatile")] {
        let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
        let has_frame = |log: String| {
            log.lines().any(|each| {
                each.contains("  in ") && each.contains(&format!("bridge/src/lib.rs:{line}:"))
            })
        };
        let call = || home.run(&["call", "fail", &format!("how={how}")]).error();
        let library = crate::support::library("bridge");
        home.run(&["add", library.to_str().unwrap(), "--debug"])
            .output();
        assert!(has_frame(call()), "{}", call());
        home.run(&["add", library.to_str().unwrap()]).output();
        assert!(!has_frame(call()));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_debug_build_gives_a_crashs_line_and_gdb_finds_its_symbols() {
    use crate::support::{PROBE, Ran, machine_runs, machine_shell};

    let home = Home::new();
    home.c_project("probe", json!({}));
    home.run_in_shell(&["add", "probe", "--debug"], "").output();
    let line = PROBE
        .lines()
        .position(|line| line.contains("The crash is here"))
        .unwrap()
        + 1;
    assert_mentions(
        &home.run(&["call", "probe", "crash=1"]).error(),
        &[
            "WARN [probe] about to crash",
            "crashed with SIGABRT",
            &format!(
                "in zmcp_call at {}:{line}",
                home.in_user("probe/probe.c").display()
            ),
        ],
    );

    if machine_runs("gdb --version") {
        let mut client = home.serve();
        client.text("probe", json!({}));
        let log = client.wait_for_log("attach to process ");
        let pid = log
            .split("attach to process ")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap();
        let gdb = Ran::of(
            &mut machine_shell(&format!(
                "gdb -nx -batch -p {pid} -ex 'info line zmcp_call'"
            )),
            "",
        );
        assert_mentions(&gdb.output(), &["probe.c\" starts at address"]);
    }
    home.run_in_shell(&["add", "probe"], "").output();
    assert!(
        !std::fs::read_to_string(home.path("zmcp.toml"))
            .unwrap()
            .contains("probe")
    );
}

#[test]
fn the_debug_log_gives_each_refusals_reason_and_its_client() {
    let home = Home::with(&["hello"]);
    let mut client = Client::start(home.command().env("ZMCP_LOG", "debug"), LATEST);
    let named = |name: &str| json!({ "name": name, "version": "1" });
    let mut call = client.message(
        "tools/call",
        json!({ "name": "add", "arguments": { "a": "a private value" } }),
    );
    call["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] = named("new\nclient");
    client.send_line(call);
    client.receive();
    let handshake = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": named("old-client") });
    for (method, params) in [
        ("initialize", handshake),
        ("tools/call", json!({ "name": "missing" })),
        ("tools/lits", json!({})),
    ] {
        client.send_line(json!({ "jsonrpc": "2.0", "id": 9, "method": method, "params": params }));
        client.receive_line();
    }
    let log = client.finish();
    assert_mentions(
        &log,
        &[
            "from the client `new\\nclient`: Invalid arguments for `add`: ",
            "`b` is required",
            "from the client `old-client`: Unknown tool: missing",
            "from the client `old-client`: Method not found: tools/lits",
        ],
    );
    assert!(!log.contains("a private value"));

    let mut command = home.configure(&[CALLERS]).command();
    let server = HttpServer::start(
        command
            .env("ZMCP_LOG", "debug")
            .args(["--listen", "127.0.0.1:0"]),
    );
    server
        .call("add", json!({}))
        .header("user-agent", "probe/1.0")
        .send();
    server.process.wait_for_log(
        "from the client `probe/1.0`: Unauthorized: there is no bearer token (HTTP 401)",
    );
}
