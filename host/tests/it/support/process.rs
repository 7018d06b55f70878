//! Inspects and signals processes, and provides a pseudo-terminal for them.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    process::{Child, Command, Stdio},
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

pub fn spawn_piped(command: &mut Command) -> Child {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Each process that is not a zombie, with its parent.
fn processes() -> Vec<(u32, u32)> {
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

pub fn descendants(ancestor: u32) -> Vec<u32> {
    let (processes, mut found, mut next) = (processes(), vec![ancestor], 0);
    while let Some(&parent) = found.get(next) {
        found.extend(
            processes
                .iter()
                .filter(|process| process.1 == parent)
                .map(|process| process.0),
        );
        next += 1;
    }
    found.split_off(1)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn is_running(pid: u32) -> bool {
    processes().iter().any(|process| process.0 == pid)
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
            .custom_flags(libc::O_NOCTTY)
            .open(path)
            .unwrap()
    }
}
