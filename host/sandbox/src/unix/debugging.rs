//! Helps a plugin's author to find out why a worker crashes.

use std::{
    backtrace::Backtrace,
    cell::OnceCell,
    mem,
    path::{Path, PathBuf},
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

const CRASH_SIGNALS: [(i32, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGABRT, "SIGABRT"),
];

/// Reading debug information takes far more stack than a signal handler usually has.
const SIGNAL_STACK_SIZE: usize = 1 << 20;

/// A report is not safe in a signal handler, and could wait forever for a lock of the crashed thread.
const REPORT_SECONDS: u32 = 20;

/// Is given the signal's name and the crashed thread's backtrace.
type Report = fn(&str, &Backtrace);

static HANDLING: OnceLock<(Report, [libc::sigaction; CRASH_SIGNALS.len()])> = OnceLock::new();

/// Lets the user's debugger attach to this process, and calls `report` before the process dies of a crash.
pub fn allow_debugging(report: Report) {
    // By default, Ubuntu lets a debugger attach only to its own descendants.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_ptracer(rustix::process::PTracer::Any);
    let earlier = CRASH_SIGNALS.map(|(signal, _)| {
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that its flags imply.
        unsafe {
            let (mut action, mut earlier): (libc::sigaction, libc::sigaction) = mem::zeroed();
            action.sa_sigaction = on_crash as extern "C" fn(i32) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, &mut earlier);
            earlier
        }
    });
    HANDLING.get_or_init(|| (report, earlier));
}

/// Gives the calling thread room to report a crash, even one that has used up its stack.
pub fn enlarge_signal_stack() {
    thread_local!(static STACK: OnceCell<Vec<u8>> = const { OnceCell::new() });
    STACK.with(|stack| {
        let stack = libc::stack_t {
            ss_sp: stack
                .get_or_init(|| Vec::with_capacity(SIGNAL_STACK_SIZE))
                .as_ptr()
                .cast_mut()
                .cast(),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_SIZE,
        };
        // SAFETY: nothing else uses this memory, and the standard library turns a thread's signal stack
        // off before it drops that thread's variables.
        unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
    });
}

extern "C" fn on_crash(signal: i32) {
    static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
    let Some((report, earlier)) = HANDLING.get() else {
        return;
    };
    for ((_, name), earlier) in
        (CRASH_SIGNALS.iter().zip(earlier)).filter(|((own, _), _)| *own == signal)
    {
        // SAFETY: this restores what `sigaction` returned. A fault recurs when this handler returns, and
        // `abort` raises its signal again, so the process then ends as it would have.
        unsafe {
            libc::alarm(REPORT_SECONDS);
            libc::sigaction(signal, earlier, ptr::null_mut());
        }
        if !HAS_REPORTED.swap(true, SeqCst) {
            report(name, &Backtrace::force_capture());
        }
    }
}

/// Returns a path to a worker's library that also works in another process. A debugger opens the path
/// by which a library was loaded, and `/proc/self` would be the debugger itself.
pub fn as_others_see(library: &Path) -> PathBuf {
    let own = Path::new("/proc/self");
    match (library.strip_prefix(own), own.read_link()) {
        (Ok(rest), Ok(pid)) => own.with_file_name(pid).join(rest),
        _ => library.to_owned(),
    }
}
