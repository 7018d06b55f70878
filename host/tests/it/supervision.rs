//! What a failing plugin costs: its own calls in flight, and nothing else.

use std::{collections::HashSet, fs};

use serde_json::{Value, json};

use crate::support::{
    Client, Home, SEGFAULT, assert_mentions, descendants, eventually, is_running, is_wine, kill,
    library, names, text,
};

/// Also shows that a bystander's worker, with its state, outlives whatever `test` does.
fn beside_a_bystander(config: &str, test: impl FnOnce(&Home, &mut Client)) -> String {
    let home = Home::with(&["faulty"]);
    fs::copy(library("faulty"), home.plugin("other")).unwrap();
    let mut client = home
        .write(
            "zmcp.toml",
            format!("plugins.other.prefix = 'other'\n{config}"),
        )
        .serve();
    client.call("other_status", json!({}));
    test(&home, &mut client);
    assert_eq!(
        client.call("other_status", json!({}))["structuredContent"]["calls"],
        2
    );
    client.finish()
}

/// Nothing would stop a plugin from taking all the memory on macOS or under Wine, and Wine leaves a thread
/// too little stack to report an overflow.
fn can_be_tried(fault: &str) -> bool {
    match fault {
        "memory" => !cfg!(target_os = "macos") && !is_wine(),
        "overflow" => !is_wine(),
        _ => true,
    }
}

#[test]
fn each_fault_says_what_happened_and_the_next_call_has_a_new_worker() {
    beside_a_bystander("plugins.faulty.memory = '128MiB'", |_, client| {
        for (how, expected) in [
            ("panic", &["panicked: on purpose"][..]),
            ("panic", &["panicked: on purpose"]),
            ("abort", &["aborted"]),
            ("segfault", &[SEGFAULT]),
            ("overflow", &["stack overflow"]),
            ("exit", &["exited with status 0"]),
            (
                "memory",
                &["out of memory", "128 MiB", "plugins.faulty.memory"],
            ),
            ("oversized", &["16 MiB", "limits.message_size"]),
            ("bad_frame", &["malformed reply"]),
        ]
        .into_iter()
        .filter(|(how, _)| can_be_tried(how))
        {
            let before = client.worker();
            assert_mentions(&client.error("fail", json!({ "how": how })), expected);
            assert_ne!(client.worker(), before, "{how}");
            eventually("the old worker is gone", || !is_running(before));
        }
    });
}

#[test]
fn a_reply_that_is_malformed_or_of_the_wrong_kind_fails_its_call() {
    let home = Home::with(&["raw"]);
    let mut client = home.serve();
    for reply in [
        "{]",
        "",
        r#"{"text":5}"#,
        r#"{"content":[{"type":"smell"}]}"#,
        r#"{"suggestions":[]}"#,
    ] {
        assert_mentions(
            &client.error("reply_with", json!({ "json": reply })),
            &["`raw` sent a malformed reply"],
        );
        let on_two_lines = client.call("reply_with", json!({ "json": "{\"data\":{\"a\":\n1}}" }));
        assert_eq!(on_two_lines["structuredContent"], json!({ "a": 1 }));
    }
}

#[test]
fn a_call_that_never_ends_times_out_and_its_worker_is_replaced() {
    let log = beside_a_bystander("plugins.faulty.timeout = '2s'", |_, client| {
        for how in ["spin", "flood_stdout", "flood_stderr", "flood_events"] {
            let before = client.worker();
            let message = client.error("fail", json!({ "how": how }));
            assert_mentions(&message, &["timed out after 2s"]);
            assert_eq!(
                message.contains("flooding"),
                how.starts_with("flood_std"),
                "{message}"
            );
            eventually("the old worker is gone", || !is_running(before));
        }
    });
    assert_mentions(
        &log,
        &[
            "[faulty] flood",
            "is flooding its output",
            "did not stop a call",
        ],
    );
    assert!(log.len() < 2 << 20);
}

#[test]
fn a_crash_fails_each_call_in_flight_once() {
    beside_a_bystander("", |home, client| {
        let held = home.hold(client, "neighbour");
        let crashing = client.send_call("fail", json!({ "how": "segfault" }));
        let replies = [client.receive(), client.receive()];
        assert_eq!(
            replies
                .iter()
                .map(|reply| reply["id"].as_u64())
                .collect::<HashSet<_>>(),
            [held.as_u64(), crashing.as_u64()].into()
        );
        replies
            .iter()
            .for_each(|reply| assert_mentions(&text(&reply["result"]), &[SEGFAULT]));
    });
}

#[test]
fn slow_calls_hold_up_no_quick_one_and_share_its_state() {
    let home = Home::with(&["faulty"]);
    let mut client = home
        .write("zmcp.toml", "plugins.faulty.memory = '32MiB'")
        .serve();
    for _ in 0..100 {
        client.send_call("hold", json!({ "name": "slow" }));
    }
    assert_eq!(client.status()["calls"], 1);
    home.release("slow");
    let counts: HashSet<_> = (0..100)
        .map(|_| {
            client.receive()["result"]["structuredContent"]["calls"]
                .as_u64()
                .unwrap()
        })
        .collect();
    assert_eq!(counts, (2..=101).collect());
}

#[test]
fn a_call_that_will_not_stop_lets_its_neighbours_finish_before_its_worker_is_killed() {
    let home = Home::with(&["faulty"]);
    let mut client = home
        .write("zmcp.toml", "plugins.faulty.programs = true")
        .serve();
    let old = client.worker();
    let child = start_a_daemon(&mut client);
    let (stuck, neighbour) = (
        home.hold(&mut client, "stuck"),
        home.hold(&mut client, "neighbour"),
    );
    client.notify("notifications/cancelled", json!({ "requestId": stuck }));
    eventually("new calls go to a new worker", || client.worker() != old);
    assert!(is_running(old) && is_running(child));

    home.release("neighbour");
    let reply = client.receive();
    assert_eq!(
        (&reply["id"], &reply["result"]["structuredContent"]["pid"]),
        (&neighbour, &json!(old))
    );
    eventually("the old worker and its child are gone", || {
        !is_running(old) && !is_running(child)
    });
    client.finish();
}

#[test]
fn a_call_that_stops_when_asked_keeps_its_worker() {
    let home = Home::with(&["sampler", "faulty"]);
    // A worker's start counts, and is slow under Wine.
    let seconds = if is_wine() { 4 } else { 1 };
    let mut client = home
        .write("zmcp.toml", format!("limits.call_timeout = '{seconds}s'"))
        .serve();
    client.call("waiting", json!({}));
    let worker = descendants(client.child.id());
    client.error("wait", json!({}));
    client.error("nap", json!({ "milliseconds": 600_000 }));
    // The stuck call's worker goes only after the well-behaved one's time to stop has passed too.
    let stuck = client.worker();
    client.error("hold", json!({ "name": "never" }));
    eventually("the stuck worker is gone", || !is_running(stuck));
    assert!(worker.into_iter().any(is_running));
}

/// A program that has left its worker's session and process group, and has been orphaned.
fn start_a_daemon(client: &mut Client) -> u32 {
    // Only Linux can end a program that has left the group.
    let start = if cfg!(target_os = "linux") {
        "setsid sleep"
    } else {
        "sleep"
    };
    let script = format!("{start} 600 </dev/null >/dev/null 2>&1 & echo $!");
    let action = if cfg!(windows) { "linger" } else { "shell" };
    client
        .text("attempt", json!({ "action": action, "target": script }))
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn a_killed_host_leaves_no_process_and_the_next_one_clears_its_files() {
    for config in [
        "",
        "plugins.faulty.programs = true",
        "plugins.faulty.sandbox = false",
    ] {
        let home = Home::with(&["faulty"]);
        let mut client = home.write("zmcp.toml", config).serve();
        let daemon = (!config.is_empty()).then(|| start_a_daemon(&mut client));
        home.hold(&mut client, "busy");
        let processes = descendants(client.child.id());
        assert!(!processes.is_empty() && daemon.is_none_or(is_running));
        client.child.kill().unwrap();
        eventually("nothing is left", || {
            !processes.iter().copied().chain(daemon).any(is_running)
        });
        let mut left = home.cached("tmp");
        left.retain(|path| path.is_dir());
        assert!(!left.is_empty());
        let _next = home.serve();
        eventually("the temporary folder is cleared", || {
            !left.iter().any(|folder| folder.exists())
        });
    }
}

#[test]
fn a_crash_behind_a_keeper_is_reported_and_takes_the_children_along() {
    let home = Home::with(&["faulty"]);
    let mut client = home
        .write("zmcp.toml", "plugins.faulty.programs = true")
        .serve();
    let daemon = start_a_daemon(&mut client);
    assert_mentions(
        &client.error("fail", json!({ "how": "segfault" })),
        &[SEGFAULT],
    );
    // Only on Linux does the keeper wait for them.
    if !cfg!(target_os = "linux") {
        eventually("its program is gone", || !is_running(daemon));
    }
    assert!(!is_running(daemon));
}

#[test]
fn a_worker_that_is_killed_while_idle_is_replaced() {
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    kill(client.worker());
    client.wait_for_log(if cfg!(windows) {
        "exited with status 1"
    } else {
        "was killed"
    });
    assert_eq!(client.status()["calls"], 1);
}

#[test]
fn a_plugin_that_fails_to_load_costs_only_itself() {
    let home = Home::with(&["hello"]);
    let cases = [
        ("crashes", "aborted"),
        ("hangs", "did not load within 5s"),
        ("panics", "no spec today"),
    ];
    for (name, _) in cases {
        fs::copy(library("faulty"), home.plugin(name)).unwrap();
    }
    let mut client = home.serve();
    assert_eq!(names(&client.list("tools")).len(), 4);
    eventually("no worker is left", || {
        descendants(client.child.id()).is_empty()
    });
    let log = client.finish();
    for (name, reason) in cases {
        assert_mentions(
            log.lines()
                .find(|line| line.contains(&format!("lib{name}.")))
                .unwrap_or(&log),
            &["skipped", reason],
        );
    }
}

#[test]
fn a_worker_that_fails_to_load_fails_its_calls() {
    for (name, reason) in [
        ("crashes_later", "aborted"),
        ("hangs_later", "did not load within 5s"),
    ] {
        assert_mentions(
            &Home::with_faulty_as(name)
                .serve()
                .error("status", json!({})),
            &[name, reason],
        );
    }
}

#[test]
fn an_input_that_keeps_crashing_is_refused_while_good_calls_go_on() {
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    let crash = |client: &mut Client| client.error("fail", json!({ "how": "abort" }));
    eventually("it is refused", || {
        let refused = crash(&mut client).contains("is refused for another");
        client.status();
        refused
    });
    assert_mentions(
        &client.error("fail", json!({ "how": "exit" })),
        &["exited with status 0."],
    );
    eventually("it is tried again", || {
        !crash(&mut client).contains("refused")
    });
}

#[test]
fn a_plugin_that_keeps_crashing_is_started_less_often() {
    let home = Home::with(&["faulty"]);
    let mut client = home
        .write("zmcp.toml", "plugins.faulty.timeout = '300ms'")
        .serve();
    // Once the delay has outgrown the deadline, a call times out before any worker is started.
    let mut messages =
        (0..12).map(|nonce| client.error("fail", json!({ "how": "abort", "nonce": nonce })));
    assert!(messages.any(|message| message.contains("timed out")));
    eventually("a good call works", || {
        client.call("status", json!({}))["isError"] == Value::Bool(false)
    });
}

#[test]
fn a_failure_in_isolation_is_only_an_error_to_its_plugin() {
    let home = Home::with_faulty_as("isolating");
    let mut client = home
        .write("zmcp.toml", "[plugins.isolating]\nmemory = '64MB'")
        .serve();
    let worker = client.worker();
    for (how, reason) in [
        ("overflow", "stack overflow"),
        ("panic", "on purpose"),
        ("spin", "took more than 1s"),
        ("memory", "out of memory"),
    ]
    .into_iter()
    .filter(|(how, _)| can_be_tried(how))
    {
        assert_mentions(
            &client.text("fail_in_isolation", json!({ "how": how })),
            &["Err(Failed(", reason, "then Ok(true)"],
        );
    }
    assert_eq!(client.worker(), worker);
    let with_keeper = 1 + usize::from(cfg!(target_os = "macos"));
    eventually("only the first worker is left", || {
        descendants(client.child.id()).len() == with_keeper
    });
}

/// Makes quick calls until the worker runs them on the thread that reads them, and then holds that
/// thread. Returns the id of the call that holds it.
#[cfg(target_os = "linux")]
fn hold_the_reader(home: &Home, client: &mut Client, name: &str) -> Value {
    let (started, mut id) = (home.data(&format!("quick/{name}.started")), Value::Null);
    eventually("a call holds the reader", || {
        (0..50).for_each(|_| _ = client.text("step", json!({})));
        id = client.send_call("step", json!({ "hold_reader": name }));
        eventually("it is answered or holds", || {
            started.exists() || client.has_message()
        });
        started.exists() || client.receive()["id"] != id
    });
    id
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_turns_slow_after_many_quick_ones_holds_up_no_other() {
    let home = Home::with_faulty_as("quick");
    let mut client = home.configure(&["limits.call_timeout = '10s'"]).serve();
    for round in ["first", "second"] {
        let slow = hold_the_reader(&home, &mut client, round);
        client.status();
        fs::write(home.data("quick").join(round), "").unwrap();
        let reply = client.receive();
        assert_eq!((&reply["id"], &*text(&reply["result"])), (&slow, "true"));
    }
    let worker = client.worker();
    hold_the_reader(&home, &mut client, "never");
    drop(client);
    eventually("the worker has gone with its host", || !is_running(worker));
}

#[test]
fn a_call_that_has_finished_is_answered_even_if_the_next_one_crashes() {
    const STEPS: usize = 5;
    let home = Home::with_faulty_as("quick");
    let mut client = home.serve();
    let mut batch = 0;
    // The crash comes only where all of a batch ran before it, on the same thread.
    eventually("a batch ends in the crash", || {
        batch += 1;
        (0..50).for_each(|_| _ = client.text("step", json!({})));
        let step = json!({ "name": "step", "arguments": { "batch": batch, "abort_after": STEPS } });
        let lines =
            [(); STEPS + 1].map(|()| client.message("tools/call", step.clone()).to_string());
        client.send_line(lines.join("\n"));
        let replies = [(); STEPS + 1].map(|()| client.receive());
        let failed = replies
            .iter()
            .filter(|reply| reply["result"]["isError"] == true)
            .count();
        assert!(failed <= 1, "{replies:?}");
        failed == 1
    });
}
