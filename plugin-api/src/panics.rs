//! Stops a panic before it reaches the ABI, where it would abort the process.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    panic::{self, AssertUnwindSafe},
};

/// Runs `work`. If it panics, this returns the panic message as the error.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
        message.unwrap_or("no message").to_owned()
    })
}

/// Installs a panic hook, for all threads, that prints the panic's location, and prints its message
/// only if that is a string literal. Stderr goes to the server's log, and a formatted message often
/// quotes one of the call's arguments.
pub fn keep_arguments_out_of_panic_logs() {
    panic::set_hook(Box::new(|panic| {
        let location = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        match panic.payload().downcast_ref::<&str>() {
            Some(literal) => eprintln!("panicked at {location}: {literal}"),
            None => eprintln!("panicked at {location}"),
        }
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            eprintln!("{backtrace}");
        }
    }));
}
