//! `zmcp chat`, with a scripted server in Ollama's place.

use std::{
    collections::VecDeque,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::StatusCode,
    routing::post,
};
use serde_json::{Value, json};

use crate::support::{Home, Ran, assert_mentions};

type Scripted = (u16, String);

/// Answers `/api/chat` from a script, and keeps the requests.
struct Ollama {
    address: String,
    requests: Arc<Mutex<Vec<Value>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Ollama {
    fn start(shown: Scripted, script: impl IntoIterator<Item = Scripted>) -> Self {
        let (script, requests) = (
            Arc::new(Mutex::new(VecDeque::from_iter(script))),
            Arc::<Mutex<Vec<Value>>>::default(),
        );
        let kept = requests.clone();
        let respond = |(status, body): Scripted| (StatusCode::from_u16(status).unwrap(), body);
        let chat = move |body: Body| async move {
            let request =
                serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap()).unwrap();
            kept.lock().unwrap().push(request);
            respond(
                script
                    .lock()
                    .unwrap()
                    .pop_front()
                    .expect("the script has another answer"),
            )
        };
        let router = Router::new()
            .route("/api/show", post(move || async move { respond(shown) }))
            .route("/api/chat", post(chat));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = listener.local_addr().unwrap().to_string();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self {
            address,
            requests,
            _runtime: runtime,
        }
    }

    fn chat(&self, home: &Home, arguments: &[&str], input: &str) -> Ran {
        Ran::of(
            home.command()
                .arg("chat")
                .args(arguments)
                .env("OLLAMA_HOST", &self.address),
            input,
        )
    }

    fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

fn model(capability: &str, context: usize) -> Scripted {
    (
        200,
        json!({ "capabilities": [capability], "model_info": { "llama.context_length": context } })
            .to_string(),
    )
}

/// One word a chunk.
fn says(text: &str) -> Scripted {
    let chunks = text.split_inclusive(' ').map(|word| {
        format!(
            "{}\n",
            json!({ "message": { "content": word }, "done": false })
        )
    });
    (
        200,
        chunks.collect::<String>() + r#"{"done":true,"done_reason":"stop"}"#,
    )
}

fn calls(name: &str, arguments: Value) -> Scripted {
    (200, json!({ "message": { "tool_calls": [{ "function": { "name": name, "arguments": arguments } }] }, "done": true }).to_string())
}

fn last_message(request: &Value) -> &Value {
    request["messages"].as_array().unwrap().last().unwrap()
}

#[test]
fn a_model_with_tools_calls_them_natively() {
    let script = [
        calls("add", json!({ "a": 17.5, "b": 24.25 })),
        calls("ad", json!({})),
        says("It is 41.75.\x1b[2J"),
    ];
    let ollama = Ollama::start(model("tools", 131_072), script);
    let ran = ollama.chat(
        &Home::with(&["hello", "sampler"]),
        &["--ask", "sum?", "--model", "m"],
        "",
    );
    assert_mentions(&ran.stderr, &["native tool calling, with m"]);
    assert_mentions(
        &ran.output(),
        &[
            "[tool] add {\"a\":17.5,\"b\":24.25} -> 41.75\n",
            "did you mean `add`",
            "\nIt is 41.75.\\u{1b}[2J\n",
        ],
    );

    let requests = ollama.requests();
    assert_eq!(
        last_message(&requests[1]),
        &json!({ "role": "tool", "tool_name": "add", "content": "41.75" })
    );
    let tools = requests[0]["tools"].to_string();
    assert!(
        !tools.contains("oneOf") && !tools.contains("\"default\"") && tools.contains("Default: 3."),
        "{tools}"
    );
}

#[test]
fn another_model_gets_the_planner_also_where_ollama_says_so_late() {
    let decision =
        "Sure! {not json}\n```json\n{\"tool\": \"echo\", \"arguments\": {\"message\": \"}\"}}\n```";
    let planned = [
        says(decision),
        says(r#"{"tool":"none","arguments":{}}"#),
        says("It said }."),
    ];
    let late = (
        400,
        json!({ "error": "registry.ollama.ai/library/m does not support tools" }).to_string(),
    );
    for (shown, first) in [
        (model("completion", 8192), None),
        ((200, "{}".to_owned()), Some(late)),
    ] {
        let ollama = Ollama::start(shown, first.into_iter().chain(planned.clone()));
        let ran = ollama.chat(&Home::with(&["hello"]), &["--ask", "echo a brace"], "");
        assert_mentions(&ran.stderr, &["prompt planner"]);
        assert_eq!(
            ran.output(),
            "[tool] echo {\"message\":\"}\"} -> }\nIt said }.\n"
        );

        let requests = ollama.requests();
        let [.., deciding, answering] = &requests[..] else {
            panic!()
        };
        assert!(
            deciding["format"]["properties"]["tool"]["enum"]
                .to_string()
                .contains("say_hello")
                && deciding.get("tools").is_none()
        );
        assert_mentions(
            &deciding["messages"][0].to_string(),
            &["Greets someone by name."],
        );
        assert!(
            answering.get("format").is_none()
                && last_message(answering)
                    .to_string()
                    .contains("Its result: }")
        );
    }
}

#[test]
fn offline_routing_follows_the_tools_own_words() {
    let home = Home::with(&["hello", "sampler"]);
    let cases = [
        (
            "what is 17.5 plus 24.25?",
            r#"add {"a":17.5,"b":24.25} -> 41.75"#,
        ),
        ("1,000+-2", r#"add {"a":1000,"b":-2} -> 998"#),
        (
            "say hello to World",
            r#"say_hello {"name":"World"} -> Hello, World!"#,
        ),
        (
            "Greet Ada Lovelace in French.",
            "-> Bonjour, Ada Lovelace !",
        ),
        (
            "what time is it in Asia/Tokyo?",
            r#"get_server_time {"timezone":"Asia/Tokyo"} -> {"human":"It is "#,
        ),
        ("echo hello 2 you", r#"echo {"message":"hello 2 you"}"#),
        (
            "order 3 large, note=\"by noon\"",
            r#"order {"note":"by noon","size":"large","count":3}"#,
        ),
        ("who wrote Hamlet?", ""),
        ("what is 3 times 4?", ""),
        ("add 1, 2 and 3", ""),
    ];
    let input = cases.map(|(question, _)| question).join("\n");
    let ran = Ran::of(
        home.command().args(["chat", "--provider", "none", "--yes"]),
        &input,
    );
    assert_mentions(&ran.stderr, &["offline routing"]);
    let output = ran.output();
    for (turn, (_, expected)) in output.split("you> ").skip(1).zip(cases) {
        assert_mentions(
            turn,
            &[if expected.is_empty() {
                "No tool fits"
            } else {
                expected
            }],
        );
    }
    assert_eq!(output.matches("[tool]").count(), 7);
}

#[test]
fn without_ollama_or_its_model_it_says_what_to_do() {
    let home = Home::with(&["hello"]);
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let chat = |provider| {
        Ran::of(
            home.command()
                .args(["chat", "--ask", "1 plus 1", "--provider", provider])
                .env("OLLAMA_HOST", &closed),
            "",
        )
    };
    assert_mentions(&chat("auto").output(), &["-> 2"]);
    assert_mentions(&chat("ollama").error(), &[&closed, "OLLAMA_HOST"]);

    let ollama = Ollama::start(
        (404, json!({ "error": "model 'm' not found" }).to_string()),
        [],
    );
    assert_mentions(
        &ollama
            .chat(&home, &["--ask", "hi", "--model", "m"], "")
            .error(),
        &["ollama pull m"],
    );
}

#[test]
fn a_tool_that_may_change_things_needs_consent() {
    let home = Home::with(&["sampler"]);
    for (arguments, input, runs) in [
        (&[][..], "n\n", false),
        (&[], "", false),
        (&[], "y\n", true),
        (&["--yes"], "", true),
    ] {
        let _ = std::fs::remove_file(home.data("sampler/settings.json"));
        let ollama = Ollama::start(
            model("tools", 131_072),
            [calls("settings", json!({})), says("ok")],
        );
        let output = ollama
            .chat(&home, &[&["--ask", "go"], arguments].concat(), input)
            .output();
        assert_eq!(
            (
                home.data("sampler/settings.json").exists(),
                output.contains("did not agree")
            ),
            (runs, !runs),
            "{output}"
        );
    }
}

#[test]
fn a_turn_has_a_limit_and_an_error_in_mid_stream_is_shown() {
    let home = Home::with(&["hello"]);
    let ollama = Ollama::start(
        model("tools", 8192),
        vec![calls("echo", json!({ "message": "again" })); 9],
    );
    let ran = ollama.chat(&home, &["--ask", "loop"], "");
    assert_mentions(&ran.stderr, &["limit of 8 tool calls"]);
    assert_eq!(
        (
            ran.output().matches("[tool]").count(),
            ollama.requests()[8].get("tools")
        ),
        (8, None)
    );

    let start = format!("{}\n", json!({ "message": { "content": "Once upon" } }));
    for (rest, reason) in [
        (r#"{"error":"out of memory"}"#, "out of memory"),
        ("", "cut off"),
    ] {
        let ran = Ollama::start(model("tools", 8192), [(200, start.clone() + rest)]).chat(
            &home,
            &["--ask", "story"],
            "",
        );
        assert_eq!(ran.stdout, "Once upon\n");
        assert_mentions(&ran.error(), &[reason]);
    }
}

#[test]
fn the_context_is_sized_to_need_and_dropped_history_is_announced() {
    let home = Home::with(&["hello"]);
    let ollama = Ollama::start(model("tools", 24_000), vec![says("ok"); 4]);
    let (long, too_long) = ("word ".repeat(16_000), "word ".repeat(30_000));
    let ran = ollama.chat(
        &home,
        &[],
        &[
            "short", &long, &too_long, &long, "/reset", "/tools", "fresh", "/exit",
        ]
        .join("\n"),
    );
    assert_mentions(&ran.stderr, &["shorten it", "history was dropped"]);
    assert_mentions(&ran.output(), &["Tools (4)"]);
    let sizes: Vec<_> = ollama
        .requests()
        .iter()
        .map(|request| {
            (
                request["options"]["num_ctx"].as_u64().unwrap(),
                request["messages"].as_array().unwrap().len(),
            )
        })
        .collect();
    assert_eq!(sizes, [(4096, 2), (20_480, 4), (20_480, 2), (20_480, 2)]);
}

#[test]
fn a_model_that_thinks_first_has_room_left_for_its_answer() {
    let only_thinks =
        json!({ "message": { "thinking": "hm" }, "done": true, "done_reason": "length" });
    let shown = json!({ "capabilities": ["tools", "thinking"], "model_info": { "a.context_length": 131_072 } });
    let ollama = Ollama::start(
        (200, shown.to_string()),
        [(200, only_thinks.to_string()), says("Four.")],
    );
    let ran = ollama.chat(&Home::with(&["hello"]), &["--ask", "two and two"], "");
    assert_mentions(&ran.output(), &["Four."]);
    let requests = ollama.requests();
    assert!(requests[0]["options"]["num_predict"].as_u64() >= Some(8192));
    assert_eq!(
        [&requests[0]["think"], &requests[1]["think"]],
        [&Value::Null, &json!(false)]
    );
}
