//! A stdio client that can also send what no real client would. It checks every line it reads.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, Command},
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
};

use serde_json::{Value, json};

use super::{TEST_TIMEOUT, eventually, schemas, spawn_piped};

pub const LATEST: &str = "2026-07-28";
pub const REVISIONS: [&str; 5] = [
    LATEST,
    "2025-11-25",
    "2025-06-18",
    "2025-03-26",
    "2024-11-05",
];

pub struct Client {
    pub child: Child,
    pub revision: &'static str,
    pub capabilities: Value,
    stdin: Option<ChildStdin>,
    lines: Mutex<mpsc::Receiver<String>>,
    /// A line that has come, and that `receive` has yet to return.
    peeked: Option<String>,
    log: Arc<Mutex<String>>,
    logger: Option<JoinHandle<()>>,
    last_id: u64,
}

/// A JSON-RPC error.
#[derive(Debug, serde::Deserialize)]
pub struct Failure {
    pub code: i64,
    pub message: String,
    #[serde(default)]
    pub data: Value,
}

impl Client {
    /// Starts the server, and sends `initialize` if the revision has a handshake.
    pub fn start(command: &mut Command, revision: &'static str) -> Self {
        let mut child = spawn_piped(command);
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        let log = Arc::<Mutex<String>>::default();
        let shared = log.clone();
        let logger = thread::spawn(move || {
            for line in BufReader::new(stderr).lines() {
                *shared.lock().unwrap() += &(line.unwrap() + "\n");
            }
        });
        let stdin = child.stdin.take();
        let mut client = Self {
            child,
            revision: LATEST,
            capabilities: json!({}),
            stdin,
            lines: lines.into(),
            peeked: None,
            log,
            logger: Some(logger),
            last_id: 0,
        };
        if revision != LATEST {
            assert_eq!(client.initialize(revision)["protocolVersion"], revision);
        }
        client
    }

    pub fn initialize(&mut self, revision: &'static str) -> Value {
        self.revision = revision.min("2025-11-25");
        let info = json!({ "name": "test", "version": "0" });
        let result = self.result(
            "initialize",
            json!({ "protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": info }),
        );
        self.notify("notifications/initialized", json!({}));
        result
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send_line(&mut self, line: impl std::fmt::Display) {
        self.send_bytes(format!("{line}\n").as_bytes());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// A request with a new id, and the `_meta` that its revision needs.
    pub fn message(&mut self, method: &str, mut params: Value) -> Value {
        if self.revision == LATEST {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(LATEST);
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        self.last_id += 1;
        json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
    }

    /// Returns the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> Value {
        let message = self.message(method, params);
        self.send_line(&message);
        message["id"].clone()
    }

    pub fn send_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.send(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    pub fn has_message(&mut self) -> bool {
        let lines = self.lines.get_mut().unwrap();
        self.peeked = self.peeked.take().or_else(|| lines.try_recv().ok());
        self.peeked.is_some()
    }

    #[track_caller]
    pub fn receive_line(&mut self) -> String {
        let lines = self.lines.get_mut().unwrap();
        let line = (self.peeked.take()).map_or_else(|| lines.recv_timeout(TEST_TIMEOUT), Ok);
        line.unwrap_or_else(|error| panic!("no message: {error}\n{}", self.log.lock().unwrap()))
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let line = self.receive_line();
        let message: Value =
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        for each in message
            .as_array()
            .map_or(std::slice::from_ref(&message), Vec::as_slice)
        {
            assert_eq!(each["jsonrpc"], "2.0", "not JSON-RPC: {line}");
        }
        schemas::check_message(self.revision, &message);
        message
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        let id = self.send(method, params);
        let mut reply = self.receive();
        assert_eq!(reply["id"], id, "{reply}");
        match reply.get("error") {
            Some(error) => Err(serde_json::from_value(error.clone()).unwrap()),
            None => {
                schemas::check_result(self.revision, method, &reply["result"]);
                Ok(reply["result"].take())
            }
        }
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params).unwrap()
    }

    /// The entries of `tools`, `prompts` or `resources`, from the first page.
    #[track_caller]
    pub fn list(&mut self, kind: &str) -> Value {
        self.result(&format!("{kind}/list"), json!({}))[kind].take()
    }

    #[track_caller]
    pub fn listed(&mut self, kind: &str, name: &str) -> Value {
        self.list(kind)
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["name"] == name)
            .unwrap()
            .clone()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.result(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    /// The text of a call that succeeds.
    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        text(&result)
    }

    /// The text of a call that fails.
    #[track_caller]
    pub fn error(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        text(&result)
    }

    /// The text of a prompt's first message.
    #[track_caller]
    pub fn prompt(&mut self, name: &str, arguments: Value) -> Result<String, Failure> {
        let result = self.request(
            "prompts/get",
            json!({ "name": name, "arguments": arguments }),
        )?;
        Ok(result["messages"][0]["content"]["text"]
            .as_str()
            .unwrap()
            .to_owned())
    }

    /// The first contents of a resource.
    #[track_caller]
    pub fn read(&mut self, uri: &str) -> Result<Value, Failure> {
        Ok(self.request("resources/read", json!({ "uri": uri }))?["contents"][0].take())
    }

    /// Returns the log so far.
    #[track_caller]
    pub fn wait_for_log(&self, part: &str) -> String {
        eventually(&format!("the log has `{part}`"), || {
            self.log.lock().unwrap().contains(part)
        });
        self.log.lock().unwrap().clone()
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        super::signal(self.child.id(), name);
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Closes stdin, checks that the server exits successfully with no more output, and returns its
    /// log.
    #[track_caller]
    pub fn finish(mut self) -> String {
        self.close_stdin();
        eventually("the server exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.logger.take().unwrap().join().unwrap();
        let log = self.log.lock().unwrap().clone();
        assert!(self.child.wait().unwrap().success(), "{log}");
        assert_eq!(
            self.lines.get_mut().unwrap().iter().collect::<Vec<_>>(),
            [""; 0]
        );
        log
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The one text block of a tool's result.
#[track_caller]
pub fn text(result: &Value) -> String {
    assert_eq!(
        result["content"].as_array().map(Vec::len),
        Some(1),
        "{result}"
    );
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

pub fn names(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].as_str().unwrap())
        .collect()
}
