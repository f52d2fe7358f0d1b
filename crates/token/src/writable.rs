//! Hadoop's `Writable` encodings: the variable-length number, and bytes behind their length.

/// Numbers from here to 127 are their own single byte. Lower first bytes announce a length.
const SMALLEST_INLINE: i8 = -112;
/// First bytes below this announce a negative number, stored as its complement.
const POSITIVE_MARKERS_END: i8 = -120;

pub fn put_number(out: &mut Vec<u8>, number: i64) {
    if let Ok(small @ SMALLEST_INLINE..) = i8::try_from(number) {
        out.push(small.cast_unsigned());
        return;
    }
    let (magnitude, base) =
        if number < 0 { (!number, POSITIVE_MARKERS_END) } else { (number, SMALLEST_INLINE) };
    let bytes = magnitude.to_be_bytes();
    let significant = &bytes[magnitude.leading_zeros() as usize / 8..];
    let marker = significant.iter().fold(base, |marker, _| marker - 1);
    out.push(marker.cast_unsigned());
    out.extend_from_slice(significant);
}

pub fn put_length(out: &mut Vec<u8>, length: usize) {
    put_number(out, i64::try_from(length).unwrap_or(i64::MAX));
}

pub fn put_blob(out: &mut Vec<u8>, blob: &[u8]) {
    put_length(out, blob.len());
    out.extend_from_slice(blob);
}

/// Returns nothing if the input ends too soon.
pub fn take_number(input: &mut &[u8]) -> Option<i64> {
    let first = input.split_off_first()?.cast_signed();
    if first >= SMALLEST_INLINE {
        return Some(first.into());
    }
    let is_negative = first < POSITIVE_MARKERS_END;
    let base = if is_negative { POSITIVE_MARKERS_END } else { SMALLEST_INLINE };
    let bytes = input.split_off(..usize::from(base.abs_diff(first)))?;
    let magnitude = bytes.iter().fold(0, |number, byte| number << 8 | i64::from(*byte));
    Some(if is_negative { !magnitude } else { magnitude })
}

pub fn take_length(input: &mut &[u8]) -> Option<usize> {
    usize::try_from(take_number(input)?).ok()
}

pub fn take_blob<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(input)?;
    input.split_off(..length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encoded(number: i64) -> Vec<u8> {
        let mut out = Vec::new();
        put_number(&mut out, number);
        out
    }

    #[test]
    fn numbers_have_hadoops_bytes() {
        assert_eq!(encoded(127), [0x7f]);
        assert_eq!(encoded(-112), [0x90]);
        assert_eq!(encoded(128), [0x8f, 0x80]);
        assert_eq!(encoded(300), [0x8e, 0x01, 0x2c]);
        assert_eq!(encoded(-113), [0x87, 0x70]);
    }

    proptest! {
        #[test]
        fn numbers_survive(number: i64, shift in 0..64) {
            prop_assert_eq!(take_number(&mut encoded(number >> shift).as_slice()), Some(number >> shift));
        }
    }
}
