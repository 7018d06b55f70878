//! What the tests need of Unix: processes, signals, links and pseudo-terminals.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    process::{Command, Stdio},
};

pub use std::os::unix::fs::symlink;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// Each process that is not a zombie, with its parent.
pub fn processes() -> Vec<(u32, u32)> {
    let output = Command::new("ps")
        .args(["-A", "-o", "pid=,ppid=,stat="])
        .output()
        .unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let rows = table
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| !row[2].starts_with('Z'))
        .map(|row| (row[0].parse().unwrap(), row[1].parse().unwrap()))
        .collect()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn kill(pid: u32) {
    signal(pid, "KILL");
}

pub fn signal(pid: u32, name: &str) {
    assert!(
        Command::new("kill")
            .args(["-s", name, &pid.to_string()])
            .status()
            .unwrap()
            .success()
    );
}

/// A pseudo-terminal.
pub struct Terminal(File);

impl Terminal {
    pub fn new() -> Self {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&keyboard).unwrap();
        unlockpt(&keyboard).unwrap();
        Self(keyboard.into())
    }

    /// An input at which Ctrl-D has been typed.
    pub fn stdin(&mut self) -> Stdio {
        let stdin = self.open();
        self.0.write_all(b"\x04").unwrap();
        stdin.into()
    }

    /// The other side of the terminal, which takes keys and gives what is shown.
    pub fn user(&self) -> &File {
        &self.0
    }

    pub fn open(&self) -> File {
        let path = ptsname(&self.0, Vec::new()).unwrap().into_string().unwrap();
        OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(path)
            .unwrap()
    }
}

#[cfg(target_os = "macos")]
pub fn hide(path: &std::path::Path) {
    let marked = Command::new("chflags").arg("hidden").arg(path).status();
    assert!(marked.unwrap().success());
}

/// A file's permission bits.
pub fn mode(path: &std::path::Path) -> u32 {
    std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777
}
