//! Hadoop's `TFile`: blocks of records, then three blocks that describe them, an index of those,
//! and a footer that says where the index is. A value is a run of chunks, each after its length,
//! which is negative for all but the last.

mod reader;
mod writer;

use std::io::{self, Read};

pub(crate) use reader::{Value, read};
pub(crate) use writer::Writer;

const MAGIC: [u8; 16] = 0xd111_d368_91b5_d7b6_39df_4140_92ba_e150_u128.to_be_bytes();
/// 1.0, of both the file and its blocks.
const VERSION: [u8; 4] = [0, 1, 0, 0];
const BLOCK_LIST: &str = "data:BCFile.index";
const PLAIN: &str = "none";

/// Where a block lies.
#[derive(Clone, Copy, Debug)]
struct Region {
    offset: u64,
    stored_bytes: u64,
}

/// Numbers of two to four bytes: how many follow the first, what is taken from the first, and the
/// bound on what it then holds.
const SHORT_FORMS: [(usize, i64, i64); 3] = [(1, 52, 20), (2, 88, 16), (3, 112, 8)];

fn put_number(output: &mut Vec<u8>, number: i64) {
    let bytes = number.to_be_bytes();
    if (-32..128).contains(&number) {
        return output.push(bytes[7]);
    }
    let fits =
        |(more, _, bound): &(usize, i64, i64)| (-bound..*bound).contains(&(number >> (8 * more)));
    let (first, more) = match SHORT_FORMS.into_iter().find(fits) {
        Some((more, bias, _)) => ((number >> (8 * more)) - bias, more),
        None => (8 - 129, 8),
    };
    output.push(first.to_be_bytes()[7]);
    output.extend(&bytes[8 - more..]);
}

fn read_number(input: &mut impl Read) -> io::Result<i64> {
    let mut byte = || {
        let mut one = [0];
        input.read_exact(&mut one).map(|()| one[0])
    };
    let first = i64::from(byte()?.cast_signed());
    let short =
        SHORT_FORMS.into_iter().find(|(_, bias, bound)| (-bound..*bound).contains(&(first + bias)));
    let (mut number, more) = match (first, short) {
        (-32.., _) => return Ok(first),
        (_, Some((more, bias, _))) => (first + bias, more),
        (-125..=-121, None) => {
            (byte()?.cast_signed().into(), usize::try_from(first + 128).unwrap_or(0))
        }
        _ => return Err(damaged("a number is malformed")),
    };
    for _ in 0..more {
        number = number << 8 | i64::from(byte()?);
    }
    Ok(number)
}

fn damaged(problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it cannot be read as a TFile: {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_come_back() {
        for number in
            (0..63).flat_map(|bits| [1 << bits, (1 << bits) - 1, -(1 << bits), -(1 << bits) - 1])
        {
            let mut bytes = Vec::new();
            put_number(&mut bytes, number);
            assert_eq!(read_number(&mut &bytes[..]).unwrap(), number);
        }
        // Java writes this in the fewest bytes, which we never do.
        assert_eq!(read_number(&mut &[0x83, 0x10, 0, 0, 0][..]).unwrap(), 1 << 28);
    }
}
