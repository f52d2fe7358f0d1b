//! Numbers and durations, as Java reads them.

use std::time::Duration;

/// A type that a trimmed value can be read as.
pub trait FromValue: Sized {
    fn from_value(text: &str) -> Result<Self, String>;
}

impl FromValue for String {
    fn from_value(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

/// A sign and `0x` are allowed, and a leading zero does not mean octal.
fn integer(text: &str) -> Result<i128, String> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let parsed = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => i128::from_str_radix(hex, 16).map(|magnitude| magnitude.saturating_mul(sign)),
        None => text.parse(),
    };
    parsed.map_err(|_| "this is not a whole number".to_owned())
}

macro_rules! integer_from_value {
    ($($type:ty: $max:expr),*) => {$(
        impl FromValue for $type {
            fn from_value(text: &str) -> Result<Self, String> {
                let number = integer(text)?;
                let in_range = Self::try_from(number).ok().filter(|_| number <= i128::from($max));
                in_range.ok_or_else(|| format!("it must be from {} to {}", Self::MIN, $max))
            }
        }
    )*};
}

// The unsigned types are for keys that Hadoop reads as `int` or `long`, and that cannot be negative.
integer_from_value!(i32: i32::MAX, i64: i64::MAX, u16: u16::MAX, u32: i32::MAX, usize: i32::MAX, u64: i64::MAX);

impl FromValue for f64 {
    fn from_value(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse::<Self>();
        number
            .ok()
            .filter(|number| number.is_finite())
            .ok_or_else(|| "this is not a number".to_owned())
    }
}

/// A bare number is milliseconds.
impl FromValue for Duration {
    fn from_value(text: &str) -> Result<Self, String> {
        const UNITS: [(&str, u64); 7] = [
            ("ns", 1),
            ("us", 1000),
            ("ms", 1_000_000),
            ("s", 1_000_000_000),
            ("m", 60_000_000_000),
            ("h", 3_600_000_000_000),
            ("d", 86_400_000_000_000),
        ];
        let text = text.to_ascii_lowercase();
        let with_unit =
            UNITS.iter().find_map(|(unit, nanos)| Some((text.strip_suffix(unit)?, *nanos)));
        let (count, nanos) =
            with_unit.filter(|_| !text.starts_with("0x")).unwrap_or((&text, 1_000_000));
        let count = u64::from_value(count).map_err(|_| {
            "this is not a duration: write a whole number, then ns, us, ms, s, m, h or d".to_owned()
        })?;
        let total = u128::from(count) * u128::from(nanos);
        // Anything longer is as good as for ever, and would overflow a clock.
        Ok(Self::from_nanos(u64::try_from(total).unwrap_or(u64::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers() {
        for (text, number) in [("010", 10), ("+7", 7), ("0x40", 64), ("-0X10", -16)] {
            assert_eq!(i32::from_value(text), Ok(number));
        }
        for text in ["1.0", "10k", "", "2147483648", "--1"] {
            assert!(i32::from_value(text).is_err(), "{text}");
        }
    }

    #[test]
    fn floats() {
        for (text, number) in [("2.0f", 2.0), ("+1.5D", 1.5), (".5", 0.5), ("2.5e1", 25.0)] {
            assert_eq!(f64::from_value(text), Ok(number));
        }
        for text in ["45%", "1,5", "inf", "NaN", ""] {
            assert!(f64::from_value(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, millis) in
            [("250", 250), ("3S", 3000), ("2m", 120_000), ("5ms", 5), ("1d", 86_400_000)]
        {
            assert_eq!(Duration::from_value(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["1.5h", "5 s", "-1", "s"] {
            assert!(Duration::from_value(text).is_err(), "{text}");
        }
    }
}
