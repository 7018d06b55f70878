//! What the tests share.

mod backend;
mod build;
mod client;
mod faulty;
mod home;
pub mod http;
#[cfg(target_os = "linux")]
mod kernel;
mod process;
mod run;
mod schemas;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use backend::{CALLERS, MY_ORDERS, assert_hides};
pub use build::{OutsideCrate, built, example, library, plugin_manifest, repository, zmcp};
pub use client::{Client, LATEST, REVISIONS, names, text};
pub use faulty::faulty_build;
pub use home::{Home, SETTINGS};
pub use http::HttpServer;
#[cfg(target_os = "linux")]
pub use kernel::{faking, without_landlock, without_user_notification};
pub use process::{Terminal, descendants, is_root, is_running, signal, spawn_piped};
pub use run::{Ran, machine_runs};

/// Only a failing test waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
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
