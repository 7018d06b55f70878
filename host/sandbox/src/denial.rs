//! What the sandbox reports to the host while a worker runs.

use std::{
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    sync::Arc,
};

/// Something that a worker tried and was refused.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Denial {
    /// Reading, listing or running this canonical path.
    Read(PathBuf),
    /// Changing `path`, which needs write access to `needs`: the path itself or its folder.
    Write { path: PathBuf, needs: PathBuf },
    /// Finding nothing at this path, which is relative to the worker's own folder. That is no refusal
    /// in itself, but the worker may have wanted a file from the real `HOME`.
    Missing(PathBuf),
    /// Starting a process.
    Programs,
    /// Opening a socket of a kind that only `network = true` allows, such as a UDP socket.
    Socket,
    /// Connecting to a Unix socket outside the worker's own folder.
    UnixSocket(PathBuf),
    /// Connecting without the proxy.
    DirectConnection(SocketAddr),
    /// Opening a connection to the proxy while it has this many.
    TooManyConnections(usize),
    /// Reaching a host that is not listed.
    Host { host: String, port: u16 },
    /// Reaching a listed host that resolves only to private addresses, none of which is listed.
    PrivateAddress { host: String, address: SocketAddr },
}

/// Receives each denial before the worker sees the refusal. It may block briefly.
pub type DenialHandler = Arc<dyn Fn(Denial) + Send + Sync>;

/// Takes the far end of a connection that a worker has made to its proxy. Returns false to refuse it.
pub type ConnectionHandler = Box<dyn Fn(TcpStream) -> bool + Send>;
