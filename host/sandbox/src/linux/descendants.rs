//! Finds, limits and kills all the processes that a keeper's worker has started.

use std::{collections::HashMap, fs, thread, time::Duration};

use rustix::process::{self, Pid, Signal, WaitOptions};

const MAX_PROCESSES: usize = 256;
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

struct Process {
    pid: Pid,
    resident_bytes: usize,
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

/// Blocks until there are too many descendants, or their resident memory adds up to more than
/// `memory`. The kernel's own limit applies to each process separately, and ignores shared memory.
pub fn wait_until_over_limit(memory: usize) {
    while descendants().is_none_or(|all| {
        all.len() <= MAX_PROCESSES
            && all.iter().map(|each| each.resident_bytes).sum::<usize>() <= memory
    }) {
        thread::sleep(CHECK_INTERVAL);
    }
}

/// Lists the descendants of this process, parents before their children.
fn descendants() -> Option<Vec<Process>> {
    let read = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The process name comes first, in parentheses, and may contain any character.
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
