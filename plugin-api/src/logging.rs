//! Sends the records of `log` and `tracing` to the server's log.
//!
//! They go through stderr, which works on any thread and outside a call. Each line starts with its
//! level, written as systemd reads it: `<3>` for an error.

use std::{
    io::{self, Write},
    sync::{Once, OnceLock},
};

use log::{Level, LevelFilter, Log, Metadata, Record};
use zmcp_plugin_abi::Host;

use crate::wire::HostRequest;

static LOGGER: OnceLock<Logger> = OnceLock::new();

struct Logger {
    own_crate: &'static str,
}

/// Does nothing if the plugin has already set a logger.
pub fn log_to_the_server(own_crate: &'static str) {
    if log::set_logger(LOGGER.get_or_init(|| Logger { own_crate })).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

/// Asks the host for its level, once, so that no record is formatted only to be dropped.
pub(crate) fn follow_level_of(host: &Host) {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        let reply = host.request(&serde_json::json!(HostRequest::LogLevel).to_string());
        if let (Some(_), Ok(level)) = (LOGGER.get(), reply.trim_matches('"').parse()) {
            log::set_max_level(level);
        }
    });
}

/// Writes each line of `text` to the server's log.
pub fn write_to_log(level: Level, text: &str) {
    let priority = match level {
        Level::Error => 3,
        Level::Warn => 4,
        Level::Info => 6,
        Level::Debug => 7,
        Level::Trace => 8,
    };
    let lines: String = (text.lines())
        .map(|line| format!("<{priority}>{line}\n"))
        .collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        // The server names the plugin itself.
        let text = match record.target().split("::").next() == Some(self.own_crate) {
            true => record.args().to_string(),
            false => format!("{}: {}", record.target(), record.args()),
        };
        write_to_log(record.level(), &text);
    }

    fn flush(&self) {}
}
