//! The worker process: loads one plugin and runs its calls. No other code loads a library.

mod callback;
mod freshness;
mod load;
mod reader;
mod threads;

use std::{
    collections::HashMap,
    convert::Infallible,
    fs::File,
    io::{self, BufWriter, Read, Write},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use zmcp_common::os;
use zmcp_plugin_abi::{Host, PluginModuleRef};
use zmcp_sandbox::Keeping;

use crate::library::frame::{self, Header, Kind, Start};

/// A `static`, because the plugin may call back from any thread at any time.
static WORKER: OnceLock<Worker> = OnceLock::new();

const BUFFER_SIZE: usize = 64 << 10;

struct Worker {
    start: Start,
    module: OnceLock<PluginModuleRef>,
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
        grace: Duration::ZERO,
        confinement: start.confinement.as_ref(),
        library: Some(&start.library),
        start: &text,
    };
    let kept = (start.needs_keeper() && !is_kept).then(|| zmcp_sandbox::start_keeper(keeping));
    let (from_host, to_host) = os::take_standard_streams()?;

    let worker = WORKER.get_or_init(|| Worker {
        start,
        module: OnceLock::new(),
        to_host: Mutex::new(BufWriter::with_capacity(BUFFER_SIZE, to_host)),
        calls: Mutex::default(),
        jobs: Mutex::default(),
    });
    if let Some(Err(error)) = kept {
        worker.give_up(&error.to_string());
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

impl Worker {
    fn module(&self) -> PluginModuleRef {
        *self.module.get_or_init(|| {
            let module =
                load::load(&self.start.library).unwrap_or_else(|reason| self.give_up(&reason));
            // The ABI promises a `describe` before the first call.
            module.describe()();
            module
        })
    }

    fn give_up(&self, reason: &str) -> ! {
        self.send(Kind::LoadFailed, 0, reason.as_bytes());
        zmcp_sandbox::end_this_worker()
    }

    fn call(&self, call_id: u64, request: &str) {
        let reply = self.module().call()(request.into(), Host::new(call_id, callback::answer));
        self.calls.lock().remove(&call_id);
        self.reply(call_id, &reply);
    }

    fn reply(&self, call_id: u64, reply: &str) {
        let (kind, payload) = if reply.len() > self.start.max_reply {
            (Kind::TooLarge, "")
        } else {
            (Kind::Reply, reply)
        };
        self.send(kind, call_id, payload.as_bytes());
    }

    /// Sends a frame and flushes it at once. Otherwise, if the next call crashed this process, a
    /// call that had finished would be reported as failed.
    fn send(&self, kind: Kind, call_id: u64, payload: &[u8]) {
        let pipe = &mut *self.to_host.lock();
        if (frame::write(pipe, kind, call_id, payload).and_then(|()| pipe.flush())).is_err() {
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
