//! A short cut through the one message that a large cluster sends a million times a second.

use creel_model as model;

use crate::{ApplicationAttemptId, ApplicationId, ContainerId, ContainerState};

const MAX_VARINT_BYTES: u32 = 10;
const VARINT: u8 = 0;
const DELIMITED: u8 = 2;
const STATE_TAG: u8 = 2;

/// The id in a length-delimited status of a running container, and how many bytes that takes.
///
/// It knows only the order in which Hadoop and Creel write the fields. For anything else, sound or
/// not, the answer is `None`, and the general decoder has the word.
#[expect(clippy::cast_possible_truncation, reason = "that is how a 32-bit field is read")]
#[inline]
pub(crate) fn read_running(bytes: &[u8]) -> Option<(model::ContainerId, usize)> {
    let mut input = Fields(bytes);
    let mut status = input.delimited()?;
    let mut container = status.message(1)?;
    let mut attempt = container.message(2)?;
    let mut application = attempt.message(1)?;
    let application_id = ApplicationId {
        id: Some(application.number(1)? as i32),
        cluster_timestamp: Some(application.number(2)?),
    };
    let attempt_id = ApplicationAttemptId {
        application_id: Some(application_id),
        attempt_id: Some(attempt.number(2)? as i32),
    };
    let id = ContainerId { app_attempt_id: Some(attempt_id), id: Some(container.number(3)?) };
    let is_all_read = [application, attempt, container].iter().all(|fields| fields.0.is_empty());
    if !is_all_read || status.number(STATE_TAG)? != ContainerState::Running as i64 {
        return None;
    }
    status.skip_those_above(STATE_TAG)?;
    Some((id.try_into().ok()?, bytes.len() - input.0.len()))
}

/// What is left of a message.
struct Fields<'a>(&'a [u8]);

#[expect(clippy::inline_always, reason = "as calls, they pass the slice through memory")]
impl Fields<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for position in 0..MAX_VARINT_BYTES {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * position);
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    fn delimited(&mut self) -> Option<Self> {
        let length = usize::try_from(self.varint()?).ok()?;
        self.0.split_off(..length).map(Self)
    }

    #[inline(always)]
    fn key(&mut self, tag: u8, wire_type: u8) -> Option<()> {
        (self.byte()? == tag << 3 | wire_type).then_some(())
    }

    #[inline(always)]
    fn number(&mut self, tag: u8) -> Option<i64> {
        self.key(tag, VARINT)?;
        self.varint().map(u64::cast_signed)
    }

    #[inline(always)]
    fn message(&mut self, tag: u8) -> Option<Self> {
        self.key(tag, DELIMITED)?;
        self.delimited()
    }

    /// A field that came twice would replace what has been read.
    #[inline(always)]
    fn skip_those_above(&mut self, tag: u8) -> Option<()> {
        while let Some(key) = self.byte() {
            match key & 7 {
                _ if key >> 3 <= tag || key >= 0x80 => return None,
                VARINT => _ = self.varint()?,
                DELIMITED => _ = self.delimited()?,
                _ => return None,
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use prost::Message;

    use super::*;
    use crate::{ContainerStatus, Resource};

    fn status(
        cluster: i64,
        [application, attempt]: [i32; 2],
        number: i64,
    ) -> (model::ContainerId, Vec<u8>) {
        let attempt = model::ApplicationId { cluster, number: application }.attempt(attempt);
        let id = model::ContainerId { attempt, number };
        let capability = Some(Resource { memory: Some(1024), ..Default::default() });
        let status = ContainerStatus { capability, ..ContainerStatus::new(id, None) };
        (id, status.encode_length_delimited_to_vec())
    }

    proptest! {
        #[test]
        fn any_id_is_read(cluster: i64, numbers: [i32; 2], number: i64) {
            let (id, bytes) = status(cluster, numbers, number);
            prop_assert_eq!(read_running(&[&bytes[..], b"next"].concat()), Some((id, bytes.len())));
        }

        #[test]
        fn it_never_contradicts_the_general_decoder(changes in prop::collection::vec(any::<(usize, u8)>(), 1..3)) {
            let (_, mut bytes) = status(1_700_000_000_000, [12, 1], 345);
            let length = bytes.len();
            for (position, byte) in changes {
                bytes[position % length] = byte;
            }
            if let Some((id, _)) = read_running(&bytes)
                && let Ok(status) = ContainerStatus::decode_length_delimited(&bytes[..])
            {
                prop_assert_eq!((status.container_id, status.exit()), (Some(id.into()), None));
            }
        }
    }
}
