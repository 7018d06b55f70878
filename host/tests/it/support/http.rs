//! A server on a loopback port, and an HTTP client that can also send what no real client would.

use std::{
    io::{BufRead, BufReader, Lines, Read, Write},
    net::TcpStream,
    ops::Deref,
    process::Command,
    time::Instant,
};

use reqwest::{
    Method,
    blocking::{RequestBuilder, Response},
    header::HeaderMap,
};
use serde_json::{Value, json};

use super::{Client, Home, LATEST, TEST_TIMEOUT, schemas};

pub struct HttpServer {
    /// Gives access to the server's process and its log.
    pub process: Client,
    client: HttpClient,
}

pub struct HttpClient {
    /// The host and port, such as `127.0.0.1:1234`.
    pub address: String,
    token: Option<String>,
    http: reqwest::blocking::Client,
}

/// A request that has not been sent yet.
pub struct Draft {
    builder: RequestBuilder,
    headers: HeaderMap,
    revision: &'static str,
}

pub struct Answered {
    pub status: u16,
    pub headers: HeaderMap,
    lines: Lines<BufReader<Response>>,
    revision: &'static str,
}

pub struct HttpSession<'a> {
    pub server: &'a HttpClient,
    pub id: String,
    pub revision: &'static str,
}

impl Home {
    pub fn serve_http(&self) -> HttpServer {
        HttpServer::start(self.command().args(["--listen", "127.0.0.1:0"]))
    }
}

impl HttpServer {
    pub fn start(command: &mut Command) -> Self {
        let process = Client::start(command, LATEST);
        let log = process.wait_for_log("listening on");
        let address = log
            .split("http://")
            .nth(1)
            .unwrap()
            .split('/')
            .next()
            .unwrap()
            .to_owned();
        Self {
            process,
            client: HttpClient::new(address, 0),
        }
    }

    #[cfg(target_os = "linux")]
    pub fn keeping_its_connection(&self) -> HttpClient {
        HttpClient::new(self.address.clone(), 1)
    }
}

impl Deref for HttpServer {
    type Target = HttpClient;

    fn deref(&self) -> &HttpClient {
        &self.client
    }
}

impl HttpClient {
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            address: self.address.clone(),
            token: Some(token.to_owned()),
            http: self.http.clone(),
        }
    }

    pub fn new(address: String, idle_connections: usize) -> Self {
        #[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::blocking::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .timeout(TEST_TIMEOUT)
            .pool_max_idle_per_host(idle_connections);
        Self {
            address,
            token: None,
            http: http
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .unwrap(),
        }
    }

    pub fn draft(&self, method: Method, path: &str) -> Draft {
        // An `/sse` stream announces a relative address.
        let base = url::Url::parse(&format!("http://{}/sse", self.address)).unwrap();
        let builder = self.http.request(method, base.join(path).unwrap());
        let draft = Draft {
            builder,
            headers: HeaderMap::new(),
            revision: LATEST,
        };
        let draft = draft.header("accept", "application/json, text/event-stream");
        match &self.token {
            Some(token) => draft.header("authorization", &format!("Bearer {token}")),
            None => draft,
        }
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Draft {
        let draft = self
            .draft(Method::POST, path)
            .header("content-type", "application/json");
        Draft {
            builder: draft.builder.body(body.to_string()),
            ..draft
        }
    }

    /// A request of 2026-07-28, with the headers that it needs.
    pub fn stateless(&self, method: &str, mut params: Value) -> Draft {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(LATEST);
        params["_meta"]
            .as_object_mut()
            .unwrap()
            .entry("io.modelcontextprotocol/clientCapabilities")
            .or_insert(json!({}));
        let draft = self.post("/mcp", request(method, params.clone()));
        let draft = draft
            .header("mcp-protocol-version", LATEST)
            .header("mcp-method", method);
        match ["name", "uri", "taskId"]
            .iter()
            .find_map(|key| params[key].as_str())
        {
            Some(name) => draft.header("mcp-name", name),
            None => draft,
        }
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Draft {
        self.stateless(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    pub fn session(&self, revision: &'static str, capabilities: Value) -> HttpSession<'_> {
        let answered = self.post("/mcp", initialize(revision, capabilities)).send();
        HttpSession {
            server: self,
            id: answered.header("mcp-session-id"),
            revision,
        }
    }

    /// A connection on which `bytes` have been sent.
    pub fn connect(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        stream
    }
}

impl HttpSession<'_> {
    pub fn within(&self, draft: Draft) -> Draft {
        Draft {
            revision: self.revision,
            ..draft
        }
        .header("mcp-session-id", &self.id)
        .header("mcp-protocol-version", self.revision)
    }

    pub fn post(&self, body: Value) -> Answered {
        self.within(self.server.post("/mcp", body)).send()
    }

    pub fn request(&self, method: &str, params: Value) -> Answered {
        self.post(request(method, params))
    }

    pub fn bodiless(&self, method: Method) -> Answered {
        self.within(self.server.draft(method, "/mcp")).send()
    }
}

impl Draft {
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn send(self) -> Answered {
        let response = self.builder.headers(self.headers).send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answered {
            status,
            headers,
            lines: BufReader::new(response).lines(),
            revision: self.revision,
        }
    }
}

impl Answered {
    #[track_caller]
    pub fn header(&self, name: &str) -> String {
        self.headers
            .get(name)
            .unwrap_or_else(|| panic!("no {name} in {:?}", self.headers))
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// The body, which must be plain JSON and have this status.
    #[track_caller]
    pub fn json(mut self, status: u16) -> Value {
        assert_eq!(self.header("content-type"), "application/json");
        let message = self.line().unwrap();
        assert_eq!(self.status, status, "{message}");
        self.parse(&message)
    }

    pub fn text(self) -> String {
        self.lines.map(|line| line.unwrap() + "\n").collect()
    }

    pub fn line(&mut self) -> Option<String> {
        self.lines.next().map(Result::unwrap)
    }

    /// The next event's data, or `None` if the stream has ended.
    #[track_caller]
    pub fn data(&mut self) -> Option<String> {
        assert_eq!(self.header("content-type"), "text/event-stream");
        // Keep-alive comments would stop the client's own timeout from ever firing.
        let started = Instant::now();
        std::iter::from_fn(|| self.line())
            .inspect(|_| assert!(started.elapsed() < TEST_TIMEOUT, "no event came"))
            .find_map(|line| Some(line.strip_prefix("data: ")?.to_owned()))
    }

    #[track_caller]
    pub fn event(&mut self) -> Value {
        let data = self.data().expect("the stream has ended");
        self.parse(&data)
    }

    fn parse(&self, json: &str) -> Value {
        let message = serde_json::from_str(json).unwrap();
        schemas::check_message(self.revision, &message);
        message
    }
}

pub fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

pub fn initialize(revision: &str, capabilities: Value) -> Value {
    let info = json!({ "name": "test", "version": "0" });
    request(
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info }),
    )
}

/// All that the server sends until it closes the connection.
pub fn read_to_close(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

/// Serves the routes that `make` builds for its own origin, until the test's process ends.
pub fn serve_routes(make: impl FnOnce(&str) -> axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let routes = make(&origin);
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
        })
    });
    origin
}
