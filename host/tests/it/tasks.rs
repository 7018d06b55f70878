//! Long calls: a tool's own timeout, and the tasks extension.

use std::{fs, thread, time::Duration};

use serde_json::{Value, json};

use crate::support::{
    CALLERS, Client, Home, LATEST, assert_mentions, eventually,
    http::{Answered, HttpClient},
    library, text,
};

pub fn with_tasks() -> Value {
    json!({ "extensions": { "io.modelcontextprotocol/tasks": {} }, "elicitation": {} })
}

fn serve(home: &Home) -> Client {
    let mut client = home.serve();
    client.capabilities = with_tasks();
    client
}

pub fn send(client: &HttpClient, method: &str, mut params: Value) -> Answered {
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = with_tasks();
    client.stateless(method, params).send()
}

/// Returns the parameters that name the new task.
pub fn start(client: &mut Client, tool: &str, arguments: Value) -> Value {
    let created = client.call(tool, arguments);
    assert_eq!(created["resultType"], "task", "{created}");
    json!({ "taskId": created["taskId"] })
}

fn poll_until(client: &mut Client, task: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    let mut state = Value::Null;
    eventually("the task has come that far", || {
        state = client.result("tasks/get", task.clone());
        assert!(holds(&state) || state["error"].is_null(), "{state}");
        holds(&state)
    });
    state
}

pub fn result_of(client: &mut Client, task: &Value) -> Value {
    poll_until(client, task, |state| state["status"] == "completed")["result"].take()
}

fn answer(client: &mut Client, task: &Value, word: &str) -> String {
    let asking = poll_until(client, task, |state| state["status"] == "input_required");
    let key = asking["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap()
        .clone();
    let response = json!({ "action": word.split(' ').next(), "content": { "word": word } });
    client.result(
        "tasks/update",
        json!({ "taskId": task["taskId"], "inputResponses": { &key: response } }),
    );
    key
}

fn wait_for_stage(home: &Home, stage: &str) {
    eventually(stage, || home.data(&format!("jobs/{stage}")).exists());
}

fn release(home: &Home, name: &str) {
    wait_for_stage(home, &format!("{name}.started"));
    fs::write(home.data(&format!("jobs/{name}")), "").unwrap();
}

#[test]
fn a_tools_own_timeout_counts_unless_the_operator_has_set_one() {
    let home = Home::with(&["jobs"]);
    let mut client = home.configure(&["limits.call_timeout = '1ms'"]).serve();
    client.send_call("patient", json!({ "name": "a" }));
    release(&home, "a");
    assert_eq!(text(&client.receive()["result"]), "a is done");
    assert!(client.listed("tools", "patient").get("_meta").is_none());
    assert_mentions(
        &client.error("hasty", json!({ "name": "b" })),
        &["200ms", "the tool's own timeout"],
    );
    for (setting, key) in [
        ("plugins.jobs.timeout = '100ms'", "plugins.jobs.timeout"),
        ("limits.longest_call = '100ms'", "limits.longest_call"),
    ] {
        let mut client = home.configure(&[setting]).serve();
        for tool in ["patient", "job"] {
            assert_mentions(&client.error(tool, json!({ "name": "c" })), &["100ms", key]);
        }
    }
}

#[test]
fn a_task_is_polled_for_its_progress_and_its_result_and_is_audited_once() {
    let home = Home::with(&["jobs"]);
    let mut client = serve(home.configure(&[
        "limits.call_timeout = '1ms'",
        "limits.calls_in_flight = 1",
        "audit.file = 'audit'",
    ]));
    let task = start(&mut client, "job", json!({ "name": "a" }));
    let working = poll_until(&mut client, &task, |state| {
        state["statusMessage"].is_string()
    });
    assert_eq!(
        [&working["status"], &working["statusMessage"]],
        ["working", "waiting (1 of 4)"]
    );
    release(&home, "a");
    assert_eq!(text(&result_of(&mut client, &task)), "a is done");
    client.result("tasks/cancel", task.clone());
    assert_eq!(text(&result_of(&mut client, &task)), "a is done");
    let lines = home.recorded("audit");
    assert_eq!(json!([lines.len(), lines[1]["outcome"]]), json!([2, "ok"]));
    assert_mentions(&client.error("job", json!({})), &["name"]);
}

#[test]
fn any_other_client_gets_an_ordinary_call_with_progress() {
    let home = Home::with(&["jobs"]);
    for (revision, tool) in [(LATEST, "job"), ("2025-11-25", "strict_job")] {
        let mut client = home.serve_in(revision);
        client.send(
            "tools/call",
            json!({ "name": tool, "arguments": { "name": tool }, "_meta": { "progressToken": 1 } }),
        );
        assert_eq!(client.receive()["params"]["message"], "waiting");
        release(&home, tool);
        assert_eq!(text(&client.receive()["result"]), format!("{tool} is done"));
    }
    let refusal = home.serve().request(
        "tools/call",
        json!({ "name": "strict_job", "arguments": { "name": "a" } }),
    );
    assert_eq!(refusal.unwrap_err().code, -32021);
}

#[test]
fn cancelling_a_task_stops_its_tool_and_no_task_keeps_the_server_from_exiting() {
    let home = Home::with(&["jobs"]);
    let mut client = serve(&home);
    let [task, _] = ["a", "b"].map(|name| start(&mut client, "job", json!({ "name": name })));
    wait_for_stage(&home, "a.started");
    client.result("tasks/cancel", task.clone());
    assert_eq!(client.result("tasks/get", task)["status"], "cancelled");
    wait_for_stage(&home, "a.cancelled");
    client.finish();
}

#[test]
fn tasks_survive_the_removal_of_their_plugin_and_each_question_has_a_new_key() {
    let home = Home::with(&["jobs"]);
    let mut client = serve(&home);
    let (running, asking) = (
        start(&mut client, "job", json!({ "name": "a" })),
        start(&mut client, "interview", json!({})),
    );
    let first_key = answer(&mut client, &asking, "nonsense");
    poll_until(&mut client, &asking, |state| {
        state["status"] == "input_required"
    });
    fs::remove_file(home.plugin("jobs")).unwrap();
    client.wait_for_tools(&[]);
    home.drop_in(&library("jobs"));
    eventually("the plugin is back", || !client.tools().is_empty());
    release(&home, "a");
    assert_eq!(text(&result_of(&mut client, &running)), "a is done");
    assert_ne!(answer(&mut client, &asking, "accept this"), first_key);
    assert_eq!(
        text(&result_of(&mut client, &asking)),
        "The word is \"accept this\""
    );
}

#[test]
fn tasks_are_bounded_in_number_and_bytes_and_expire() {
    let home = Home::with(&["jobs"]);
    let mut client = serve(home.configure(&["limits.tasks = 2", "limits.task_size = '100KB'"]));
    let [first, second] =
        [60_000, 10].map(|length| start(&mut client, "filler", json!({ "length": length })));
    let refusal = client.request(
        "tools/call",
        json!({ "name": "filler", "arguments": { "length": 1 } }),
    );
    assert_mentions(&refusal.unwrap_err().message, &["limits.tasks"]);
    // A result that has been fetched makes way, and one that has not stays.
    assert_eq!(text(&result_of(&mut client, &first)).len(), 60_000);
    let large = start(&mut client, "filler", json!({ "length": 200_000 }));
    assert_eq!(client.request("tasks/get", first).unwrap_err().code, -32602);
    let failed = poll_until(&mut client, &large, |state| state["status"] == "failed");
    assert_mentions(
        &failed["error"].to_string(),
        &["The call ran", "limits.task_size"],
    );
    assert_eq!(text(&result_of(&mut client, &second)).len(), 10);

    let mut client = serve(home.configure(&["limits.task_lifetime = '50ms'"]));
    let task = start(&mut client, "job", json!({ "name": "a" }));
    thread::sleep(Duration::from_millis(100));
    assert_eq!(
        client.result("tasks/get", task.clone())["status"],
        "working"
    );
    release(&home, "a");
    eventually("the task expires", || {
        client.request("tasks/get", task.clone()).is_err()
    });
}

#[test]
fn a_task_belongs_to_its_caller_and_ends_with_their_token() {
    let home = Home::with(&["jobs"]);
    let server = home
        .configure(&[CALLERS, "[limits]\ntasks = 2"])
        .serve_http();
    let [a, b] = ["token-of-a", "token-of-b"].map(|token| server.with_token(token));
    let call = |client, name| {
        send(
            client,
            "tools/call",
            json!({ "name": "job", "arguments": { "name": name } }),
        )
    };
    let task = json!({ "taskId": call(&a, "a").json(200)["result"]["taskId"] });
    assert_mentions(&call(&a, "more").text(), &["your share", "limits.tasks"]);
    assert_eq!(call(&b, "b").json(200)["result"]["resultType"], "task");
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_eq!(
            send(&b, method, task.clone()).json(200)["error"]["code"],
            -32602
        );
    }
    assert_eq!(
        send(&a, "tasks/get", task).json(200)["result"]["status"],
        "working"
    );
    wait_for_stage(&home, "a.started");
    home.configure(&[&CALLERS
        .replace("user-a", "someone-else")
        .replace("token-of-a", "a-new-token")]);
    wait_for_stage(&home, "a.cancelled");
    assert!(!home.data("jobs/b.cancelled").exists());
}

#[test]
fn a_caller_at_their_share_removes_no_result_of_another() {
    let home = Home::with(&["jobs"]);
    let server = home
        .configure(&[CALLERS, "[limits]\ntasks = 4"])
        .serve_http();
    let [a, b] = ["token-of-a", "token-of-b"].map(|token| server.with_token(token));
    let call = |client, name| {
        send(
            client,
            "tools/call",
            json!({ "name": "job", "arguments": { "name": name } }),
        )
    };
    let task = json!({ "taskId": call(&b, "b").json(200)["result"]["taskId"] });
    release(&home, "b");
    let status = || send(&b, "tasks/get", task.clone()).json(200)["result"]["status"].take();
    eventually("the result is fetched", || status() == "completed");
    call(&a, "first").json(200);
    assert_eq!(status(), "completed");
    let refusals = (0..3)
        .map(|_| call(&a, "more"))
        .filter(|reply| reply.status == 503);
    assert!(refusals.count() > 0);
    assert_eq!(status(), "completed");
}

#[test]
fn a_result_that_no_poll_could_carry_fails_its_task() {
    let home = Home::with(&["jobs"]);
    let mut client = serve(home.configure(&["limits.message_size = 100000"]));
    let task = start(&mut client, "filler", json!({ "length": 99_700 }));
    let failed = poll_until(&mut client, &task, |state| state["status"] == "failed");
    assert_mentions(&failed["error"].to_string(), &["limits.message_size"]);
}

#[test]
fn a_task_outlasts_refused_polls() {
    let (home, remote) = (Home::new(), Home::with(&["jobs"]));
    let server = remote.serve_http();
    let url = format!("http://{}/mcp", server.address);
    thread::scope(|scope| {
        let calling = scope.spawn(|| home.run(&["call", "job", "name=a", "--url", &url]).output());
        wait_for_stage(&remote, "a.started");
        remote.edit(&server.process, &["limits.requests_per_minute = 60"]);
        eventually("polls are refused", || {
            server.stateless("tools/list", json!({})).send().status == 429
        });
        release(&remote, "a");
        assert_eq!(calling.join().unwrap(), "a is done\n");
    });
}

#[test]
fn an_upstreams_tasks_work_for_every_client() {
    let (home, remote) = (Home::new(), Home::with(&["jobs"]));
    let server = remote.serve_http();
    let url = format!("http://{}/mcp", server.address);
    let upstream =
        format!("[upstreams.remote]\nurl = '{url}'\nexpose = ['*']\nwait_at_start = '60s'");
    let mut client = serve(home.configure(&["limits.call_timeout = '2s'", &upstream]));
    eventually("the upstream is served", || !client.tools().is_empty());
    let [task, cancelled] =
        ["a", "b"].map(|name| start(&mut client, "strict_job", json!({ "name": name })));
    poll_until(&mut client, &task, |state| {
        state["statusMessage"] == "waiting (1 of 4)"
    });
    wait_for_stage(&remote, "b.started");
    client.result("tasks/cancel", cancelled);
    wait_for_stage(&remote, "b.cancelled");
    let asking = start(&mut client, "interview", json!({}));
    answer(&mut client, &asking, "accept");
    assert_eq!(
        text(&result_of(&mut client, &asking)),
        "The word is \"accept\""
    );
    thread::sleep(Duration::from_secs(2));
    release(&remote, "a");
    assert_eq!(text(&result_of(&mut client, &task)), "a is done");

    assert_eq!(
        home.serve_in("2025-06-18")
            .text("strict_job", json!({ "name": "a" })),
        "a is done"
    );
    assert_eq!(
        home.run(&["call", "strict_job", "name=a", "--url", &url])
            .output(),
        "a is done\n"
    );
}

#[cfg(unix)]
#[test]
fn call_shows_a_tasks_progress_and_cancels_it_on_ctrl_c() {
    use std::{io::Read, process::Stdio};

    let (home, remote) = (Home::new(), Home::with(&["jobs"]));
    let server = remote.serve_http();
    let url = format!("http://{}/mcp", server.address);
    let terminal = crate::support::Terminal::new();
    let mut command = home.command();
    command
        .args(["call", "strict_job", "name=a", "--url", &url])
        .env("TERM", "xterm");
    let mut call = command
        .stdin(Stdio::null())
        .stderr(terminal.open())
        .spawn()
        .unwrap();
    drop(command);
    let (mut screen, mut drawn) = (terminal.user(), Vec::new());
    rustix::fs::fcntl_setfl(screen, rustix::fs::OFlags::NONBLOCK).unwrap();
    eventually("the bar is drawn", || {
        let _ = screen.read_to_end(&mut drawn);
        String::from_utf8_lossy(&drawn).contains("1/4")
    });
    crate::support::signal(call.id(), "INT");
    wait_for_stage(&remote, "a.cancelled");
    assert!(!call.wait().unwrap().success());
}
