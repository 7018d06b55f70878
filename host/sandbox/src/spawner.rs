//! Starts programs from a thread that lives as long as this process.
//!
//! Starting a program blocks, so it must not happen on the runtime's thread. A pool thread is no
//! good either: on Linux the child gets its parent-death signal when the thread that started it
//! exits.

use std::{
    io,
    sync::{LazyLock, mpsc},
    thread,
};

use tokio::{
    process::{Child, Command},
    runtime::Handle,
    sync::oneshot,
};

type Job = (Command, Handle, oneshot::Sender<io::Result<Child>>);

static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    thread::spawn(|| {
        for (mut command, runtime, started) in jobs {
            let _runtime = runtime.enter();
            // Sending fails if the caller has stopped waiting.
            if let Err(Ok(child)) = started.send(command.spawn()) {
                child.id().into_iter().for_each(crate::kill_group);
            }
        }
    });
    sender
});

/// Starts a program that Ctrl-C does not reach, and that ends with this process.
pub async fn spawn_detached(mut command: Command) -> io::Result<Child> {
    crate::detach_from_terminal(&mut command);
    let (started, child) = oneshot::channel();
    let _ = JOBS.send((command, Handle::current(), started));
    child.await.map_err(io::Error::other)?
}
