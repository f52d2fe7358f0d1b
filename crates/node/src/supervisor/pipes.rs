//! Passes what a command writes to a pipe on to its log.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};

/// What a pipe holds.
const CHUNK_BYTES: usize = 64 * 1024;

pub(super) struct Pipe {
    pub(super) reader: PipeReader,
    file: File,
}

impl Pipe {
    /// With its writing end.
    pub(super) fn to(file: File) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self { reader, file }, writer))
    }

    /// Blocks unless it is ready. Says whether it is to stay open: when the file cannot be written,
    /// closing is how the command learns of it.
    pub(super) fn copy_some(&mut self, buffer: &mut Vec<u8>) -> bool {
        buffer.resize(CHUNK_BYTES, 0);
        match self.reader.read(buffer) {
            Ok(length) => length > 0 && self.file.write_all(&buffer[..length]).is_ok(),
            Err(why) => why.kind() == io::ErrorKind::Interrupted,
        }
    }
}
