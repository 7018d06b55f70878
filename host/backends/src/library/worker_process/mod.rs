//! The worker process: loads one plugin and runs its calls. No other code loads a library.

pub(super) mod c_abi;
mod callback;
mod freshness;
mod hooks;
mod load;
mod reader;
mod threads;

use std::{
    backtrace::Backtrace,
    collections::HashMap,
    convert::Infallible,
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use zmcp_common::os;
use zmcp_plugin_api::__private::{log::Level, plugin_frames, write_to_log};
use zmcp_sandbox::Keeping;

pub(super) use self::hooks::STOP_TIME;
use self::load::Module;
use crate::library::frame::{self, Header, Kind, Start};

/// A `static`, because the plugin may call back from any thread at any time.
static WORKER: OnceLock<Worker> = OnceLock::new();

const BUFFER_SIZE: usize = 64 << 10;

struct Worker {
    start: Start,
    /// The path by which the library is loaded.
    library: PathBuf,
    module: OnceLock<Module>,
    /// The spec that was read while loading, until the host has asked for it.
    first_description: Mutex<Option<Vec<u8>>>,
    to_host: Mutex<BufWriter<File>>,
    /// Each running call, and whether it is cancelled.
    calls: Mutex<HashMap<u64, bool>>,
    /// The threads that wait for an isolated function.
    jobs: Mutex<HashMap<u64, std::sync::mpsc::Sender<String>>>,
}

static CAN_BE_STARTED: AtomicBool = AtomicBool::new(false);

/// Lets this program serve plugins. Each plugin runs in a worker, which is this same program
/// started again. If this process is such a worker, this function never returns.
///
/// Call it first thing in `main`, before any thread or runtime has started: the sandbox would not
/// apply to a thread that is already running.
pub fn serve_as_worker_if_asked() {
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(frame::WORKER_ARGUMENT) => main(),
        #[cfg(feature = "upstreams")]
        Some(crate::mcp_server::entry::ARGUMENT) => crate::mcp_server::entry::main(),
        _ => {}
    }
    CAN_BE_STARTED.store(true, Relaxed);
}

pub fn can_be_started() -> bool {
    CAN_BE_STARTED.load(Relaxed)
}

/// Serves until the host closes the pipe or dies.
fn main() -> ! {
    let Err(error) = serve();
    end_after(&error)
}

fn end_after(error: &io::Error) -> ! {
    if error.kind() != io::ErrorKind::UnexpectedEof {
        eprintln!("the worker failed: {error}");
    }
    zmcp_sandbox::end_this_worker()
}

fn serve() -> io::Result<Infallible> {
    let from_keeper = zmcp_sandbox::start_from_keeper()?;
    let is_kept = from_keeper.is_some();
    let text = match from_keeper {
        Some(text) => text,
        None => read_frame(&mut os::unbuffered_stdin()?)?.1,
    };
    let start: Start = serde_json::from_str(&text)?;
    zmcp_sandbox::prepare_worker(Some(&start.library), start.confinement.as_ref())?;
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var(zmcp_sandbox::WORKER_ALLOCATOR_SETTING.0) };
    let keeping = Keeping {
        limits: start.untrusted_code.as_ref(),
        grace: if start.hooks.stop {
            STOP_TIME
        } else {
            Duration::ZERO
        },
        confinement: start.confinement.as_ref(),
        library: Some(&start.library),
        start: &text,
    };
    let kept = (start.needs_keeper() && !is_kept).then(|| zmcp_sandbox::start_keeper(keeping));
    let (from_host, to_host) = os::take_standard_streams()?;

    let worker = WORKER.get_or_init(|| Worker {
        library: zmcp_sandbox::as_others_see(&start.library),
        start,
        module: OnceLock::new(),
        first_description: Mutex::default(),
        to_host: Mutex::new(BufWriter::with_capacity(BUFFER_SIZE, to_host)),
        calls: Mutex::default(),
        jobs: Mutex::default(),
    });
    if let Some(Err(error)) = kept {
        worker.give_up(&error.to_string());
    }
    if worker.start.debug {
        zmcp_sandbox::allow_debugging(report_crash);
        if worker.start.names_its_process {
            let note = format!("a debugger can attach to process {}", std::process::id());
            write_to_log(Level::Warn, &note);
        }
    }
    let (start, reserved) = (&worker.start, zmcp_sandbox::reserved_memory());
    let confined = start
        .confinement
        .as_ref()
        .map(|confinement| zmcp_sandbox::confine(confinement, Some(&start.library)));
    let mut gaps = confined
        .transpose()
        .unwrap_or_else(|error| worker.give_up(&format!("it cannot be confined: {error}")))
        .unwrap_or_default();
    if start.untrusted_code.is_some()
        && let Some(gap) = (gaps.iter()).find(|gap| gap.breaks_grants())
    {
        worker.give_up(&format!(
            "it runs untrusted code, and this system cannot {gap}. To run it with all your own rights, set `sandbox = false` in its table in zmcp.toml"
        ));
    }
    let pool = threads::pool(start, reserved, &mut gaps)?;
    worker.send(Kind::Gaps, 0, &serde_json::to_vec(&gaps)?);
    reader::supervise(worker, pool, from_host)
}

fn report_crash(signal: &str, backtrace: &Backtrace) {
    let frames = plugin_frames(&backtrace.to_string());
    write_to_log(Level::Error, &format!("crashed with {signal}{frames}"));
}

impl Worker {
    fn give_up(&self, reason: &str) -> ! {
        self.send(Kind::LoadFailed, 0, reason.as_bytes());
        zmcp_sandbox::end_this_worker()
    }

    fn call(&self, call_id: u64, request: String) {
        self.module().call(call_id, request, |reply| {
            self.calls.lock().remove(&call_id);
            self.reply(call_id, reply);
        });
    }

    fn reply(&self, call_id: u64, reply: &[u8]) {
        match reply.len() > self.start.max_reply {
            true => self.send(Kind::TooLarge, call_id, &[]),
            false => self.send(Kind::Reply, call_id, reply),
        }
    }

    /// Sends a frame and flushes it at once. Otherwise, if the next call crashed this process, a
    /// call that had finished would be reported as failed.
    fn send(&self, kind: Kind, call_id: u64, payload: &[u8]) {
        let pipe = &mut *self.to_host.lock();
        let sent = frame::write(pipe, kind, call_id, payload).and_then(|()| pipe.flush());
        // The host is gone. If the plugin has something to flush, the reader ends this process after that.
        if sent.is_err() && !self.start.hooks.stop {
            zmcp_sandbox::end_this_worker();
        }
    }
}

fn read_frame(input: &mut impl Read) -> io::Result<(Header, String)> {
    let mut header = [0; Header::SIZE];
    input.read_exact(&mut header)?;
    let header = Header::decode(header).ok_or(io::ErrorKind::InvalidData)?;
    let mut payload = vec![0; header.length as usize];
    input.read_exact(&mut payload)?;
    Ok((
        header,
        String::from_utf8(payload).map_err(io::Error::other)?,
    ))
}
