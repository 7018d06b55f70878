//! The broker: a thread of the host that answers the system calls which neither Landlock nor a
//! seccomp filter can judge. It needs no privilege and no namespace.
//!
//! The worker can change a path in its memory, or swap a descriptor, after the broker has looked. So
//! the broker lets a call go on only if Landlock still covers it, or if the verdict depends on
//! registers alone. In every other case it carries the call out itself, on what it has checked.

mod caller;
mod calls;
mod denials;
mod listener;
mod metadata;
mod private_files;
mod sockets;

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    thread,
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    thread::CapabilitySet,
};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use self::{
    caller::Caller,
    calls::Call,
    listener::{Answer, Listener},
};
use crate::{Confinement, ConnectionHandler, Denial, DenialHandler};

pub use calls::{brokered_calls, guarded_calls};

/// A broker whose worker has not started yet.
pub struct Broker {
    channel: UnixStream,
    workers_end: UnixStream,
    confinement: Confinement,
    shared_memory: Option<OwnedFd>,
}

/// What the broker of one running worker knows.
struct Session {
    confinement: Confinement,
    /// The process that the host started: the keeper, or the worker if it has none.
    root: i32,
    /// The folder that stands in for `/dev/shm`.
    shared_memory: Option<OwnedFd>,
    on_denial: DenialHandler,
    on_connection: Option<ConnectionHandler>,
}

/// Where a worker finds its proxy. Nothing listens there: the broker answers each `connect` to this
/// address itself, so no other process can use the proxy.
const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 3128);

/// The error for everything that the sandbox refuses.
const REFUSED: Errno = Errno::ACCESS;

impl Broker {
    /// Gives the worker that `command` will start a channel to a new broker.
    pub fn attach(
        command: &mut Command,
        confinement: &mut Confinement,
    ) -> io::Result<Option<Self>> {
        let (channel, workers_end) = UnixStream::pair()?;
        confinement.broker_channel = Some(workers_end.as_raw_fd());
        confinement.proxy = Some(PROXY_ADDRESS.into());
        crate::unix::pass_descriptor(command, workers_end.as_raw_fd());
        // Open the folder now, before the worker can put a link in its place.
        let shared_memory = confinement.shared_memory_folder().map(|folder| {
            rustix::fs::mkdir(&folder, Mode::RWXU)?;
            rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        });
        Ok(Some(Self {
            channel,
            workers_end,
            confinement: confinement.clone(),
            shared_memory: shared_memory.transpose()?,
        }))
    }

    /// Starts the broker's thread, which ends with the last process under `root`.
    pub fn serve(
        self,
        root: u32,
        on_denial: DenialHandler,
        on_connection: Option<ConnectionHandler>,
        _stop: CancellationToken,
    ) -> io::Result<()> {
        drop(self.workers_end);
        let session = Session {
            confinement: self.confinement,
            root: root as i32,
            shared_memory: self.shared_memory,
            on_denial,
            on_connection,
        };
        // If the thread fails, the listener closes, and the kernel fails every brokered call.
        let thread = thread::Builder::new().name("broker".to_owned());
        let run = move || match session.run(self.channel) {
            // The channel just closes if the worker ends early, or cannot have a listener.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                tracing::warn!(
                    "a worker's broker has failed, so its use of files will too: {error}"
                );
            }
            _ => {}
        };
        thread.spawn(run).map(drop)
    }
}

/// Installs the filter on this thread, and hands its listener to the broker. Returns false if the system
/// cannot, for example because an outer sandbox already has the one listener that Linux allows.
pub fn connect(confinement: &Confinement, filter: &seccompiler::BpfProgram) -> io::Result<bool> {
    let Some(channel) = confinement.broker_channel else {
        return Ok(false);
    };
    // SAFETY: the host passed this descriptor for this purpose, and nothing else here owns it.
    let channel = unsafe { UnixStream::from_raw_fd(channel) };
    match Listener::install(filter) {
        // This closes the worker's copy, with which a plugin could answer its own calls.
        Ok(listener) => listener.send_to(&channel).map(|()| true),
        Err(_) => Ok(false),
    }
}

/// Tests the broker with a call that it always allows, provided that it can read this process's
/// memory.
pub fn is_answering() -> bool {
    let listed = rustix::fs::listxattr("/dev/null", &mut [0u8; 0]);
    !matches!(listed, Err(REFUSED | Errno::NOSYS))
}

impl Session {
    fn run(self, channel: UnixStream) -> io::Result<()> {
        // As root, `tar` and `cp -p` insist on restoring owners. The broker uses these only on what
        // the worker may write.
        let on_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::CHOWN | CapabilitySet::FOWNER;
        super::keep_only(on_files)?;
        let listener = Listener::receive_from(channel)?;
        while let Some(notification) = listener.next()? {
            let caller = Caller::new(&listener, &notification);
            let call = Call::decode(&notification.data, &self.confinement);
            listener.answer(notification.id, self.answer(&caller, call));
        }
        Ok(())
    }

    fn answer(&self, caller: &Caller, call: Call) -> Result<Answer, Errno> {
        match call {
            Call::Path(usage) => self.use_private_file(caller, &usage).unwrap_or_else(|| {
                if self.confinement.reports_denials {
                    self.predict_denial(caller, &usage);
                }
                Ok(Answer::Continue)
            }),
            Call::Change(target, change) => self.change_metadata(caller, target, change),
            Call::ReadAttributes(target, query) => self.read_attributes(caller, target, query),
            Call::Connect(socket) => self.connect(caller, socket),
            Call::Bind(socket) => self.bind(caller, socket),
            Call::Listen(descriptor) => sockets::listen(caller, descriptor),
            Call::Tune(process) if caller.is_in_sandbox(process, self.root) => Ok(Answer::Continue),
            Call::Ungranted(denial) => Err(self.deny(denial)),
            Call::Tune(_) | Call::Unknown => Err(REFUSED),
        }
    }

    fn deny(&self, denial: Denial) -> Errno {
        (self.on_denial)(denial);
        REFUSED
    }
}
