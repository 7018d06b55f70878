//! Calls a plugin's tools through the real ABI, from an ordinary `#[test]`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use serde_json::{Value, json};
use zmcp_plugin_abi::{PluginModuleRef, RString, abi_stable::library::LibHeader};

use crate::{
    Map,
    in_process::InProcessHost,
    wire::{Caller, Description, HostRequest, Method, Reply, Spec},
};

/// A test harness for the plugin that your crate's `plugin!` exports.
///
/// The plugin runs in the test's own process, with no sandbox. Arguments are deserialized, but are
/// not validated against the schema as they are in the server. An isolated function runs on a
/// thread instead of in another process.
///
/// ```standalone_crate
/// use zmcp_plugin_api::{TestPlugin, json, plugin, tool};
///
/// /// Halves an even number.
/// #[tool]
/// fn halve(number: u32) -> Result<u32, &'static str> {
///     if number % 2 == 0 { Ok(number / 2) } else { Err("it is odd") }
/// }
///
/// plugin!(tools = [halve]);
///
/// fn main() {
///     let plugin = TestPlugin::load();
///     assert_eq!(plugin.call("halve", json!({ "number": 8 })), Ok(json!(4)));
///     assert_eq!(plugin.call("halve", json!({ "number": 7 })), Err("it is odd".to_owned()));
/// }
/// ```
pub struct TestPlugin {
    module: PluginModuleRef,
    /// Whether its tools depend on its settings.
    has_tools_from: bool,
    settings: Value,
    answers: Map,
    caller: Option<Caller>,
    data_dir: PathBuf,
    events: Arc<Mutex<Vec<Value>>>,
    hosts: Mutex<Vec<InProcessHost>>,
}

impl TestPlugin {
    /// Loads the plugin. A crate that calls this but has no `plugin!` fails to link.
    // Inline, so that only a crate that calls it needs the symbol.
    #[inline]
    pub fn load() -> Self {
        unsafe extern "C" {
            #[link_name = "_1as_0lib_1header_0root_bmodule_bloader"]
            static HEADER: u8;
        }
        // SAFETY: `plugin!` defines the symbol as a `static` of this type.
        Self::from_header(unsafe { &*(&raw const HEADER).cast::<LibHeader>() })
    }

    fn from_header(header: &LibHeader) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let data_dir = std::env::temp_dir().join(format!(
            "zmcp-test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Relaxed)
        ));
        fs::create_dir_all(&data_dir).expect("a temporary folder can be made");
        let module: PluginModuleRef = header.init_root_module().expect("the plugin has this ABI");
        let spec = {
            let _turn = take_turn();
            spec_in(&module.describe()())
        };
        Self {
            module,
            has_tools_from: spec.is_ok_and(|spec| spec.hooks.describe),
            settings: json!({}),
            answers: Map::new(),
            caller: None,
            data_dir,
            events: Arc::default(),
            hosts: Mutex::default(),
        }
    }

    /// Sets the value that `context.settings()` reads. It is passed unchanged, without the
    /// resolving and validation that the server does.
    pub fn with_settings(mut self, settings: Value) -> Self {
        self.settings = settings;
        self
    }

    /// Sets the caller that `context.caller()` returns.
    pub fn with_caller(mut self, caller: Caller) -> Self {
        self.caller = Some(caller);
        self
    }

    /// Sets the client's answer, in MCP's JSON format, to the question with this key.
    pub fn with_answer(mut self, key: &str, answer: Value) -> Self {
        self.answers.insert(key.to_owned(), answer);
        self
    }

    /// Returns the tools' specs, in the format of MCP's `tools/list`.
    pub fn tools(&self) -> Vec<Value> {
        let _turn = take_turn();
        match self.describe() {
            Ok(spec) => spec.tools,
            Err(reason) => panic!("the plugin cannot describe itself: {reason}"),
        }
    }

    /// Runs the plugin's `on_stop`, as the end of its worker would.
    pub fn stop(&self) -> Result<(), String> {
        self.reply_to(&Method::Stop.hook_request()).map(drop)
    }

    /// Calls a tool. A text result is returned as a JSON string, structured data unchanged, and
    /// content as an array of blocks. The error is the message that a model would see.
    pub fn call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        let turn = self.has_tools_from.then(take_turn);
        if turn.is_some() {
            self.describe()?;
        }
        let request = json!({ "method": "tools/call", "name": tool, "arguments": arguments, "caller": self.caller, "input": { "responses": self.answers } });
        self.reply_to(&request.to_string())
    }

    fn describe(&self) -> Result<Spec, String> {
        spec_in(&self.send(&Method::Describe.hook_request()))
    }

    fn send(&self, request: &str) -> RString {
        let host = self.host(true);
        let handle = host.host();
        // Keep the host alive, because a clone of the context may outlive its call.
        self.hosts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(host);
        self.module.call()(request.into(), handle)
    }

    fn reply_to(&self, request: &str) -> Result<Value, String> {
        let reply = self.send(request);
        match serde_json::from_str::<Reply>(&reply).map_err(|error| error.to_string())? {
            Reply::Text(text) => Ok(text.into()),
            Reply::Data(data) => Ok(json!(data)),
            Reply::Content(blocks) => Ok(json!(blocks)),
            Reply::Failed(message) | Reply::InvalidArguments(message) => Err(message),
            Reply::Panicked(message) => Err(format!("panicked: {message}")),
            Reply::InputRequired { requests, .. } => Err(format!(
                "it asks for {:?}; give each with `with_answer`",
                requests.keys()
            )),
            other => Err(format!("not a tool's reply: {other:?}")),
        }
    }

    fn host(&self, can_isolate: bool) -> InProcessHost {
        let (module, settings, data_dir, events) = (
            self.module,
            self.settings.clone(),
            self.data_dir.clone(),
            self.events.clone(),
        );
        let isolated_host = can_isolate.then(|| self.host(false));
        InProcessHost::new(move |request| match request {
            HostRequest::IsCancelled => json!(false),
            HostRequest::Settings => settings.clone(),
            HostRequest::DataDir => json!(data_dir),
            HostRequest::LogLevel => Value::Null,
            HostRequest::Event { event } => json!(
                events
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(json!(event))
            ),
            HostRequest::Isolate { job } => {
                let Some(host) = isolated_host.as_ref().map(InProcessHost::host) else {
                    return Value::Null;
                };
                let (request, (sender, reply)) = (job.request(), mpsc::channel());
                thread::spawn(move || sender.send(module.call()(request.as_str().into(), host)));
                reply
                    .recv_timeout(job.timeout)
                    .map_or(json!(job.timed_out()), |reply| {
                        reply.parse().unwrap_or_default()
                    })
            }
        })
    }

    /// Returns the plugin's data folder. It starts empty, and is removed when the `TestPlugin` is
    /// dropped.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// Returns the progress reports, log messages and announcements that the plugin has sent so
    /// far.
    pub fn events(&self) -> Vec<Value> {
        self.events
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

/// A library has one list of tools, so tests that give it different settings must take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spec_in(description: &str) -> Result<Spec, String> {
    match serde_json::from_str(description).map_err(|error| error.to_string())? {
        Description::Spec(spec) => Ok(*spec),
        Description::Failed(reason) => Err(reason),
    }
}

impl Drop for TestPlugin {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.data_dir);
    }
}
