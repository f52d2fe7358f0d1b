//! The list of nodes. Its names are much alike, so with deflate 200,000 fit in one znode.

use std::io::Read;
use std::time::Duration;

use creel_model::Timestamp;
use creel_proto::{CreelRoster, CreelRosterNode, required};
use creel_rm_core::{Drain, Patience, Roster};
use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use prost::Message;

use super::Problem;

const MAX_BYTES: u64 = 64 << 20;

pub(super) fn encode(roster: &Roster) -> Vec<u8> {
    let nodes = roster.nodes.iter().map(|(id, drain)| CreelRosterNode {
        id: Some(id.into()),
        draining_since: drain.map(|drain| drain.since.0),
        drain_millis: drain.and_then(|drain| match drain.patience {
            Patience::For(time) => time.as_millis().try_into().ok(),
            Patience::Endless => None,
        }),
    });
    let (plain, mut packed) = (
        CreelRoster { epoch: Some(roster.epoch), nodes: nodes.collect() }.encode_to_vec(),
        Vec::new(),
    );
    ZlibEncoder::new(&*plain, Compression::default())
        .read_to_end(&mut packed)
        .expect("it only reads memory");
    packed
}

pub(super) fn decode(packed: &[u8]) -> Result<Roster, Problem> {
    let mut plain = Vec::new();
    ZlibDecoder::new(packed).take(MAX_BYTES).read_to_end(&mut plain)?;
    let roster = CreelRoster::decode(&*plain)?;
    let read = |node: CreelRosterNode| {
        let patience = node
            .drain_millis
            .map_or(Patience::Endless, |millis| Patience::For(Duration::from_millis(millis)));
        Ok((
            required(node.id, "id")?,
            node.draining_since.map(|since| Drain { since: Timestamp(since), patience }),
        ))
    };
    Ok(Roster {
        epoch: roster.epoch(),
        nodes: roster.nodes.into_iter().map(read).collect::<Result<_, Problem>>()?,
    })
}
