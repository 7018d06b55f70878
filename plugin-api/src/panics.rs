//! Stops a panic before it reaches the ABI, where it would abort the process, and reports it.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    panic::{self, AssertUnwindSafe},
};

use log::Level;

use crate::logging::write_to_log;

/// Runs `work`. If it panics, this returns the panic message as the error.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
        message.unwrap_or("no message").to_owned()
    })
}

/// Installs a panic hook, for all threads, that logs the panic's location, and logs its message
/// only if that is a string literal. A formatted message often quotes one of the call's arguments.
pub fn keep_arguments_out_of_panic_logs() {
    panic::set_hook(Box::new(|panic| {
        let location = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        let mut report = match panic.payload().downcast_ref::<&str>() {
            Some(literal) => format!("panicked at {location}: {literal}"),
            None => format!("panicked at {location}"),
        };
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            report += &plugin_frames(&backtrace.to_string());
        }
        write_to_log(Level::Error, &report);
    }));
}

/// Returns the frames of a printed backtrace that are the plugin's own or its dependencies', each on
/// a new line with its source location. Those of the standard library and of zmcp would bury them.
pub fn plugin_frames(backtrace: &str) -> String {
    /// A stack overflow has many thousands.
    const MAX_FRAMES: usize = 40;
    const OTHERS: [&str; 5] = [
        "/rustc/",
        "/rustlib/src/",
        "/sysdeps/",
        "/nptl/",
        "/stdlib/abort.c",
    ];
    let lines: Vec<&str> = backtrace.lines().map(str::trim).collect();
    let frames = lines.windows(2).filter_map(|pair| {
        let function = pair[0].split_once(": ").map_or(pair[0], |(_, name)| name);
        Some((function, pair[1].strip_prefix("at ")?))
    });
    let is_zmcp = |function: &str| {
        let function = function.trim_start_matches('<');
        (["zmcp_plugin_api::", "zmcp_backends::", "zmcp_sandbox::"].iter())
            .any(|own| function.starts_with(own))
    };
    let own: String = frames
        .filter(|(_, location)| !OTHERS.iter().any(|other| location.contains(other)))
        .skip_while(|(function, _)| is_zmcp(function))
        .take_while(|(function, _)| !is_zmcp(function))
        .take(MAX_FRAMES)
        .map(|(function, location)| format!("\n  in {function} at {location}"))
        .collect();
    match own.is_empty() {
        true => "\n  No frame has a source line. Unless the stack is damaged, the library was built without `--debug`.".to_owned(),
        false => own,
    }
}
