//! Reads the host's frames, and decides where each call runs.
//!
//! Handing a call to another thread costs more than a quick call does. So while calls are quick, the
//! reader runs them itself. If one then takes long, the main thread starts another reader.

use std::{
    fs::File,
    io::{self, BufReader},
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::{BUFFER_SIZE, Worker, end_after, freshness::WatchedPipe, read_frame};
use crate::library::frame::{Header, Kind};

const QUICK_CALL: Duration = Duration::from_micros(250);
/// After this many quick calls in a row, the next is assumed to be quick too.
const STREAK: u32 = 8;
/// A call that runs on the reader thread delays other calls by at most twice this interval.
const CHECK_INTERVAL: Duration = Duration::from_millis(2);

struct Reader {
    worker: &'static Worker,
    pool: &'static Runtime,
    from_host: Mutex<BufReader<WatchedPipe>>,
    quick_calls: AtomicU32,
    /// Incremented when the reader starts a call and when it ends one, so odd means in a call.
    step: AtomicU64,
    supervisor: Thread,
    is_supervisor_parked: AtomicBool,
}

/// Starts a new reader whenever the current one is stuck in a call. This thread runs no plugin
/// code, so there is always a reader to notice that the host has gone.
pub fn supervise(worker: &'static Worker, pool: &'static Runtime, from_host: File) -> ! {
    let reader: &Reader = Box::leak(Box::new(Reader {
        worker,
        pool,
        from_host: Mutex::new(BufReader::with_capacity(
            BUFFER_SIZE,
            WatchedPipe::new(from_host, &worker.start),
        )),
        quick_calls: AtomicU32::new(0),
        step: AtomicU64::new(0),
        supervisor: thread::current(),
        is_supervisor_parked: AtomicBool::new(false),
    }));
    reader.start();
    loop {
        let step = reader.step.load(SeqCst);
        thread::sleep(CHECK_INTERVAL);
        if step.is_multiple_of(2) {
            reader.is_supervisor_parked.store(true, SeqCst);
            if reader.step.load(SeqCst) == step {
                thread::park();
            }
            reader.is_supervisor_parked.store(false, SeqCst);
        } else if reader.end_step(step) {
            reader.quick_calls.store(0, SeqCst);
            reader.start();
        }
    }
}

impl Reader {
    fn start(&'static self) {
        self.pool.spawn_blocking(|| {
            zmcp_sandbox::name_this_thread(c"reader");
            if let Err(error) = self.read() {
                self.worker.stop(self.pool);
                end_after(&error);
            }
            zmcp_sandbox::name_this_thread(c"call");
        });
    }

    /// Returns once another reader has taken over.
    fn read(&'static self) -> io::Result<()> {
        let worker = self.worker;
        loop {
            let (Header { kind, call_id, .. }, payload) = read_frame(&mut *self.from_host.lock())?;
            match kind {
                Kind::Describe => {
                    self.pool
                        .spawn_blocking(move || worker.reply(call_id, &worker.describe()));
                }
                Kind::Call if self.from_host.lock().get_mut().must_pass_on_call() => {
                    worker.send(Kind::Outdated, call_id, &[]);
                }
                Kind::Call => {
                    worker.calls.lock().insert(call_id, false);
                    if self.quick_calls.load(SeqCst) < STREAK {
                        self.pool
                            .spawn_blocking(move || self.call(call_id, payload));
                    } else if !self.call_here(call_id, payload) {
                        return Ok(());
                    }
                }
                Kind::Probe => worker.reply(call_id, &[]),
                Kind::Isolated => {
                    _ = worker
                        .jobs
                        .lock()
                        .remove(&call_id)
                        .map(|waiting| waiting.send(payload))
                }
                Kind::Cancel => {
                    _ = worker
                        .calls
                        .lock()
                        .entry(call_id)
                        .and_modify(|cancelled| *cancelled = true)
                }
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
    }

    /// Returns whether this thread is still the reader.
    fn call_here(&self, call_id: u64, request: String) -> bool {
        let step = self.step.fetch_add(1, SeqCst) + 1;
        if self.is_supervisor_parked.load(SeqCst) {
            self.supervisor.unpark();
        }
        self.call(call_id, request);
        self.end_step(step)
    }

    /// Ends the step, and returns whether this thread did so. The reader and the supervisor race
    /// for this, and exactly one wins.
    fn end_step(&self, step: u64) -> bool {
        self.step
            .compare_exchange(step, step + 1, SeqCst, SeqCst)
            .is_ok()
    }

    fn call(&self, call_id: u64, request: String) {
        let started = Instant::now();
        self.worker.call(call_id, request);
        // Do not reset the count after one slow call, which may only have been preempted.
        let change = |quick: u32| {
            if started.elapsed() < QUICK_CALL {
                (quick + 1).min(2 * STREAK)
            } else {
                quick.saturating_sub(STREAK)
            }
        };
        self.quick_calls
            .store(change(self.quick_calls.load(SeqCst)), SeqCst);
    }
}
