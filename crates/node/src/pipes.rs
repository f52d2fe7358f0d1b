//! Passes what a command writes to its pipes on to its supervisor's own output and errors.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;

/// What a pipe holds.
const CHUNK_BYTES: usize = 64 * 1024;

pub(crate) struct Pipe {
    pub(crate) reader: PipeReader,
    file: File,
}

impl Pipe {
    /// With its writing end.
    pub(crate) fn to(file: impl AsFd) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self { reader, file: file.as_fd().try_clone_to_owned()?.into() }, writer))
    }

    /// Blocks unless it is ready. Says whether it is to stay open: when the file cannot be written,
    /// closing is how the command learns of it.
    pub(crate) fn copy_some(&mut self, buffer: &mut Vec<u8>) -> bool {
        buffer.resize(CHUNK_BYTES, 0);
        match self.reader.read(buffer) {
            Ok(length) => length > 0 && self.file.write_all(&buffer[..length]).is_ok(),
            Err(why) => why.kind() == io::ErrorKind::Interrupted,
        }
    }
}
