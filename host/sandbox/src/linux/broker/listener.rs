//! The kernel's interface for seccomp user notification. See `seccomp_unotify(2)`.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::{self, MaybeUninit},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use libc::{seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
};
use seccompiler::BpfProgram;

/// Has the kernel switch between the caller and the broker on one CPU, which is several times faster.
const SYNC_WAKE_UP: libc::c_ulong = 1;

pub struct Listener(OwnedFd);

/// How a call that is not refused ends.
pub enum Answer {
    /// The kernel carries it out, still under Landlock.
    Continue,
    /// The broker has carried it out, with this result.
    Return(i64),
}

impl Listener {
    /// Installs the filter on the calling thread.
    pub fn install(filter: &BpfProgram) -> io::Result<Self> {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_ptr().cast_mut().cast(),
        };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: `program` describes a live filter, which the kernel only reads.
            match unsafe {
                libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &program,
                )
            } {
                // SAFETY: the kernel has just opened this descriptor.
                descriptor @ 1.. => Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })),
                _ => Err(io::Error::last_os_error()),
            }
        };
        // With this flag, from Linux 5.19, a signal cannot restart a call that is half answered.
        install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))
    }

    pub fn send_to(self, channel: &UnixStream) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (descriptors, mut control) = ([self.0.as_fd()], SendAncillaryBuffer::new(&mut space));
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(
            channel,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::NOSIGNAL,
        )?;
        Ok(())
    }

    pub fn receive_from(channel: UnixStream) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, flags) = (
            RecvAncillaryBuffer::new(&mut space),
            RecvFlags::CMSG_CLOEXEC,
        );
        retry_on_intr(|| {
            recvmsg(
                &channel,
                &mut [IoSliceMut::new(&mut [0])],
                &mut control,
                flags,
            )
        })?;
        let received = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let listener = received.ok_or(io::ErrorKind::UnexpectedEof)?;
        // SAFETY: this request takes its flags by value. It fails before Linux 6.6, harmlessly.
        unsafe {
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        Ok(Self(listener))
    }

    /// Waits for the next call. Returns `None` once no process has the filter.
    pub fn next(&self) -> io::Result<Option<seccomp_notif>> {
        loop {
            let mut ready = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| poll(&mut ready, None))?;
            if ready[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            } else if !ready[0].revents().contains(PollFlags::IN) {
                continue;
            }
            // SAFETY: it is plain integers, and the kernel requires it to be zeroed.
            let mut notification: seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: this request takes a `seccomp_notif`.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) } {
                Ok(_) => return Ok(Some(notification)),
                // The caller, or this thread, was interrupted by a signal.
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn answer(&self, id: u64, answer: Result<Answer, Errno>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Return(value)) => (value, 0, 0),
            Err(errno) => (0, -errno.raw_os_error(), 0),
        };
        let mut response = seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // SAFETY: this request takes a `seccomp_notif_resp`. It fails if the caller has been killed.
        let _ = retry_on_intr(|| unsafe {
            self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response)
        });
    }

    /// Fails if the caller has been killed, in which case its id may now be another process's.
    pub fn confirm_waiting(&self, mut id: u64) -> Result<(), Errno> {
        // SAFETY: this request takes a `u64`.
        retry_on_intr(|| unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) })
            .map(drop)
    }

    /// Gives the caller a copy of `file`, in place of its descriptor `replaced` if there is one.
    /// Returns the caller's number for it.
    pub fn give(
        &self,
        id: u64,
        file: impl AsFd,
        replaced: Option<i32>,
        closes_on_exec: bool,
    ) -> Result<i32, Errno> {
        let mut request = seccomp_notif_addfd {
            id,
            flags: replaced.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: replaced.unwrap_or(0) as u32,
            newfd_flags: if closes_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: this request takes a `seccomp_notif_addfd`.
        retry_on_intr(|| unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) })
    }

    /// # Safety
    ///
    /// `T` must be the type that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: the caller guarantees that the kernel stays within `argument`.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
            -1 => Err(errno(io::Error::last_os_error())),
            result => Ok(result),
        }
    }
}

/// The number with which to fail a call for this error.
pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(super::REFUSED)
}
