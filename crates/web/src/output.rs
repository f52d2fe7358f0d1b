//! The form in which a node streams a container's output: frames of one byte for the channel, a
//! 32-bit big-endian length, and that many bytes.

use creel_model::ContainerId;

pub const ROUTE: &str = "/api/v1/containers/{container}/output";

/// A container with this variable gets pipes for its output, which the node copies to the channels'
/// files. A file in their place would be truncated by `> /dev/stdout`.
pub const PIPE_VARIABLE: &str = "CREEL_PIPE_OUTPUT";

const HEADER_BYTES: usize = 5;

pub fn path(container: ContainerId) -> String {
    ROUTE.replace("{container}", &container.to_string())
}

/// Numbered like the descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Output = 1,
    Errors = 2,
}

impl Channel {
    pub const ALL: [Self; 2] = [Self::Output, Self::Errors];

    /// In the container's log folder.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Output => "stdout",
            Self::Errors => "stderr",
        }
    }
}

pub fn put_frame(frames: &mut Vec<u8>, channel: Channel, content: &[u8]) {
    for part in content.chunks(u32::MAX as usize) {
        frames.push(channel as u8);
        frames.extend_from_slice(&u32::try_from(part.len()).unwrap_or(u32::MAX).to_be_bytes());
        frames.extend_from_slice(part);
    }
}

/// Takes a frame off the front of what has arrived, if it is all there.
pub fn take_frame(received: &mut Vec<u8>) -> Option<(Channel, Vec<u8>)> {
    let [channel, length @ ..] = *received.first_chunk::<HEADER_BYTES>()?;
    let end = HEADER_BYTES + u32::from_be_bytes(length) as usize;
    let content = received.get(HEADER_BYTES..end)?.to_vec();
    received.drain(..end);
    Some((
        if channel == Channel::Errors as u8 { Channel::Errors } else { Channel::Output },
        content,
    ))
}
