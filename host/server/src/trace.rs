//! `ZMCP_TRACE`: records every message from and to a client, as a line of JSON.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::{Arc, Once},
    time::SystemTime,
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, value::RawValue};
use zmcp_common::{os, text::Printable};
use zmcp_pipeline::Pipeline;

pub struct Trace {
    file: Mutex<File>,
    pipeline: Arc<Pipeline>,
    has_failed: Once,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    In,
    Out,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    /// Several clients may each start a zmcp that writes to the same file.
    pid: u32,
    direction: Direction,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<&'a Value>,
    /// As it was written, with its own order, spelling and repeated keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Box<RawValue>>,
    /// What is not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
}

impl Trace {
    /// Returns `None` unless the config asks for a trace and its file can be opened. Blocks.
    pub fn open(pipeline: &Arc<Pipeline>) -> Option<Arc<Self>> {
        let config = pipeline.catalog().config.clone();
        let path = config.trace_file.as_ref()?;
        let shown = Printable(&path.to_string_lossy()).to_string();
        let file = open_file(path, config.server.listen.is_none())
            .inspect_err(|error| {
                tracing::error!(
                    "there is no trace, since ZMCP_TRACE={shown} cannot be used: {error}"
                )
            })
            .ok()?;
        tracing::info!("every message is recorded in {shown}");
        Some(Arc::new(Self {
            file: Mutex::new(file),
            pipeline: pipeline.clone(),
            has_failed: Once::new(),
        }))
    }

    /// Blocks until the line is written. A client often kills its server, and the last lines matter most.
    pub fn record(&self, direction: Direction, http: Option<&Value>, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        // In JSON, a line break is only ever white space.
        let message = serde_json::from_slice::<&RawValue>(bytes).ok();
        let message = message
            .and_then(|json| RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok());
        let line = Line {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            pid: std::process::id(),
            direction,
            http,
            text: Some(&*text).filter(|text| message.is_none() && !text.is_empty()),
            message,
        };
        let json = match self.pipeline.redactor_of_all().json(&line) {
            Some(redacted) => Box::<str>::from(redacted).into(),
            None => serde_json::to_string(&line).expect("a line is plain JSON"),
        };
        if let Err(error) = self.file.lock().write_all((json + "\n").as_bytes()) {
            (self.has_failed).call_once(|| tracing::error!("the trace is incomplete: {error}"));
        }
    }
}

fn open_file(path: &Path, is_stdio: bool) -> io::Result<File> {
    let file = os::append_privately(path)?;
    if is_stdio && os::is_stdout(&file) {
        return Err(io::Error::other("stdout carries the protocol"));
    }
    os::make_private(&file).map(|()| file)
}
