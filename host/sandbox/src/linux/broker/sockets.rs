//! Connections for a worker that does not have the whole network: TCP to its proxy, and Unix sockets
//! in its own folder, which Python's `multiprocessing` needs.
//!
//! The worker's own socket is never connected or bound. The broker makes another, and puts it in
//! that socket's place.

use std::{
    ffi::OsStr,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::unix::{ffi::OsStrExt, net::UnixListener},
    path::{Path, PathBuf},
    thread,
};

use rustix::{
    io::Errno,
    net::{self, AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType},
    process::getpid,
};

use super::{
    REFUSED, Session,
    caller::Caller,
    calls::SocketAddress,
    listener::{Answer, errno},
};
use crate::{Denial, linux::paths};

enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
}

impl Session {
    pub(super) fn connect(&self, caller: &Caller, socket: SocketAddress) -> Result<Answer, Errno> {
        match read_address(caller, &socket)? {
            Address::Internet(address) => {
                let address = SocketAddr::new(address.ip().to_canonical(), address.port());
                let Some(proxy) = (self.on_connection.as_ref())
                    .filter(|_| Some(address) == self.confinement.proxy)
                else {
                    return Err(self.deny(Denial::DirectConnection(address)));
                };
                let (near, far) = tcp_pair().map_err(errno)?;
                if !proxy(far) {
                    return Err(Errno::CONNREFUSED);
                }
                caller.replace(socket.descriptor, near)
            }
            Address::Path(path) => self.connect_in_own_folder(caller, socket.descriptor, &path),
        }?;
        Ok(Answer::Return(0))
    }

    fn connect_in_own_folder(
        &self,
        caller: &Caller,
        descriptor: i32,
        path: &Path,
    ) -> Result<(), Errno> {
        let file = caller.pin_path(libc::AT_FDCWD, path, true)?;
        if !(self.confinement.own_folder.iter()).any(|own| file.location.starts_with(own)) {
            // The C library tries local services such as nscd on its own, so this is often noise.
            if self.confinement.reports_denials {
                self.deny(Denial::UnixSocket(file.location));
            }
            return Err(REFUSED);
        }
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &SocketAddrUnix::new(file.handle())?)?;
        // A socket that the broker did not bind was linked in from a granted folder.
        if net::sockopt::socket_peercred(&socket)?.pid != getpid() {
            return Err(REFUSED);
        }
        caller.replace(descriptor, socket)
    }

    /// Binds and listens in one step.
    pub(super) fn bind(&self, caller: &Caller, socket: SocketAddress) -> Result<Answer, Errno> {
        let (Address::Path(mut path), Some(own_folder)) =
            (read_address(caller, &socket)?, &self.confinement.own_folder)
        else {
            return Err(REFUSED);
        };
        if path.is_relative() {
            path = (caller.pin_path(libc::AT_FDCWD, "".as_ref(), true)?.location).join(path);
        }
        // Programs ask a socket for its path, so it cannot be bound through a pinned folder.
        // Instead, a thread under Landlock binds it.
        let bind =
            || paths::restrict_sockets_to(own_folder).and_then(|()| UnixListener::bind(&path));
        let bound = thread::scope(|scope| {
            let binding = thread::Builder::new().spawn_scoped(scope, bind)?;
            binding.join().unwrap_or_else(|_| Err(REFUSED.into()))
        });
        caller.replace(socket.descriptor, bound.map_err(errno)?)?;
        Ok(Answer::Return(0))
    }
}

/// A Unix socket has been listening since it was bound. A TCP socket must not start to.
pub fn listen(caller: &Caller, descriptor: i32) -> Result<Answer, Errno> {
    let mut protocol = [0u8; 32];
    rustix::fs::getxattr(
        caller.descriptor(descriptor),
        "system.sockprotoname",
        &mut protocol,
    )?;
    (protocol.starts_with(b"UNIX").then_some(Answer::Return(0))).ok_or(REFUSED)
}

/// Refuses an abstract Unix address, since all of the user's programs share those.
fn read_address(caller: &Caller, socket: &SocketAddress) -> Result<Address, Errno> {
    let mut storage = net::addr::SocketAddrStorage::zeroed();
    if !(size_of::<libc::sa_family_t>()..=size_of_val(&storage)).contains(&socket.length) {
        return Err(Errno::INVAL);
    }
    let bytes = caller.read_bytes(socket.address, socket.length)?;
    // SAFETY: the bytes fit in `storage`, which is plain data and is initialized in full.
    let address = unsafe {
        (&raw mut storage)
            .cast::<u8>()
            .copy_from(bytes.as_ptr(), bytes.len());
        SocketAddrAny::read(&storage, size_of_val(&storage) as u32)
    };
    if address.address_family() != AddressFamily::UNIX {
        return (address.try_into().map(Address::Internet)).map_err(|_| REFUSED);
    }
    match bytes[size_of::<libc::sa_family_t>()..]
        .split(|&byte| byte == 0)
        .next()
    {
        Some(path @ [_, ..]) => Ok(Address::Path(OsStr::from_bytes(path).into())),
        _ => Err(REFUSED),
    }
}

/// Returns both ends of a loopback connection. Clients set TCP options, which a Unix socket refuses.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    // Another process may have connected first.
    let far = loop {
        let (far, peer) = listener.accept()?;
        if peer == near.local_addr()? {
            break far;
        }
    };
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    Ok((near, far))
}
