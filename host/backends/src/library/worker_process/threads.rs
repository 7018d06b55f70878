//! The threads that run calls, and the memory limit, which does not count their stacks.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use zmcp_sandbox::Gap;

use crate::library::frame::Start;

/// As much as a program's main thread usually has. A call touches only a little of it.
const STACK_SIZE: usize = 8 << 20;

/// The C library keeps about this many stacks after their threads have ended.
const CACHED_STACKS: usize = 6;

struct Budget {
    memory: usize,
    max_threads: usize,
    threads: usize,
    stacks: usize,
}

/// Only the runtime's pool of blocking threads is used. It is never dropped, which would wait for
/// the calls that are running.
///
/// `reserved` is the worker's own memory, which is not counted as the plugin's.
pub fn pool(start: &Start, reserved: usize, gaps: &mut Vec<Gap>) -> io::Result<&'static Runtime> {
    // One thread reads frames and one reads the spec. Each call needs one, and as many abandoned
    // calls may still be running.
    let max_threads = 2 * start.max_calls + 2;
    let mut budget = Budget {
        memory: start.memory.saturating_add(reserved),
        max_threads,
        threads: 0,
        stacks: 0,
    };
    gaps.extend(budget.count(0).err());
    let budget = Arc::new(Mutex::new(budget));
    let (at_stop, debug) = (budget.clone(), start.debug);
    let runtime = Builder::new_current_thread()
        .max_blocking_threads(max_threads)
        .thread_stack_size(STACK_SIZE)
        // This is the only hook that runs before a thread's stack is mapped.
        .thread_name_fn(move || {
            let _ = budget.lock().count(1);
            "call".to_owned()
        })
        .on_thread_start(move || {
            if debug {
                zmcp_sandbox::enlarge_signal_stack();
            }
        })
        .on_thread_stop(move || _ = at_stop.lock().count(-1))
        .build()?;
    Ok(Box::leak(Box::new(runtime)))
}

impl Budget {
    fn count(&mut self, change: isize) -> Result<(), Gap> {
        self.threads = self.threads.saturating_add_signed(change);
        self.stacks = self
            .stacks
            .clamp(self.threads, self.threads + CACHED_STACKS);
        let with_stacks = |stacks: usize| self.memory.saturating_add(stacks * STACK_SIZE) as u64;
        zmcp_sandbox::limit_memory(
            with_stacks(self.stacks),
            with_stacks(self.max_threads + CACHED_STACKS),
        )
    }
}
