//! Starts and inspects processes.

use std::process::{Child, Command, Stdio};

use super::system::processes;

pub fn spawn_piped(command: &mut Command) -> Child {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub fn descendants(ancestor: u32) -> Vec<u32> {
    let (processes, mut found, mut next) = (processes(), vec![ancestor], 0);
    while let Some(&parent) = found.get(next) {
        // On Windows, a process's parent may be gone, and one of its descendants may have that id now.
        let children = processes
            .iter()
            .filter(|process| process.1 == parent && process.0 != ancestor);
        found.extend(children.map(|process| process.0));
        next += 1;
    }
    found.split_off(1)
}

pub fn is_running(pid: u32) -> bool {
    processes().iter().any(|process| process.0 == pid)
}
