//! What the daemon and a supervisor say to each other, a packet at a time. Both are always the same
//! build.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::cmsg_space;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, send, sendmsg,
};

/// A flag, and two paths that the kernel has accepted.
const MAX_ORDER_BYTES: usize = 1 + 2 * 4096;
const MAX_FILES: usize = 3;

/// To run the container whose folders these are.
#[derive(Debug)]
pub(crate) struct Order {
    pub(crate) work: PathBuf,
    pub(crate) private: PathBuf,
    /// The command writes to pipes, and not straight to the two logs.
    pub(crate) is_piped: bool,
    pub(crate) output: File,
    pub(crate) errors: File,
    /// If the container is to outlive the daemon. The lock travels with it, so there is no moment
    /// at which the container lacks it.
    pub(crate) presence: Option<File>,
}

impl Order {
    pub(super) fn send(&self, socket: impl AsFd) -> io::Result<()> {
        let [work, private] = [&self.work, &self.private].map(|path| path.as_os_str().as_bytes());
        let packet = [&[self.is_piped.into()], work, b"\0", private].concat();
        let files = [&self.output, &self.errors].into_iter().chain(&self.presence);
        let files: Vec<_> = files.map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_FILES))];
        let mut enclosures = SendAncillaryBuffer::new(&mut space);
        enclosures.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(socket, &[IoSlice::new(&packet)], &mut enclosures, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// `None` once the daemon has closed its end.
    pub(super) fn receive(socket: impl AsFd) -> io::Result<Option<Self>> {
        let mut packet = [0; MAX_ORDER_BYTES];
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_FILES))];
        let mut enclosures = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let parts = &mut [IoSliceMut::new(&mut packet)];
            recvmsg(&socket, parts, &mut enclosures, RecvFlags::CMSG_CLOEXEC)
        })?;
        let Some((is_piped, paths)) = packet[..received.bytes].split_first() else {
            return Ok(None);
        };
        let incomplete = || io::Error::other("an order is incomplete");
        let Some(RecvAncillaryMessage::ScmRights(files)) = enclosures.drain().next() else {
            return Err(incomplete());
        };
        let mut files = files.map(File::from);
        let mut paths = paths.split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into());
        Ok(Some(Self {
            work: paths.next().ok_or_else(incomplete)?,
            private: paths.next().ok_or_else(incomplete)?,
            is_piped: *is_piped != 0,
            output: files.next().ok_or_else(incomplete)?,
            errors: files.next().ok_or_else(incomplete)?,
            presence: files.next(),
        }))
    }
}

/// Every process of the container is gone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    /// The command's, as a shell gives it.
    pub(crate) code: i32,
    pub(crate) takes_more: bool,
}

impl Report {
    pub(super) fn send(self, socket: impl AsFd) -> io::Result<()> {
        let packet = [u8::try_from(self.code).unwrap_or(u8::MAX), self.takes_more.into()];
        send(socket, &packet, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub(super) fn read(packet: &[u8]) -> Option<Self> {
        let [code, takes_more] = *packet else { return None };
        Some(Self { code: code.into(), takes_more: takes_more != 0 })
    }
}
