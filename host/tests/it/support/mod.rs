//! What the tests share.

mod backend;
mod build;
#[cfg(unix)]
mod c_plugin;
mod client;
mod faulty;
mod home;
pub mod http;
#[cfg(target_os = "linux")]
mod kernel;
mod process;
mod run;
mod schemas;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use backend::{CALLERS, MY_ORDERS, assert_hides};
pub use build::{
    OutsideCrate, built, example, library, library_file, plugin_manifest, repository, zmcp,
};
#[cfg(unix)]
pub use c_plugin::PROBE;
pub use client::{Client, LATEST, REVISIONS, names, text};
pub use faulty::faulty_build;
pub use home::{CACHE, DATA, Home, SETTINGS};
pub use http::{HttpServer, serve_routes};
#[cfg(target_os = "linux")]
pub use kernel::{faking, without_landlock, without_user_notification};
pub use process::{descendants, is_running, spawn_piped};
pub use run::{Ran, commit_all, machine_runs, machine_shell};
#[cfg(not(target_os = "linux"))]
pub use system::hide;
pub use system::kill;
#[cfg(unix)]
pub use system::{Terminal, is_root, mode, signal, symlink};

/// Only a failing test waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// How an error names a bad access to memory.
pub const SEGFAULT: &str = if cfg!(windows) {
    "access violation"
} else {
    "segmentation fault"
};

/// Whether these tests for Windows run under Wine, which lacks a few things.
pub fn is_wine() -> bool {
    cfg!(windows) && std::env::var_os("WINEPREFIX").is_some()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// The fenced blocks of one language in a file of this repository.
pub fn code_blocks(file: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(file)).unwrap();
    let opening = format!("```{language}\n");
    text.split(&opening)
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// A slash in a part also matches the backslash of a path on Windows.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    let with_slashes = text.replace(std::path::MAIN_SEPARATOR, "/");
    for part in parts {
        assert!(
            text.contains(part) || with_slashes.contains(part),
            "`{part}` is not in:\n{text}"
        );
    }
}

/// Returns the text with the encodings, line endings and padding that editors and shells produce.
pub fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        format!("\n\n{text}\n\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}
