//! Finds and kills the processes that a keeper's worker has started.

use std::{collections::HashMap, fs};

use rustix::process::{self, Pid, Signal, WaitOptions};

pub struct Process {
    pub pid: Pid,
    pub resident_bytes: u64,
}

/// Kills every descendant of this process. The children of a killed process are reparented to the
/// keeper, so this repeats until none are left.
pub fn end_descendants() {
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let Some(all) = descendants() else { return };
        all.iter()
            .for_each(|each| _ = process::kill_process(each.pid, Signal::KILL));
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}

/// Kills every descendant but the worker, which can then report what its programs had printed.
pub fn end_programs(worker: Pid) {
    // Stop the whole group at once, so that no process in it can escape by forking.
    let _ = process::kill_process_group(worker, Signal::STOP);
    (descendants().into_iter().flatten())
        .filter(|each| each.pid != worker)
        .for_each(|each| _ = process::kill_process(each.pid, Signal::KILL));
    let _ = process::kill_process(worker, Signal::CONT);
}

/// Lists the descendants of this process, parents before their children.
pub fn descendants() -> Option<Vec<Process>> {
    let read = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The process name comes first, in parentheses, and may contain any character.
        let fields: Vec<&str> = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?)
            .ok()?
            .split(' ')
            .collect();
        let pages: u64 = fields.get(22)?.parse().ok()?;
        Some((
            Pid::from_raw(fields.get(2)?.parse().ok()?)?,
            Process {
                pid,
                resident_bytes: pages * rustix::param::page_size() as u64,
            },
        ))
    };
    let mut by_parent: HashMap<Pid, Vec<Process>> = HashMap::new();
    for (parent, process) in fs::read_dir("/proc").ok()?.flatten().filter_map(read) {
        by_parent.entry(parent).or_default().push(process);
    }
    let (mut found, mut next) = (by_parent.remove(&process::getpid()).unwrap_or_default(), 0);
    while let Some(parent) = found.get(next) {
        found.extend(by_parent.remove(&parent.pid).unwrap_or_default());
        next += 1;
    }
    Some(found)
}
