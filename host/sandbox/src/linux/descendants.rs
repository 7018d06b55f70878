//! Finds, bounds and ends all that a keeper's worker has started.

use std::{collections::HashMap, fs, thread, time::Duration};

use rustix::process::{self, Pid, Signal, WaitOptions};

const MAX_PROCESSES: usize = 256;
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

struct Process {
    pid: Pid,
    resident_bytes: usize,
}

/// Killing a child makes its children the keeper's, so this goes on until there are none.
pub fn end_descendants() {
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let Some(all) = descendants() else { return };
        all.iter()
            .for_each(|each| _ = process::kill_process(each.pid, Signal::KILL));
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}

/// Returns once they are too many, or together hold more than `memory`. The system's own limit is
/// for each process, and leaves out what is shared.
pub fn wait_for_excess(memory: usize) {
    while descendants().is_none_or(|all| {
        all.len() <= MAX_PROCESSES
            && all.iter().map(|each| each.resident_bytes).sum::<usize>() <= memory
    }) {
        thread::sleep(CHECK_INTERVAL);
    }
}

/// Parents come before their children.
fn descendants() -> Option<Vec<Process>> {
    let read = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name comes first, in parentheses, and may hold anything.
        let fields: Vec<&str> = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?)
            .ok()?
            .split(' ')
            .collect();
        let resident_bytes = fields.get(22)?.parse::<usize>().ok()? * rustix::param::page_size();
        Some((
            Pid::from_raw(fields.get(2)?.parse().ok()?)?,
            Process {
                pid,
                resident_bytes,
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
